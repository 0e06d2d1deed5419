import { randomUUID } from "node:crypto";
import fs, { constants, type Stats } from "node:fs";
import { rename, rm } from "node:fs/promises";
import path from "node:path";
import { promisify } from "node:util";
import { errnoOf, Failure } from "../../errors.js";
import { writesBeforeRenaming } from "../../platform/disks.js";
import { attempt } from "../../platform/files.js";
import type { HeldDirectory } from "../../platform/held-directory.js";
import { atEntry, ignoreErrno, MAX_INLINE_BYTES, type OpenFile, withFile } from "./open.js";

const writeInThread = promisify(fs.writeFile);
const flush = promisify(fs.fdatasync);

type Content = Buffer | AsyncIterable<Buffer>;

export interface Attributes {
  /** A file whose mode and, where that is allowed, owner the new one takes. */
  readonly like?: Stats | undefined;
  readonly isExecutable?: boolean | undefined;
}

/** Replaces a file's content in one step, or leaves it as it was. `previous` is the file as it was read. */
export function replaceFile(real: string, content: Buffer, previous: Stats | undefined): Promise<void> {
  return atEntry(real, async (entry, parent) => {
    // A rename would replace a read-only file without complaint.
    if (previous) fs.accessSync(entry(), constants.W_OK);
    const draft = draftName();
    // After a power failure the file must hold the old content or the new. Most disks see to that without a wait.
    await createFile(parent, draft, content, { like: previous }, !writesBeforeRenaming(parent.at("")));
    try {
      requireUnchanged(real, entry(), previous);
      await rename(parent.at(draft), entry());
    } catch (error) {
      await rm(parent.at(draft), { force: true });
      throw error;
    }
  });
}

/** Appends in place, so that a program which is writing to the file loses nothing. A failure is undone. */
export function appendToFile(real: string, bytes: Buffer): Promise<void> {
  const append = async ({ descriptor, stats }: OpenFile): Promise<void> => {
    try {
      await write(descriptor, bytes);
      await flush(descriptor);
    } catch (error) {
      fs.ftruncateSync(descriptor, stats.size);
      throw error;
    }
  };
  return withFile(real, append, undefined, constants.O_WRONLY | constants.O_APPEND);
}

/** Gives a file other content in place. That is not one step, so the file must not be in use under its name. */
export async function overwrite({ descriptor }: OpenFile, bytes: Buffer): Promise<void> {
  fs.ftruncateSync(descriptor);
  await write(descriptor, bytes);
  await flush(descriptor);
}

/** Copies a file to `{original}.backup.{YYYYMMDDHHmmss}`, in UTC. If that is taken, it is the next free second. */
export function backUp(file: OpenFile): Promise<string> {
  return atEntry(file.real, async (_entry, parent) => {
    for (let time = Date.now(); ; time += 1000) {
      const backup = `${file.real}.backup.${new Date(time).toISOString().replace(/\D/g, "").slice(0, 14)}`;
      try {
        await createFile(parent, path.basename(backup), file.chunks(), { like: file.stats });
        return backup;
      } catch (error) {
        if (errnoOf(error) !== "EEXIST") throw error;
      }
    }
  });
}

/** Writes a new file, whole or not at all. */
export async function createFile(
  parent: HeldDirectory,
  name: string,
  content: Content,
  { like, isExecutable }: Attributes,
  waitsForDisk = true,
): Promise<void> {
  const descriptor = fs.openSync(parent.at(name), "wx", like ? 0o600 : isExecutable ? 0o777 : 0o666);
  try {
    try {
      parent.confirm();
      for await (const chunk of Buffer.isBuffer(content) ? [content] : content) await write(descriptor, chunk);
      if (like) takeAttributes(descriptor, like, isExecutable);
      if (waitsForDisk) await flush(descriptor);
    } finally {
      fs.closeSync(descriptor);
    }
  } catch (error) {
    await rm(parent.at(name), { force: true });
    throw error;
  }
}

async function write(descriptor: number, bytes: Buffer): Promise<void> {
  if (bytes.length <= MAX_INLINE_BYTES) fs.writeFileSync(descriptor, bytes);
  else await writeInThread(descriptor, bytes);
}

function takeAttributes(descriptor: number, { uid, gid, mode }: Stats, isExecutable: boolean | undefined): void {
  // One at a time, since a member of the group may keep that, though not another user as the owner.
  attempt(() => fs.fchownSync(descriptor, -1, gid));
  if (uid !== process.geteuid?.()) attempt(() => fs.fchownSync(descriptor, uid, -1));
  const execute = isExecutable === undefined ? mode & 0o111 : isExecutable ? (mode & 0o444) >> 2 : 0;
  try {
    fs.fchmodSync(descriptor, (mode & 0o7666) | execute);
  } catch (error) {
    // Some disks, such as FAT, have no modes to keep.
    ignoreErrno("EPERM")(error);
  }
}

/** Writing through a hard link could change a file outside the root, such as one in pnpm's store, so the link is given up. */
export function hardLinkNote(replaced: Stats | undefined): string {
  return replaced && replaced.nlink > 1 ? " Its other hard links keep the old content." : "";
}

export function draftName(): string {
  return `.workgate-${randomUUID().slice(-12)}.tmp`;
}

/** Throws unless what is at `entry` is what was read earlier, or is still missing. */
export function requireUnchanged(real: string, entry: string, before: Stats | undefined): void {
  const now = fs.lstatSync(entry, { throwIfNoEntry: false });
  if (before?.ino === now?.ino && before?.size === now?.size && before?.mtimeMs === now?.mtimeMs) return;
  throw new Failure("version_mismatch", `Another program changed '${real}' just now. Read it again.`);
}
