// How a file's bytes become text and back. Nothing is guessed: a byte-order mark decides, else the caller, else UTF-8.
import { getBOMEncoding, normalizeEncoding } from "@exodus/bytes/encoding-lite.js";
import { Failure } from "../../errors.js";
import { loadModule } from "../../platform/headroom.js";
import { badPath } from "./io-failure.js";

/** How much of a file's start decides whether it is text, and whether a lone CR ends its lines. */
export const HEAD_BYTES = 8192;

export interface Encoding {
  /** As the WHATWG Encoding Standard has it, such as `utf-8` or `shift_jis`. */
  readonly name: string;
  readonly Decoder: typeof TextDecoder;
  /** Throws if the encoding cannot hold the text. */
  readonly toBytes: (text: string) => Uint8Array;
}

export interface TextFormat {
  readonly encoding: Encoding;
  readonly mark: Buffer;
  /** Whether lines end in CR alone. Otherwise they end in LF, with or without a CR before it. */
  readonly endsLinesWithCr: boolean;
}

export interface TextFile extends TextFormat {
  /** The bytes after the mark. */
  readonly body: Buffer;
  readonly text: string;
  /** If not, `text` has U+FFFD for the bytes that are not valid in the encoding. */
  readonly isValid: boolean;
}

type Validity = Pick<TextFile, "isValid" | "encoding">;

export const UTF_8: Encoding = { name: "utf-8", Decoder: TextDecoder, toBytes: (text) => Buffer.from(text) };
const UNICODE: readonly Encoding[] = [
  UTF_8,
  { name: "utf-16le", Decoder: TextDecoder, toBytes: (text) => Buffer.from(text, "utf16le") },
  { name: "utf-16be", Decoder: TextDecoder, toBytes: (text) => Buffer.from(text, "utf16le").swap16() },
];
const MULTI_BYTE = /^(?:big5|euc-|gb|iso-2022|shift_jis)/;

/** The encoding that a tool's `encoding` argument names. The tables of older encodings load only when one is named. */
export async function encodingNamed(label = "utf-8"): Promise<Encoding> {
  const name = normalizeEncoding(label);
  if (name === null || name === "replacement") {
    const examples = "utf-8, utf-16le, windows-1252, iso-8859-2, shift_jis or gbk";
    throw new Failure("invalid_arguments", `'${label}' is not a known encoding. Give a name such as ${examples}.`);
  }
  const unicode = UNICODE.find((encoding) => encoding.name === name);
  if (unicode) return unicode;
  const { TextDecoder: Decoder } = await loadModule(() => import("@exodus/bytes/encoding.js"));
  const toBytes = MULTI_BYTE.test(name)
    ? (await loadModule(() => import("@exodus/bytes/multi-byte.js"))).createMultibyteEncoder(name)
    : (await loadModule(() => import("@exodus/bytes/single-byte.js"))).createSinglebyteEncoder(name);
  return { name, Decoder, toBytes };
}

/** What a file's start says of its format, or nothing if it is binary. */
export function formatOf(head: Buffer, named = UTF_8): TextFormat | undefined {
  const marked = UNICODE.find(({ name }) => name === getBOMEncoding(head));
  const encoding = marked ?? named;
  const mark = marked ? encode("\ufeff", marked) : Buffer.alloc(0);
  const sample = decode(head.subarray(mark.length, HEAD_BYTES), encoding);
  if (sample.includes("\0")) return undefined;
  // A CR at the very end of the sample may be half of a CRLF.
  const whole = head.length < HEAD_BYTES ? sample : sample.slice(0, -1);
  return { encoding, mark, endsLinesWithCr: whole.includes("\r") && !sample.includes("\n") };
}

export function requireText(real: string, head: Buffer, named?: Encoding): TextFormat {
  const format = formatOf(head, named);
  if (format) return format;
  const remedy = "Use a command, or read_hex if it is listed. For UTF-16 without a byte-order mark, give its encoding";
  throw badPath(real, `is a binary file, not text. ${remedy}`);
}

export function decodeFile(real: string, bytes: Buffer, named?: Encoding): TextFile {
  const format = requireText(real, bytes, named);
  const { encoding, mark } = format;
  const body = bytes.subarray(mark.length);
  const text = decode(body, encoding);
  const isValid = !text.includes("\ufffd") || !throws(() => decoderOf(encoding, true).decode(body));
  return { ...format, body, text, isValid };
}

export function encodeFile({ mark, encoding }: TextFormat, text: string): Buffer {
  return Buffer.concat([mark, encode(text, encoding)]);
}

export function decode(bytes: Buffer, encoding: Encoding): string {
  return encoding === UTF_8 ? bytes.toString() : decoderOf(encoding).decode(bytes);
}

export function decoderOf({ name, Decoder }: Encoding, fatal = false): InstanceType<typeof TextDecoder> {
  return new Decoder(name, { fatal, ignoreBOM: true });
}

/** Refuses text that the encoding cannot hold, where a library would write a substitute. */
export function encode(text: string, { name, toBytes }: Encoding): Buffer {
  if (/\p{Surrogate}/u.test(text)) {
    throw new Failure("invalid_arguments", "The text holds half of a surrogate pair, which no encoding can store.");
  }
  try {
    return asBuffer(toBytes(text));
  } catch {
    const foreign = [...new Set(text)].find((character) => throws(() => toBytes(character)));
    const remedy = "Leave it out, or convert the file to UTF-8 first, as with iconv";
    throw new Failure("invalid_arguments", `Nothing was changed: ${name} cannot hold '${foreign}'. ${remedy}.`);
  }
}

/** A U+FFFD that goes into a file with invalid bytes was copied from a read, and would destroy the bytes that it stood for. */
export function refuseSubstitutes(text: string, file: Validity): void {
  if (file.isValid || !text.includes("\ufffd")) return;
  throw invalidBytesFailure(file.encoding, "the new text would put U+FFFD (\ufffd) in their place");
}

/** A warning for an edit that may have put text of one encoding into a file of another. */
export function mixedEncodingNote(file: Validity, added: string): string {
  if (file.isValid || !/[^\0-\x7f\ufffd]/.test(added)) return "";
  return ` The new text is ${file.encoding.name}, and the file has bytes that are not. If it is in another encoding, undo this and give that encoding.`;
}

export function invalidBytesFailure({ name }: Encoding, problem: string): Failure {
  return new Failure(
    "invalid_arguments",
    `Nothing was changed: the file has bytes that are not valid ${name}, and ${problem}. Give the file's real encoding, such as windows-1252, or change only the text around them.`,
  );
}

export function asBuffer({ buffer, byteOffset, length }: Uint8Array): Buffer {
  return Buffer.from(buffer, byteOffset, length);
}

export function isUtf16({ name }: Encoding): boolean {
  return name.startsWith("utf-16");
}

export function throws(attempt: () => unknown): boolean {
  try {
    attempt();
    return false;
  } catch {
    return true;
  }
}

/** Gives each bare LF in `text` another line ending. */
export function withEnding(text: string, ending: string): string {
  return ending === "\n"
    ? text
    : text.replace(/\r?\n/g, (found) => (found === "\n" || ending === "\r" ? ending : found));
}

/** The ending of the line that holds `index`, else of the line before it, else LF. */
export function endingNear({ text, endsLinesWithCr }: TextFile, index: number): string {
  if (endsLinesWithCr) return "\r";
  const next = text.indexOf("\n", index);
  return text[(next >= 0 ? next : text.lastIndexOf("\n")) - 1] === "\r" ? "\r\n" : "\n";
}
