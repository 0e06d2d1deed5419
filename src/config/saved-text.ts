import fs from "node:fs";
import { errnoOf, messageOf, UsageError } from "../errors.js";
import { textOf } from "../platform/text.js";

/** Claude Code keeps its history beside its servers, so its file can be large. */
const MAX_FILE_BYTES = 128 << 20;

/** A Markdown code fence that was copied along with the text. The lines keep their numbers without it. */
const FENCED = /^(\s*)```\w*(\n[^]*\n)```\s*$/;

/** Finds JSON's strings, comments, punctuation, and white space that is not JSON's. */
export const JSON_TOKENS = /"[^"\\\n]*(?:\\.[^"\\\n]*)*"|\/\/.*|\/\*[^]*?(?:\*\/|$)|[[\]{}:,]|[^\S \t\n]|\u200b/g;

/** Reads a settings file that is UTF-8, or what its byte-order mark says, with any line endings. */
export function readSavedText(file: string): string {
  try {
    const stats = fs.statSync(file);
    if (!stats.isFile()) throw new Error(stats.isDirectory() ? "it is a directory" : "it is not a regular file");
    if (stats.size > MAX_FILE_BYTES) throw new Error("it is too large for a configuration");
    const text = textOf(fs.readFileSync(file));
    if (text.includes("\0")) throw new Error("it is not UTF-8 text. Save it as UTF-8");
    return text.replace(/\r+\n|\r/g, "\n").replace(FENCED, "$1$2");
  } catch (error) {
    const reason = errnoOf(error) === "ENOENT" ? "there is no such file" : messageOf(error);
    throw new UsageError(`Cannot read ${file}: ${reason}.`);
  }
}
