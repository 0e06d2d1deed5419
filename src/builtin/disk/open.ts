import { createHash, hash } from "node:crypto";
import fs, { constants, type Stats } from "node:fs";
import { mkdir } from "node:fs/promises";
import path from "node:path";
import { promisify } from "node:util";
import { errnoOf } from "../../errors.js";
import { type HeldDirectory, holdDirectory, NO_FOLLOW, replacedInUse } from "../../platform/held-directory.js";
import { entryAt } from "../../platform/real-path.js";
import { badPath, ioFailure } from "./io-failure.js";

/** Larger files have no version token, since it would mean reading them to the end for each page. */
export const MAX_VERSIONED_BYTES = 256 << 20;
/** Never follows a link that was swapped in, and never waits on a pipe. */
export const SAFE_OPEN_FLAGS = NO_FOLLOW | constants.O_NONBLOCK;

/** Handing a system call to a thread costs more than most calls do, so only larger reads and writes go there. */
export const MAX_INLINE_BYTES = 256 << 10;

const CHUNK_BYTES = 1 << 20;
const readInThread = promisify(fs.read);

type Cancellable = { readonly signal: AbortSignal };

export class OpenFile {
  #whole: Buffer | undefined;

  constructor(
    readonly real: string,
    readonly descriptor: number,
    readonly stats: Stats,
    private readonly call: Cancellable | undefined,
  ) {}

  /** All of a small file, which is read only once. A large one gives nothing. */
  get whole(): Buffer | undefined {
    if (this.#whole || this.stats.size > MAX_INLINE_BYTES) return this.#whole;
    const buffer = Buffer.allocUnsafe(this.stats.size);
    return (this.#whole = buffer.subarray(0, fs.readSync(this.descriptor, buffer, 0, buffer.length, 0)));
  }

  async read(position: number, length: number): Promise<Buffer> {
    if (this.whole) return this.whole.subarray(position, position + length);
    const buffer = Buffer.allocUnsafe(Math.max(0, Math.min(length, this.stats.size - position)));
    return buffer.subarray(0, (await readInThread(this.descriptor, buffer, 0, buffer.length, position)).bytesRead);
  }

  /** The bytes up to the size that the file had when it was opened. Each chunk is overwritten by the next. */
  async *chunks(start = 0): AsyncGenerator<Buffer> {
    if (this.whole) {
      yield this.whole.subarray(start);
      return;
    }
    const { size } = this.stats;
    const buffer = Buffer.allocUnsafe(Math.min(CHUNK_BYTES, size));
    for (let position = start; position < size; ) {
      this.call?.signal.throwIfAborted();
      const length = Math.min(buffer.length, size - position);
      const { bytesRead } = await readInThread(this.descriptor, buffer, 0, length, position);
      if (bytesRead === 0) return;
      position += bytesRead;
      yield buffer.subarray(0, bytesRead);
    }
  }

  /** The version token that a result carries, unless the file is too large to have one. */
  async token(): Promise<string | undefined> {
    return this.stats.size > MAX_VERSIONED_BYTES ? undefined : versionOfChunks(this.chunks());
  }
}

/** Holds a directory that passed the policy, so that it cannot be swapped during `work`. Errors name `subject`. */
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

/** Works on an entry while its parent is held. Call `entry` for a fresh path right before each use. */
export function atEntry<T>(
  real: string,
  work: (entry: () => string, parent: HeldDirectory) => T | Promise<T>,
): Promise<T> {
  return inDirectory(path.dirname(real), (parent) => work(() => parent.at(path.basename(real)), parent), real);
}

export function statEntry(real: string): Promise<Stats> {
  return atEntry(real, (entry) => fs.lstatSync(entry()));
}

/** Makes a directory and its parents, one at a time, each inside the last. Says whether it was missing. */
export async function makeDirectory(real: string): Promise<boolean> {
  const existing = entryAt(real);
  if (existing?.isDirectory()) return false;
  if (existing) throw badPath(real, "exists, and is not a directory");
  if (path.dirname(real) !== real) await makeDirectory(path.dirname(real));
  await atEntry(real, (entry) => mkdir(entry()).catch(ignoreErrno("EEXIST")));
  return true;
}

/** Opens a regular file. A pipe or a device is refused unopened, since opening one has effects. */
export function withFile<T>(
  real: string,
  work: (file: OpenFile) => Promise<T>,
  call?: Cancellable,
  flags = constants.O_RDONLY,
): Promise<T> {
  return atEntry(real, async (entry, parent) => {
    requireRegular(real, fs.lstatSync(entry()));
    const descriptor = fs.openSync(entry(), flags | SAFE_OPEN_FLAGS);
    try {
      parent.confirm();
      const stats = fs.fstatSync(descriptor);
      requireRegular(real, stats);
      return await work(new OpenFile(real, descriptor, stats, call));
    } finally {
      fs.closeSync(descriptor);
    }
  });
}

export function versionOf(bytes: Buffer): string {
  return `sha256:${hash("sha256", bytes)}`;
}

export async function versionOfChunks(chunks: AsyncIterable<Buffer>): Promise<string> {
  const digest = createHash("sha256");
  for await (const chunk of chunks) digest.update(chunk);
  return `sha256:${digest.digest("hex")}`;
}

/** For `.catch`: lets one system error pass. */
export function ignoreErrno(errno: string): (error: unknown) => undefined {
  return (error) => {
    if (errnoOf(error) !== errno) throw error;
  };
}

function requireRegular(real: string, stats: Stats): void {
  if (stats.isFile()) return;
  if (stats.isSymbolicLink()) throw replacedInUse(real);
  if (stats.isDirectory()) throw ioFailure({ code: "EISDIR" }, real);
  throw badPath(real, "is a pipe, socket or device, not a regular file");
}
