import { decodeFile, type TextFile } from "./encoding.js";
import { pathFailure } from "./io-failure.js";
import { bytesOf, type OpenFile } from "./open.js";

/** An edit holds the file in memory a few times over, and the event loop while it searches. */
export const MAX_EDITED_BYTES = 64 << 20;

async function readWhole(file: OpenFile): Promise<Buffer> {
  if (file.stats.size <= MAX_EDITED_BYTES) return bytesOf(file, 0, file.stats.size);
  throw pathFailure("too_large", file.real, "is over 64 MiB, too large to change here. Use a command such as sed");
}

export async function readText(file: OpenFile): Promise<TextFile> {
  return decodeFile(file.real, await readWhole(file));
}
