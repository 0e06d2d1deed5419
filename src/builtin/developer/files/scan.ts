import { isUtf8 } from "node:buffer";
import { decoderOf, type Encoding, type TextFormat, throws, UTF_8 } from "../../disk/encoding.js";
import { MAX_VERSIONED_BYTES, type OpenFile, versionOf, versionOfChunks } from "../../disk/open.js";
import { wholeAtEnd } from "../utf8.js";

/** What a line's number adds to a page that is shown as text. */
const LINE_OVERHEAD = 8;
const NO_BYTES = Buffer.alloc(0);

interface PageRequest {
  readonly startLine: number;
  readonly maxLines: number;
  readonly maxBytes: number;
}

export interface TextPage {
  readonly content: string;
  readonly endLine: number;
  readonly hasMore: boolean;
  /** The page's only line was too long for it. */
  readonly truncated: boolean;
  /** Whether all bytes that were read, on this page or not, are valid in the encoding. */
  readonly isValid: boolean;
  /** How many lines were seen, which is all of them if there is a version token or the page is empty. */
  readonly linesSeen: number;
  readonly versionToken: string | undefined;
}

/** Reads one page of lines in constant memory. A file that has a version token is read to its end, once. */
export async function scanText(file: OpenFile, format: TextFormat, request: PageRequest): Promise<TextPage> {
  const lines = new LineCollector(request, format.endsLinesWithCr ? 0x0d : 0x0a);
  const transcoder = new Transcoder(format.encoding);
  const { whole, stats } = file;
  let versionToken: string | undefined;
  if (whole) {
    lines.add(transcoder.toUtf8(whole.subarray(format.mark.length), true));
    versionToken = versionOf(whole);
  } else {
    const chunks = collected(file, format, transcoder, lines);
    if (stats.size <= MAX_VERSIONED_BYTES) versionToken = await versionOfChunks(chunks);
    else for await (const _chunk of chunks) if (lines.hasMore) break;
  }

  const { bytes, ...page } = lines.finish();
  return { ...page, content: wholeAtEnd(bytes).toString(), isValid: transcoder.isValid, versionToken };
}

async function* collected(
  file: OpenFile,
  { mark }: TextFormat,
  transcoder: Transcoder,
  lines: LineCollector,
): AsyncGenerator<Buffer> {
  let toSkip = mark.length;
  for await (const chunk of file.chunks()) {
    lines.add(transcoder.toUtf8(chunk.subarray(toSkip), false));
    toSkip = 0;
    yield chunk;
  }
  lines.add(transcoder.toUtf8(NO_BYTES, true));
}

/** Turns a file's chunks into valid UTF-8, with U+FFFD for the bytes that are not valid. */
class Transcoder {
  isValid = true;
  readonly #decoders: Record<"lenient" | "strict", ReturnType<typeof decoderOf>> | undefined;
  /** The start of a character that the last chunk cut through. */
  #unfinished: Buffer = NO_BYTES;

  constructor(encoding: Encoding) {
    if (encoding !== UTF_8) this.#decoders = { lenient: decoderOf(encoding), strict: decoderOf(encoding, true) };
  }

  toUtf8(chunk: Buffer, isLast: boolean): Buffer {
    if (this.#decoders) {
      const { lenient, strict } = this.#decoders;
      this.isValid &&= !throws(() => strict.decode(chunk, { stream: !isLast }));
      return Buffer.from(lenient.decode(chunk, { stream: !isLast }));
    }
    // Valid UTF-8 passes through undecoded, which is several times faster.
    const bytes = this.#unfinished.length > 0 ? Buffer.concat([this.#unfinished, chunk]) : chunk;
    const whole = isLast ? bytes : wholeAtEnd(bytes);
    this.#unfinished = isLast ? NO_BYTES : Buffer.from(bytes.subarray(whole.length));
    if (isUtf8(whole)) return whole;
    this.isValid = false;
    return Buffer.from(whole.toString());
  }
}

/** Counts lines, and keeps those of one page. */
class LineCollector {
  hasMore = false;
  readonly #request: PageRequest;
  readonly #terminator: number;
  readonly #kept: Buffer[] = [];
  #line = 1;
  #isInLine = false;
  #length = 0;
  #wholeLength = 0;
  #wholeLines = 0;

  constructor(request: PageRequest, terminator: number) {
    this.#request = request;
    this.#terminator = terminator;
  }

  add(bytes: Buffer): void {
    const lengthBefore = this.#length;
    let first: number | undefined;
    for (let start = 0; start < bytes.length; ) {
      const found = bytes.indexOf(this.#terminator, start);
      const end = found < 0 ? bytes.length : found + 1;
      this.#isInLine = found < 0;
      if (!this.hasMore && this.#line >= this.#request.startLine) {
        first ??= start;
        this.#keep(end - start);
      }
      if (found >= 0) this.#line++;
      start = end;
    }
    if (first !== undefined) this.#kept.push(Buffer.from(bytes.subarray(first, first + this.#length - lengthBefore)));
  }

  finish(): Pick<TextPage, "endLine" | "hasMore" | "truncated" | "linesSeen"> & { bytes: Buffer } {
    const truncated = this.hasMore && this.#wholeLines === 0;
    const length = this.hasMore && !truncated ? this.#wholeLength : this.#length;
    return {
      bytes: Buffer.concat(this.#kept, length),
      endLine: this.#request.startLine - 1 + this.#wholeLines + (length > this.#wholeLength ? 1 : 0),
      hasMore: this.hasMore,
      truncated,
      linesSeen: this.#isInLine ? this.#line : this.#line - 1,
    };
  }

  #keep(length: number): void {
    const { maxLines, maxBytes } = this.#request;
    const room = this.#wholeLines < maxLines ? maxBytes - this.#length - this.#wholeLines * LINE_OVERHEAD : 0;
    this.#length += Math.min(length, Math.max(0, room));
    if (length > room) this.hasMore = true;
    else if (!this.#isInLine) {
      this.#wholeLines++;
      this.#wholeLength = this.#length;
    }
  }
}
