// Keeps a few file descriptors free, so that a gateway which has run out can still be told to end sessions, and recovers.
import { closeSync, openSync } from "node:fs";
import { devNull } from "node:os";
import { KeyedMutex } from "../async/keyed-mutex.js";
import { errnoOf, Failure } from "../errors.js";

/** Enough for what is started, and after that for a host's new connection and the modules that its request loads. */
const TO_START = 48;
/** Node opens all of a module's imports at once, which is up to 25 files. */
const TO_LOAD = 32;
const loading = new KeyedMutex();
const loaded = new Set<string>();

export const OUT_OF_DESCRIPTORS =
  "the gateway is out of file descriptors (EMFILE). End some sessions or terminals, or the user can raise `ulimit -n`";

export function isOutOfDescriptors(error: unknown): boolean {
  return errnoOf(error) === "EMFILE" || errnoOf(error) === "ENFILE";
}

/** Opens up to `count` descriptors that stand for nothing. */
export function takeDescriptors(count: number): number[] {
  const taken: number[] = [];
  try {
    while (taken.length < count) taken.push(openSync(devNull, "r"));
  } catch (error) {
    // Where the null device cannot be opened at all, nothing can be told.
    if (!isOutOfDescriptors(error)) return Array.from({ length: count }, (_, index) => taken[index] ?? -1);
  }
  return taken;
}

export function releaseDescriptors(taken: readonly number[]): void {
  for (const descriptor of taken) if (descriptor >= 0) closeSync(descriptor);
}

/** Ask before starting anything that keeps descriptors. */
export function hasHeadroom(count = TO_START): boolean {
  const taken = takeDescriptors(count);
  releaseDescriptors(taken);
  return taken.length === count;
}

export function requireHeadroom(count = TO_START): void {
  if (!hasHeadroom(count)) throw new Failure("busy", `Nothing was done: ${OUT_OF_DESCRIPTORS}.`);
}

/** Node never tries a module again that failed to load, so they are loaded one by one, and not while descriptors are short. */
export function loadModule<T>(load: () => Promise<T>): Promise<T> {
  const source = String(load);
  if (loaded.has(source)) return load();
  return loading.run("", async () => {
    if (!loaded.has(source)) requireHeadroom(TO_LOAD);
    const module = await load();
    loaded.add(source);
    return module;
  });
}
