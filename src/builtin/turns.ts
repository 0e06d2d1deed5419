import type { KeyedMutex } from "../async/keyed-mutex.js";
import type { ToolCall } from "./server.js";

export type Waiter = Pick<ToolCall, "signal" | "hold">;

/** Runs `work` once it has the mutex for all of `keys`. A call that ends while it waits never runs, and is told so. */
export function inTurn<T>(
  mutex: KeyedMutex,
  keys: readonly string[],
  call: Waiter,
  work: () => Promise<T>,
): Promise<T> {
  // One order for all calls, so that no two wait for each other.
  const [key, ...others] = [...new Set(keys)].sort();
  if (key === undefined) return work();
  let endWait = (): void => {};
  const held = mutex.count(key) > 0 ? call.hold?.(new Promise<void>((resolve) => (endWait = resolve))) : undefined;
  held?.catch(() => {});
  return mutex.run(key, async () => {
    endWait();
    await held;
    call.signal.throwIfAborted();
    return inTurn(mutex, others, call, work);
  });
}
