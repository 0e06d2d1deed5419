import { isUtf8 } from "node:buffer";
import { closeSync, constants, existsSync, fstatSync, openSync, readFileSync } from "node:fs";
import path from "node:path";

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
  const zero = bytes.indexOf(0);
  const mark = bytes.toString("hex", 0, 2);
  if (mark === "fffe" || (mark !== "feff" && zero % 2 === 1)) return new TextDecoder("utf-16le").decode(bytes);
  if (mark === "feff" || zero >= 0) return new TextDecoder("utf-16be").decode(bytes);
  return isUtf8(bytes) ? new TextDecoder().decode(bytes) : bytes.toString("latin1");
}
