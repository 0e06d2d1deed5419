import { closeSync, constants, fstatSync, openSync, readFileSync } from "node:fs";
import path from "node:path";
import { errnoOf } from "../errors.js";
import { hasEntry } from "../platform/files.js";
import { dependOnContent, noteReadError } from "../platform/remembered.js";
import { textOf } from "../platform/text.js";

export const IGNORE_FILES = [".workgateignore", ".gooseignore"];

const MAX_BYTES = 1 << 20;
const UTF16_MARKS = { littleEndian: "fffe", bigEndian: "feff" };

/** Its patterns, or why they are not known. Then all that it could have named is excluded. */
export type IgnoreFile = { readonly file: string } & ({ readonly text: string } | { readonly fault: string });

/** The ignore files in a folder, read afresh. */
export function ignoreFilesIn(directory: string): IgnoreFile[] {
  return IGNORE_FILES.filter((name) => hasEntry(directory, name)).map((name) =>
    readIgnoreFile(path.join(directory, name)),
  );
}

/** What an ignore file with these bytes says. */
export function parseIgnoreFile(file: string, bytes: Buffer): IgnoreFile {
  const mark = bytes.toString("hex", 0, 2);
  const isUtf16 = Object.values(UTF16_MARKS).includes(mark);
  // Files that were joined have a byte-order mark where each began.
  const lines = textOf(bytes)
    .split(/\r+\n|[\r\n]/)
    .map((line) => line.replace(/^\ufeff+/, ""));
  const unread = lines.findIndex((line) => isGarbled(line) || (isUtf16 && holdsAsciiLine(line, mark)));
  if (unread < 0) return { file, text: lines.join("\n") };
  const expected = isUtf16 ? "UTF-16 like the rest" : "UTF-8";
  return { file, fault: `line ${unread + 1} of ${file} is not ${expected}. The user can save that file as UTF-8` };
}

function readIgnoreFile(file: string): IgnoreFile {
  let descriptor: number | undefined;
  dependOnContent(file);
  try {
    descriptor = openSync(file, constants.O_RDONLY | constants.O_NONBLOCK);
    const stats = fstatSync(descriptor);
    if (!stats.isFile()) return { file, text: "" };
    if (stats.size > MAX_BYTES) return { file, fault: `${file} is over 1 MiB. The user can shorten it` };
    return parseIgnoreFile(file, readFileSync(descriptor));
  } catch (error) {
    noteReadError(error);
    return { file, fault: `${file} cannot be read (${errnoOf(error)}). The user can mend its permissions` };
  } finally {
    if (descriptor !== undefined) closeSync(descriptor);
  }
}

/** A NUL is half of a UTF-16 character. A comment may be in any encoding that keeps its line ending. */
function isGarbled(line: string): boolean {
  return line.includes("\0") || (line.includes("\ufffd") && !line.startsWith("#"));
}

/** A line that `echo >>` added to a UTF-16 file decodes without an error, to characters that match nothing. */
function holdsAsciiLine(line: string, mark: string): boolean {
  const bytes = Buffer.from(line, "utf16le");
  return /[ -~]{3}\r?\n/.test((mark === UTF16_MARKS.bigEndian ? bytes.swap16() : bytes).toString("latin1"));
}
