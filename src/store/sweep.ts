import { pacer } from "../async/time.js";
import { type Format, type Store, unlessNewer, type Versioned } from "./store.js";

/** Deletes the documents that are of no more use, a few at a time, and gives the number that remain. */
export async function sweep<T extends Versioned>(
  store: Store,
  format: Format<T>,
  isDead: (document: T) => boolean,
  signal: AbortSignal,
): Promise<number> {
  let remaining = 0;
  const pace = pacer();
  for (const key of await store.keys(format)) {
    await pace();
    signal.throwIfAborted();
    try {
      let document = await store.get(format, key);
      if (document && isDead(document))
        document = await store.update(format, key, (current) => (current && isDead(current) ? undefined : current));
      if (document) remaining++;
    } catch (error) {
      unlessNewer(error);
    }
  }
  return remaining;
}
