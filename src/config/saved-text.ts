import fs from "node:fs";
import { errnoOf, messageOf, UsageError } from "../errors.js";

/** Claude Code keeps its history beside its servers, so its file can be large. */
const MAX_BYTES = 128 << 20;

/** A Markdown code fence that was copied along with the text. The lines keep their numbers without it. */
const FENCED = /^(\s*)```\w*(\n[^]*\n)```\s*$/;

/** Finds JSON's strings, comments, punctuation, and white space that is not JSON's. */
export const JSON_TOKENS = /"[^"\\\n]*(?:\\.[^"\\\n]*)*"|\/\/.*|\/\*[^]*?(?:\*\/|$)|[[\]{}:,]|[^\S \t\n]|\u200b/g;

/** Reads a settings file as editors save it: UTF-8 or UTF-16, with or without a mark, with any line endings. */
export function readSavedText(file: string): string {
  try {
    const stats = fs.statSync(file);
    if (!stats.isFile()) throw new Error(stats.isDirectory() ? "it is a directory" : "it is not a regular file");
    if (stats.size > MAX_BYTES) throw new Error("it is too large for a configuration");
    return decode(fs.readFileSync(file))
      .replace(/^\ufeff+/, "")
      .replace(/\r+\n|\r/g, "\n")
      .replace(FENCED, "$1$2");
  } catch (error) {
    const reason = errnoOf(error) === "ENOENT" ? "there is no such file" : messageOf(error);
    throw new UsageError(`Cannot read ${file}: ${reason}.`);
  }
}

function decode(bytes: Buffer): string {
  const [first, second] = bytes;
  // Without a mark, UTF-16 shows in the zero half of the first character, which is ASCII in any settings file.
  const littleEndian = (first === 0xff && second === 0xfe) || (first !== 0 && second === 0);
  const bigEndian = (first === 0xfe && second === 0xff) || (first === 0 && second !== 0);
  if (!littleEndian && !bigEndian) return bytes.toString("utf8");
  const units = bytes.subarray(0, bytes.length - (bytes.length % 2));
  return (bigEndian ? units.swap16() : units).toString("utf16le");
}
