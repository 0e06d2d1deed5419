import { createHash } from "node:crypto";
import { constants, type Stats } from "node:fs";
import { type FileHandle, lstat, mkdir, open } from "node:fs/promises";
import path from "node:path";
import { errnoOf } from "../../errors.js";
import { type HeldDirectory, holdDirectory, replacedInUse } from "../../platform/held-directory.js";
import { entryAt } from "../../policy/real-path.js";
import { ioFailure, pathFailure } from "./io-failure.js";

/** Larger files have no version token, since it would mean reading them to the end for each page. */
export const MAX_VERSIONED_BYTES = 256 << 20;
/** Never follows a link that was swapped in, and never waits on a pipe. */
export const CAREFULLY = constants.O_NOFOLLOW | constants.O_NONBLOCK;

const CHUNK_BYTES = 1 << 20;

export interface OpenFile {
  readonly real: string;
  readonly handle: FileHandle;
  readonly stats: Stats;
}

/** Works in a directory that passed the policy, and that stays that directory. Errors are told of `subject`. */
export async function inDirectory<T>(
  real: string,
  work: (directory: HeldDirectory) => T | Promise<T>,
  subject = real,
): Promise<T> {
  let directory: HeldDirectory | undefined;
  try {
    directory = holdDirectory(real);
    return await work(directory);
  } catch (error) {
    throw ioFailure(error, subject);
  } finally {
    directory?.close();
  }
}

/** Works on an entry by way of its parent. `entry` gives the path to use, at once. */
export function atEntry<T>(
  real: string,
  work: (entry: () => string, parent: HeldDirectory) => T | Promise<T>,
): Promise<T> {
  return inDirectory(path.dirname(real), (parent) => work(() => parent.at(path.basename(real)), parent), real);
}

export function statEntry(real: string): Promise<Stats> {
  return atEntry(real, (entry) => lstat(entry()));
}

/** Makes a directory and its parents, one at a time, each inside the last. Says whether it was missing. */
export async function makeDirectory(real: string): Promise<boolean> {
  const existing = entryAt(real);
  if (existing?.isDirectory()) return false;
  if (existing) throw pathFailure("invalid_arguments", real, "exists, and is not a directory");
  if (path.dirname(real) !== real) await makeDirectory(path.dirname(real));
  await atEntry(real, (entry) => mkdir(entry()).catch(unless("EEXIST")));
  return true;
}

/** Opens a regular file. A pipe or a device is refused unopened, since opening one has effects. */
export function withFile<T>(
  real: string,
  work: (file: OpenFile) => Promise<T>,
  flags = constants.O_RDONLY,
): Promise<T> {
  return atEntry(real, async (entry, parent) => {
    requireRegular(real, await lstat(entry()));
    const handle = await open(entry(), flags | CAREFULLY);
    try {
      parent.confirm();
      const stats = await handle.stat();
      requireRegular(real, stats);
      return await work({ real, handle, stats });
    } finally {
      await handle.close();
    }
  });
}

/** The file's bytes, up to the size that it had when opened. Each chunk is overwritten by the next. */
export async function* chunksOf(file: OpenFile, signal: AbortSignal, start = 0): AsyncGenerator<Buffer> {
  const { size } = file.stats;
  const buffer = Buffer.allocUnsafe(Math.min(CHUNK_BYTES, size));
  for (let position = start; position < size; ) {
    signal.throwIfAborted();
    const { bytesRead } = await file.handle.read(buffer, 0, Math.min(buffer.length, size - position), position);
    if (bytesRead === 0) return;
    position += bytesRead;
    yield buffer.subarray(0, bytesRead);
  }
}

export async function bytesOf(file: OpenFile, position: number, length: number): Promise<Buffer> {
  const buffer = Buffer.allocUnsafe(Math.max(0, Math.min(length, file.stats.size - position)));
  const { bytesRead } = await file.handle.read(buffer, 0, buffer.length, position);
  return buffer.subarray(0, bytesRead);
}

export async function versionOf(chunks: AsyncIterable<Buffer> | Iterable<Buffer>): Promise<string> {
  const hash = createHash("sha256");
  for await (const chunk of chunks) hash.update(chunk);
  return `sha256:${hash.digest("hex")}`;
}

/** The token that a result carries for a file, unless it is too large to have one. */
export async function tokenOf(file: OpenFile, signal: AbortSignal): Promise<string | undefined> {
  return file.stats.size > MAX_VERSIONED_BYTES ? undefined : versionOf(chunksOf(file, signal));
}

/** For `.catch`: lets one system error pass. */
export function unless(errno: string): (error: unknown) => undefined {
  return (error) => {
    if (errnoOf(error) !== errno) throw error;
  };
}

function requireRegular(real: string, stats: Stats): void {
  if (stats.isFile()) return;
  if (stats.isSymbolicLink()) throw replacedInUse(real);
  if (stats.isDirectory()) throw ioFailure({ code: "EISDIR" }, real);
  throw pathFailure("invalid_arguments", real, "is a pipe, socket or device, not a regular file");
}
