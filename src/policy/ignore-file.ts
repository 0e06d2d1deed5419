import { isUtf8 } from "node:buffer";
import { closeSync, constants, existsSync, fstatSync, openSync, readFileSync } from "node:fs";
import path from "node:path";
import { utf16TextOf } from "../platform/utf16.js";

export const IGNORE_FILES = [".workgateignore", ".gooseignore"];

const MAX_BYTES = 1 << 20;
const EVERYTHING = "*";

/** The text of each ignore file in a folder, read afresh. One that cannot be read excludes everything below it. */
export function ignoreFilesIn(directory: string): string[] {
  return IGNORE_FILES.map((name) => path.join(directory, name))
    .filter((file) => existsSync(file))
    .map(readPatterns);
}

function readPatterns(file: string): string {
  let descriptor: number | undefined;
  try {
    descriptor = openSync(file, constants.O_RDONLY | constants.O_NONBLOCK);
    const stats = fstatSync(descriptor);
    if (!stats.isFile()) return "";
    return stats.size > MAX_BYTES ? EVERYTHING : decode(readFileSync(descriptor)).replace(/\r\n?/g, "\n");
  } catch {
    return EVERYTHING;
  } finally {
    if (descriptor !== undefined) closeSync(descriptor);
  }
}

function decode(bytes: Buffer): string {
  return utf16TextOf(bytes) ?? (isUtf8(bytes) ? new TextDecoder().decode(bytes) : bytes.toString("latin1"));
}
