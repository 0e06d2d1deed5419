import fs from "node:fs";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { backoffMs } from "../async/backoff.js";
import { KeyedMutex } from "../async/keyed-mutex.js";
import { errnoOf } from "../errors.js";
import { isAlive } from "../platform/alive.js";
import { ensurePrivateDirectory, isDiskFull, readIfPresent } from "./files.js";

/** A holder writes its process id at once, so a lock still empty after this was left by one that died. */
const UNSIGNED_MS = 2000;
const inThisProcess = new KeyedMutex();

interface LockOptions {
  readonly maxHoldMs?: number;
  readonly signal?: AbortSignal;
  /** For work that makes a file beside the lock, or only deletes. With no room for a lock, only the latter can succeed. */
  readonly isOptionalOnFullDisk?: boolean;
}

/**
 * Runs `work` while no other process, and no other caller in this one, holds the file's lock.
 * A lock is taken from a holder that has died, or has had it for longer than `maxHoldMs`.
 */
export function withFileLock<T>(
  file: string,
  work: () => Promise<T>,
  { maxHoldMs = 30_000, signal, isOptionalOnFullDisk }: LockOptions = {},
): Promise<T> {
  const lock = `${file}.lock`;
  return inThisProcess.run(lock, async () => {
    try {
      ensurePrivateDirectory(path.dirname(lock));
      for (let tries = 0; !take(lock); tries++) {
        if (!breakIfStale(lock, maxHoldMs)) await sleep(backoffMs(tries, 1, 50));
        signal?.throwIfAborted();
      }
    } catch (error) {
      if (isOptionalOnFullDisk && isDiskFull(error)) return work();
      throw error;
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
function breakIfStale(lock: string, maxHoldMs: number): boolean {
  if (!isStale(lock, maxHoldMs)) return false;
  const breaking = `${lock}.lock`;
  if (!take(breaking)) {
    if (isStale(breaking, UNSIGNED_MS)) fs.rmSync(breaking, { force: true });
    return false;
  }
  try {
    if (isStale(lock, maxHoldMs)) fs.rmSync(lock, { force: true });
  } finally {
    fs.rmSync(breaking, { force: true });
  }
  return true;
}

function isStale(lock: string, maxHoldMs: number): boolean {
  const holder = readIfPresent(lock);
  const stats = fs.statSync(lock, { throwIfNoEntry: false });
  if (holder === undefined || !stats) return false;
  const age = Math.abs(Date.now() - stats.mtimeMs);
  if (!(Number(holder) > 0)) return age > UNSIGNED_MS;
  // A container's next process usually gets the id of the one that was killed.
  if (Number(holder) === process.pid && stats.mtimeMs < performance.timeOrigin) return true;
  // A holder may have finished and exited since the first read, and a new one have come.
  return age > maxHoldMs || (!isAlive(Number(holder)) && readIfPresent(lock) === holder);
}
