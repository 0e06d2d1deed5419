import { StatusFailure } from "../errors.js";
import type { Store } from "../store/store.js";
import { sweep } from "../store/sweep.js";
import { hasExpired, SESSIONS } from "./record.js";

/** Keeps the number of sessions within `limits.sessions`. Other processes' sessions are counted as of the last count. */
export class Census {
  /** Sessions that exist only in this process's memory. */
  unstored = 0;
  private stored: number | undefined;
  private counting: Promise<void> | undefined;
  private recountAt = 0;

  constructor(
    private readonly store: Store,
    private readonly closing: AbortSignal,
  ) {}

  /** Brings the count up to date as far as a decision needs. `admit` follows, with nothing awaited in between. */
  async prepare(limit: number): Promise<void> {
    const { store } = this;
    if (this.stored === undefined || store.count) {
      this.counting ??= (store.count?.(SESSIONS) ?? store.keys(SESSIONS).then(({ length }) => length))
        .then((count) => {
          this.stored = count;
        })
        .finally(() => (this.counting = undefined));
      await this.counting;
    }
    if (this.isFull(limit) && Date.now() >= this.recountAt) await this.recount();
  }

  admit(limit: number): void {
    if (!this.isFull(limit)) return;
    throw new StatusFailure(
      429,
      "busy",
      `The gateway already has ${limit} sessions (limits.sessions). End some, or raise the limit.`,
    );
  }

  addStored(count: number): void {
    if (this.stored !== undefined) this.stored = Math.max(0, this.stored + count);
  }

  /** Deletes expired sessions on the way. A full gateway spends at most a tenth of its time on this. */
  async recount(): Promise<void> {
    const began = Date.now();
    this.recountAt = Number.POSITIVE_INFINITY;
    try {
      const before = this.stored ?? 0;
      const found = await sweep(this.store, SESSIONS, hasExpired, this.closing);
      this.stored = found + Math.max(0, (this.stored ?? 0) - before);
    } finally {
      this.recountAt = Date.now() + 10 * (Date.now() - began);
    }
  }

  private isFull(limit: number): boolean {
    return (this.stored ?? 0) + this.unstored >= limit;
  }
}
