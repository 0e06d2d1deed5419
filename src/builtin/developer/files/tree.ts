import { mkdir, readlink, rename, rmdir, symlink, unlink } from "node:fs/promises";
import path from "node:path";
import { errnoOf } from "../../../errors.js";
import { isProjectSettings } from "../../../policy/project-settings.js";
import { entryAt } from "../../../platform/real-path.js";
import { pacer } from "../../../async/time.js";
import { badPath } from "../../disk/io-failure.js";
import { atEntry, statEntry, withFile } from "../../disk/open.js";
import { createFile, draftName } from "../../disk/write.js";
import type { Waiter } from "../../turns.js";
import type { FileAccess } from "./access.js";
import { type Change, changesOfMove } from "./guarded-change.js";
import { entriesOf, type Entry } from "./walk.js";

/**
 * Throws unless everything in an entry may be removed, and made again at `destination` if there is one. It gives the
 * changes that may need a person.
 */
export async function checkEntry(access: FileAccess, { real, type }: Entry, destination?: string): Promise<Change[]> {
  if (type !== "directory") return changesOfMove(real, destination);
  const pause = pacer(access.call.signal);
  const changes: Change[] = [];
  for (const here of access.checkContents(real, destination)) {
    const there = destination && path.join(destination, path.relative(real, here));
    const settings = changesOfMove(here, there).filter((change) => isProjectSettings(change.real));
    if (settings.length > 0 && !entryAt(here)?.isDirectory()) changes.push(...settings);
    await pause();
  }
  return changes;
}

/** Removes each entry by way of its own parent, so that it follows no link, however late one appears. */
export async function removeTree({ real, type }: Entry, signal?: AbortSignal): Promise<void> {
  signal?.throwIfAborted();
  if (type === "directory") for (const entry of await entriesOf(real)) await removeTree(entry, signal);
  await atEntry(real, (entry) => (type === "directory" ? rmdir(entry()) : unlink(entry())));
}

/** Renames, or between two disks copies the whole and only then removes the source. */
export async function moveTree(source: Entry, destination: string, call: Waiter): Promise<void> {
  if (await renamed(source.real, destination)) return;
  const draft = path.join(path.dirname(destination), draftName());
  try {
    await copyTree(source, draft, call);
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

async function copyTree({ real, type }: Entry, copy: string, call: Waiter): Promise<void> {
  if (type === "other") throw badPath(real, "is a pipe, socket or device, and cannot move to another disk");
  if (type === "symlink") {
    const target = await atEntry(real, (entry) => readlink(entry()));
    await atEntry(copy, (entry) => symlink(target, entry()));
  } else if (type === "file") {
    await atEntry(copy, (_entry, parent) =>
      withFile(real, (file) => createFile(parent, path.basename(copy), file.chunks(), { like: file.stats }), call),
    );
  } else {
    const { mode } = await statEntry(real);
    await atEntry(copy, (entry) => mkdir(entry(), { mode: mode | 0o700 }));
    for (const entry of await entriesOf(real)) await copyTree(entry, path.join(copy, path.basename(entry.real)), call);
  }
}
