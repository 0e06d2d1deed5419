import { mkdir, readlink, rename, rmdir, symlink, unlink } from "node:fs/promises";
import path from "node:path";
import { errnoOf } from "../../../errors.js";
import type { PathPolicy } from "../../../policy/paths.js";
import { pacer } from "../../../time.js";
import { pathFailure } from "../../disk/io-failure.js";
import { atEntry, chunksOf, statEntry, withFile } from "../../disk/open.js";
import { createFile, draftName } from "../../disk/write.js";
import { type Entry, entriesOf } from "./walk.js";

/** Throws unless everything in a directory may be removed, and made again at `destination` if there is one. */
export async function checkTree(
  policy: PathPolicy,
  real: string,
  destination: string | undefined,
  signal: AbortSignal,
): Promise<void> {
  const pause = pacer(signal);
  for (const _entry of policy.checkContents(real, destination)) await pause();
}

/** Removes each entry by way of its own parent, so that it follows no link, however late one appears. */
export async function removeTree({ real, type }: Entry, signal?: AbortSignal): Promise<void> {
  signal?.throwIfAborted();
  if (type === "directory") for (const entry of await entriesOf(real)) await removeTree(entry, signal);
  await atEntry(real, (entry) => (type === "directory" ? rmdir(entry()) : unlink(entry())));
}

/** Renames, or between two disks copies the whole and only then removes the source. */
export async function moveTree(source: Entry, destination: string, signal: AbortSignal): Promise<void> {
  if (await renamed(source.real, destination)) return;
  const draft = path.join(path.dirname(destination), draftName());
  try {
    await copyTree(source, draft, signal);
    await renamed(draft, destination);
  } catch (error) {
    await removeTree({ ...source, real: draft }).catch(() => {});
    throw error;
  }
  await removeTree(source);
}

function renamed(source: string, destination: string): Promise<boolean> {
  return atEntry(destination, (to) =>
    atEntry(source, async (from) => {
      try {
        await rename(from(), to());
        return true;
      } catch (error) {
        if (errnoOf(error) === "EXDEV") return false;
        throw error;
      }
    }),
  );
}

async function copyTree({ real, type }: Entry, copy: string, signal: AbortSignal): Promise<void> {
  if (type === "other")
    throw pathFailure("invalid_arguments", real, "is a pipe, socket or device, and cannot move to another disk");
  if (type === "symlink") {
    const target = await atEntry(real, (entry) => readlink(entry()));
    await atEntry(copy, (entry) => symlink(target, entry()));
  } else if (type === "file") {
    await withFile(real, (file) =>
      atEntry(copy, (_entry, parent) => createFile(parent, path.basename(copy), chunksOf(file, signal), file.stats)),
    );
  } else {
    const { mode } = await statEntry(real);
    await atEntry(copy, (entry) => mkdir(entry(), { mode: mode | 0o700 }));
    for (const entry of await entriesOf(real))
      await copyTree(entry, path.join(copy, path.basename(entry.real)), signal);
  }
}
