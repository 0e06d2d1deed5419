import { randomBytes } from "node:crypto";
import { constants, type Stats } from "node:fs";
import { access, lstat, open, rename, rm, writeFile } from "node:fs/promises";
import path from "node:path";
import { errnoOf, Failure } from "../../errors.js";
import type { HeldDirectory } from "../../platform/held-directory.js";
import { atEntry, chunksOf, type OpenFile, unless, withFile } from "./open.js";

type Content = Buffer | AsyncIterable<Buffer>;

/** Replaces a file's content in one step, or leaves it as it was. `previous` is the file as it was read. */
export function replaceFile(real: string, content: Buffer, previous: Stats | undefined): Promise<void> {
  return atEntry(real, async (entry, parent) => {
    // A rename would replace a read-only file without complaint.
    if (previous) await access(entry(), constants.W_OK);
    const draft = draftName();
    await createFile(parent, draft, content, previous);
    try {
      if (!isSame(previous, await lstat(entry()).catch(unless("ENOENT")))) {
        throw new Failure("version_mismatch", `Another program changed '${real}' just now. Read it again.`);
      }
      await rename(parent.at(draft), entry());
    } catch (error) {
      await rm(parent.at(draft), { force: true });
      throw error;
    }
  });
}

/** Appends in place, so that a program which is writing to the file loses nothing. A failure is undone. */
export function appendToFile(real: string, bytes: Buffer): Promise<void> {
  const append = async ({ handle, stats }: OpenFile): Promise<void> => {
    try {
      await handle.writeFile(bytes);
      await handle.datasync();
    } catch (error) {
      await handle.truncate(stats.size);
      throw error;
    }
  };
  return withFile(real, append, constants.O_WRONLY | constants.O_APPEND);
}

/** Copies a file to `{original}.backup.{YYYYMMDDHHmmss}`, in UTC. If that is taken, it is the next free second. */
export function backUp(file: OpenFile, signal: AbortSignal): Promise<string> {
  return atEntry(file.real, async (_entry, parent) => {
    for (let time = Date.now(); ; time += 1000) {
      const backup = `${file.real}.backup.${new Date(time).toISOString().replace(/\D/g, "").slice(0, 14)}`;
      try {
        await createFile(parent, path.basename(backup), chunksOf(file, signal), file.stats);
        return backup;
      } catch (error) {
        if (errnoOf(error) !== "EEXIST") throw error;
      }
    }
  });
}

/** Writes a new file, whole or not at all, with the mode and, where that is allowed, the owner of `like`. */
export async function createFile(parent: HeldDirectory, name: string, content: Content, like?: Stats): Promise<void> {
  const handle = await open(parent.at(name), "wx", like ? 0o600 : 0o666);
  try {
    try {
      parent.confirm();
      await writeFile(handle, content);
      if (like) {
        await handle.chown(like.uid, like.gid).catch(() => {});
        // Some disks, such as FAT, have no modes to keep.
        await handle.chmod(like.mode & 0o7777).catch(unless("EPERM"));
      }
      await handle.datasync();
    } finally {
      await handle.close();
    }
  } catch (error) {
    await rm(parent.at(name), { force: true });
    throw error;
  }
}

export function draftName(): string {
  return `.workgate-${randomBytes(6).toString("hex")}.tmp`;
}

function isSame(before: Stats | undefined, now: Stats | undefined): boolean {
  return before?.ino === now?.ino && before?.size === now?.size && before?.mtimeMs === now?.mtimeMs;
}
