// Counts sessions' calls against `policy.limits.callsPerMinute`.
import { LruMap } from "toad-cache";

export const BUDGET_WINDOW_MS = 60_000;
const MAX_BUDGETS = 100_000;

export interface Budget {
  /** The address of the session whose budget it is. */
  readonly key: string;
  readonly perMinute: number;
}

export interface CallBudgets {
  /** Counts one call against all of these or none. It gives 0, or else the milliseconds until there is room. */
  take(budgets: readonly Budget[]): number | Promise<number>;
}

/** A call counts for exactly one minute, so that no minute ever holds more than the limit. */
export class LocalCallBudgets implements CallBudgets {
  readonly #times = new LruMap<number[]>(MAX_BUDGETS);

  take(budgets: readonly Budget[]): number {
    const now = performance.now();
    const counted = budgets.map(({ key, perMinute }) => {
      const times = this.#times.get(key) ?? [];
      while ((times[0] ?? now) <= now - BUDGET_WINDOW_MS) times.shift();
      this.#times.set(key, times);
      const blocking = times.at(-perMinute);
      return { times, waitMs: blocking === undefined ? 0 : blocking + BUDGET_WINDOW_MS - now };
    });
    const waitMs = Math.max(...counted.map((each) => each.waitMs));
    if (waitMs === 0) for (const { times } of counted) times.push(now);
    return waitMs;
  }
}
