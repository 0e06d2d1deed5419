import { foldName } from "../../platform/names.js";

/** The last in line for each key. A key is here only while a call is. */
const lines = new Map<string, Promise<unknown>>();

/** Runs `work` once all earlier work in this process on any of the keys, which are mostly real paths, has ended. */
export async function inTurn<T>(keys: readonly string[], signal: AbortSignal, work: () => Promise<T>): Promise<T> {
  const folded = keys.map(foldName);
  const turn = Promise.allSettled(folded.flatMap((key) => lines.get(key) ?? [])).then(() => {
    signal.throwIfAborted();
    return work();
  });
  for (const key of folded) lines.set(key, turn);
  try {
    return await turn;
  } finally {
    for (const key of folded) if (lines.get(key) === turn) lines.delete(key);
  }
}
