import { setImmediate as nextTurn } from "node:timers/promises";
import { type Format, type Store, unlessNewer, type Versioned } from "./store.js";

/** How many documents are read before the event loop gets a turn. */
export const BETWEEN_TURNS = 64;

/** Deletes the documents that are of no more use, a few at a time, and gives the number that remain. */
export async function sweep<T extends Versioned>(
  store: Store,
  format: Format<T>,
  isDead: (document: T) => boolean,
  signal: AbortSignal,
): Promise<number> {
  let remaining = 0;
  for (const [index, key] of (await store.keys(format)).entries()) {
    if (index % BETWEEN_TURNS === 0) await nextTurn(undefined, { signal });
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
