import { lstat, mkdir, rmdir } from "node:fs/promises";
import path from "node:path";
import { setTimeout } from "node:timers/promises";
import { errnoOf } from "../../errors.js";
import type { HeldDirectory } from "../../platform/held-directory.js";
import { pathFailure } from "../disk/io-failure.js";
import { atEntry, unless } from "../disk/open.js";
import { inTurn } from "../disk/turns.js";

/** A save takes milliseconds, so a lock this old was left by a process that died. */
const STALE_MS = 10_000;
const PATIENCE_MS = 30_000;

/** Runs `work` while no other process or call changes the file. The lock is a directory, which Goose passes over. */
export function locked<T>(real: string, signal: AbortSignal, work: () => Promise<T>): Promise<T> {
  const name = `.${path.basename(real)}.lock`;
  return inTurn([real], signal, () =>
    atEntry(real, async (_entry, parent) => {
      const deadline = Date.now() + PATIENCE_MS;
      while (!(await take(parent, name))) {
        if (Date.now() > deadline) throw pathFailure("busy", real, "is being changed by another process. Try again");
        await clearIfStale(parent, name);
        await setTimeout(2 + Math.random() * 20, undefined, { signal });
      }
      try {
        return await work();
      } finally {
        await rmdir(parent.at(name)).catch(unless("ENOENT"));
      }
    }),
  );
}

async function take(parent: HeldDirectory, name: string): Promise<boolean> {
  try {
    await mkdir(parent.at(name));
    return true;
  } catch (error) {
    if (errnoOf(error) === "EEXIST") return false;
    throw error;
  }
}

/** Those who find a stale lock take turns to clear it, or the second would clear the lock that the first then took. */
async function clearIfStale(parent: HeldDirectory, name: string): Promise<void> {
  const isStale = async (entry: string): Promise<boolean> => {
    const stats = await lstat(parent.at(entry)).catch(unless("ENOENT"));
    return stats !== undefined && Math.abs(Date.now() - stats.mtimeMs) > STALE_MS;
  };
  const clear = async (entry: string): Promise<void> => {
    if (await isStale(entry)) await rmdir(parent.at(entry)).catch(unless("ENOENT"));
  };
  if (!(await isStale(name))) return;
  const turn = `${name}-clearing`;
  if (!(await take(parent, turn))) return clear(turn);
  try {
    await clear(name);
  } finally {
    await rmdir(parent.at(turn)).catch(unless("ENOENT"));
  }
}
