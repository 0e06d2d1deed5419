import { isUtf8 } from "node:buffer";
import { Failure } from "../../errors.js";
import { pathFailure } from "./io-failure.js";

/** `8-bit` is any encoding that is none of the others. It is shown as Latin-1, which gives each byte a character. */
export type Encoding = "utf-8" | "utf-16le" | "utf-16be" | "8-bit";

/** How much of a file's start decides whether it is text, and whether a lone CR ends its lines. */
export const HEAD_BYTES = 8192;

export interface TextFormat {
  readonly encoding: Encoding;
  readonly mark: Buffer;
  /** Whether lines end in CR alone. Otherwise they end in LF, with or without a CR before it. */
  readonly endsLinesWithCr: boolean;
}

/** A file's text, from which `encodeFile` gives back the same bytes. */
export interface TextFile extends TextFormat {
  readonly text: string;
  /** The odd byte at the end of a damaged UTF-16 file. */
  readonly rest: Buffer;
}

const MARKS: readonly [Encoding, Buffer][] = [
  ["utf-8", Buffer.from([0xef, 0xbb, 0xbf])],
  ["utf-16le", Buffer.from([0xff, 0xfe])],
  ["utf-16be", Buffer.from([0xfe, 0xff])],
];

/** What a file's start says of its format, or nothing if it is binary. Only all its bytes tell UTF-8 from 8-bit. */
export function formatOf(head: Buffer): TextFormat | undefined {
  const [encoding, mark] = MARKS.find(([, bytes]) => bytes.equals(head.subarray(0, bytes.length))) ?? [
    "utf-8",
    Buffer.alloc(0),
  ];
  const sample = decode(head.subarray(mark.length, HEAD_BYTES), encoding);
  if (sample.includes("\0")) return undefined;
  // A CR at the very end of the sample may be half of a CRLF.
  const whole = head.length < HEAD_BYTES ? sample : sample.slice(0, -1);
  return { encoding, mark, endsLinesWithCr: whole.includes("\r") && !sample.includes("\n") };
}

export function requireText(real: string, head: Buffer): TextFormat {
  const format = formatOf(head);
  if (format) return format;
  throw pathFailure(
    "invalid_arguments",
    real,
    "is a binary file, not text. Use a command, or read_hex if it is listed",
  );
}

export function decodeFile(real: string, bytes: Buffer): TextFile {
  const format = requireText(real, bytes);
  const body = bytes.subarray(format.mark.length);
  const encoding = format.encoding === "utf-8" && !isUtf8(body) ? "8-bit" : format.encoding;
  const rest = body.subarray(body.length - (isUtf16(encoding) ? body.length % 2 : 0));
  return { ...format, encoding, text: decode(body, encoding), rest };
}

export function encodeFile(file: TextFile, text: string): Buffer {
  return Buffer.concat([file.mark, encode(text, file.encoding), file.rest]);
}

export function decode(bytes: Buffer, encoding: Encoding): string {
  if (encoding === "utf-16be")
    return Buffer.from(bytes.subarray(0, bytes.length & ~1))
      .swap16()
      .toString("utf16le");
  return bytes.toString(encoding === "8-bit" ? "latin1" : encoding);
}

export function encode(text: string, encoding: Encoding): Buffer {
  if (encoding === "utf-16be") return Buffer.from(text, "utf16le").swap16();
  return Buffer.from(text, encoding === "8-bit" ? "latin1" : encoding);
}

/** Decodes a part of a file of which nothing else is known. */
export function decodeLoosely(bytes: Buffer): string {
  return decode(bytes, isUtf8(bytes) ? "utf-8" : "8-bit");
}

export function isUtf16(encoding: Encoding): boolean {
  return encoding.startsWith("utf-16");
}

/** Refuses text that the encoding may not hold. A character of the `replaced` text goes back as the byte that it was. */
export function requireEncodable(text: string, encoding: Encoding, replaced = ""): void {
  if (/\p{Surrogate}/u.test(text)) {
    throw new Failure("invalid_arguments", "The text holds half of a surrogate pair, which no encoding can store.");
  }
  if (encoding !== "8-bit") return;
  const foreign = [...new Set(text.match(/[^\0-\x7f]/gu))].find((character) => !replaced.includes(character));
  if (foreign === undefined) return;
  throw new Failure(
    "invalid_arguments",
    `The file is in an unknown 8-bit encoding, which may not hold '${foreign}'. Use ASCII, or convert the file to UTF-8 first, as with iconv.`,
  );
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
