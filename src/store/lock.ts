import fs from "node:fs";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { errnoOf } from "../errors.js";
import { isAlive } from "../platform/alive.js";
import { ensurePrivateDirectory, readIfPresent } from "./files.js";
import { inOrder } from "./order.js";

/** A holder writes its process id at once, so a lock still empty after this was left by one that died. */
const UNSIGNED_MS = 2000;

/**
 * Runs `work` while no other process, and no other caller in this one, holds the file's lock.
 * A lock is taken from a holder that has died, or has had it for longer than `patienceMs`.
 */
export function withFileLock<T>(file: string, work: () => Promise<T>, patienceMs = 30_000): Promise<T> {
  const lock = `${file}.lock`;
  return inOrder(lock, async () => {
    ensurePrivateDirectory(path.dirname(lock));
    for (let pause = 1; !take(lock); pause = Math.min(pause * 2, 50)) {
      if (!breakIfStale(lock, patienceMs)) await sleep(pause);
    }
    try {
      return await work();
    } finally {
      // After a long pause, such as a laptop's sleep, the lock may be another's by now.
      if (["", String(process.pid)].includes(holderOf(lock))) fs.rmSync(lock, { force: true });
    }
  });
}

/** Empty where that cannot be told, as when no descriptor is left to read it with. */
function holderOf(lock: string): string {
  try {
    return fs.readFileSync(lock, "utf8");
  } catch {
    return "";
  }
}

function take(lock: string): boolean {
  let descriptor: number;
  try {
    descriptor = fs.openSync(lock, "wx", 0o600);
  } catch (error) {
    if (errnoOf(error) === "EEXIST") return false;
    throw error;
  }
  try {
    fs.writeSync(descriptor, String(process.pid));
  } catch {
    // On a full disk an unsigned lock still serves, and lets a deletion make room.
  } finally {
    fs.closeSync(descriptor);
  }
  return true;
}

/** Breaking has a lock of its own, or one breaker could remove the lock that another has just taken. */
function breakIfStale(lock: string, patienceMs: number): boolean {
  if (!isStale(lock, patienceMs)) return false;
  const breaking = `${lock}.lock`;
  if (!take(breaking)) {
    if (isStale(breaking, UNSIGNED_MS)) fs.rmSync(breaking, { force: true });
    return false;
  }
  try {
    if (isStale(lock, patienceMs)) fs.rmSync(lock, { force: true });
  } finally {
    fs.rmSync(breaking, { force: true });
  }
  return true;
}

function isStale(lock: string, patienceMs: number): boolean {
  const holder = readIfPresent(lock);
  const stats = fs.statSync(lock, { throwIfNoEntry: false });
  if (holder === undefined || !stats) return false;
  const age = Math.abs(Date.now() - stats.mtimeMs);
  if (!(Number(holder) > 0)) return age > UNSIGNED_MS;
  // A container's next process usually gets the id of the one that was killed.
  if (Number(holder) === process.pid && stats.mtimeMs < performance.timeOrigin) return true;
  // A holder may have finished and exited since the first read, and a new one have come.
  return age > patienceMs || (!isAlive(Number(holder)) && readIfPresent(lock) === holder);
}
