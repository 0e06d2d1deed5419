import { isUtf8 } from "node:buffer";
import { StringDecoder } from "node:string_decoder";
import { decode, type Encoding, isUtf16, type TextFormat } from "../../disk/encoding.js";
import { chunksOf, MAX_VERSIONED_BYTES, type OpenFile, versionOf } from "../../disk/open.js";
import { isContinuation, lastCharacterAt } from "../utf8.js";

/** What a line's number adds to a page that is shown as text. */
const LINE_OVERHEAD = 8;

export interface PageRequest {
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
  readonly encoding: Encoding;
  /** How many lines were seen, which is all of them if there is a version token or the page is empty. */
  readonly linesSeen: number;
  readonly versionToken: string | undefined;
}

/** Reads one page of lines in constant memory. A file that has a version token is read to its end, once. */
export async function scanText(
  file: OpenFile,
  format: TextFormat,
  request: PageRequest,
  signal: AbortSignal,
): Promise<TextPage> {
  const isVersioned = file.stats.size <= MAX_VERSIONED_BYTES;
  const lines = new LineCollector(request, format.endsLinesWithCr ? 0x0d : 0x0a);
  const toUtf8 = transcoder(format.encoding);
  let isValid = true;
  let unfinished: Buffer = Buffer.alloc(0);
  let toSkip = format.mark.length;
  const take = (chunk: Buffer): void => {
    const bytes = toUtf8(chunk.subarray(toSkip));
    toSkip = 0;
    lines.add(bytes);
    if (!isValid) return;
    // A character may straddle two chunks.
    let head = 0;
    while (unfinished.length > 0 && head < 3 && isContinuation(bytes[head])) head++;
    const whole = Math.max(head, lastCharacterAt(bytes));
    isValid = isUtf8(Buffer.concat([unfinished, bytes.subarray(0, head)])) && isUtf8(bytes.subarray(head, whole));
    unfinished = Buffer.from(bytes.subarray(whole));
  };
  async function* taken(): AsyncGenerator<Buffer> {
    for await (const chunk of chunksOf(file, signal)) {
      take(chunk);
      yield chunk;
    }
    isValid &&= isUtf8(unfinished);
  }
  let versionToken: string | undefined;
  if (isVersioned) versionToken = await versionOf(taken());
  else for await (const _chunk of taken()) if (lines.hasMore) break;

  const { bytes, ...page } = lines.finish();
  const content = isValid ? new StringDecoder().write(bytes) : decode(bytes, "8-bit");
  return { ...page, content, encoding: isValid ? format.encoding : "8-bit", versionToken };
}

/** Counts lines, and keeps those of one page. */
class LineCollector {
  hasMore = false;
  readonly #request: PageRequest;
  readonly #terminator: number;
  readonly #kept: Buffer;
  #line = 1;
  #isInLine = false;
  #length = 0;
  #wholeLength = 0;
  #wholeLines = 0;

  constructor(request: PageRequest, terminator: number) {
    this.#request = request;
    this.#terminator = terminator;
    this.#kept = Buffer.allocUnsafe(request.maxBytes);
  }

  add(bytes: Buffer): void {
    for (let start = 0; start < bytes.length; ) {
      const found = bytes.indexOf(this.#terminator, start);
      const end = found < 0 ? bytes.length : found + 1;
      this.#isInLine = found < 0;
      if (!this.hasMore && this.#line >= this.#request.startLine) this.#keep(bytes.subarray(start, end));
      if (found >= 0) this.#line++;
      start = end;
    }
  }

  finish(): Pick<TextPage, "endLine" | "hasMore" | "truncated" | "linesSeen"> & { bytes: Buffer } {
    const truncated = this.hasMore && this.#wholeLines === 0;
    const length = this.hasMore && !truncated ? this.#wholeLength : this.#length;
    return {
      bytes: this.#kept.subarray(0, length),
      endLine: this.#request.startLine - 1 + this.#wholeLines + (length > this.#wholeLength ? 1 : 0),
      hasMore: this.hasMore,
      truncated,
      linesSeen: this.#isInLine ? this.#line : this.#line - 1,
    };
  }

  #keep(part: Buffer): void {
    const { maxLines, maxBytes } = this.#request;
    const room = this.#wholeLines < maxLines ? maxBytes - this.#length - this.#wholeLines * LINE_OVERHEAD : 0;
    this.#length += part.copy(this.#kept, this.#length, 0, Math.max(0, room));
    if (part.length > room) this.hasMore = true;
    else if (!this.#isInLine) {
      this.#wholeLines++;
      this.#wholeLength = this.#length;
    }
  }
}

function transcoder(encoding: Encoding): (chunk: Buffer) => Buffer {
  if (!isUtf16(encoding)) return (chunk) => chunk;
  const decoder = new TextDecoder(encoding, { ignoreBOM: true });
  return (chunk) => Buffer.from(decoder.decode(chunk, { stream: true }));
}
