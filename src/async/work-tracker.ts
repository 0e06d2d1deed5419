import { within } from "./time.js";

/** Counts work in flight, so that a shutdown can stop new work and wait for the rest. */
export class WorkTracker {
  #count = 0;
  #isDraining = false;
  readonly #onIdle = new Set<() => void>();

  get count(): number {
    return this.#count;
  }

  /** Once this is true, no new work should begin. */
  get isDraining(): boolean {
    return this.#isDraining;
  }

  /** Each `begin` is followed by an `end`. */
  begin(): void {
    this.#count++;
  }

  end(): void {
    if (--this.#count > 0 || this.#onIdle.size === 0) return;
    for (const resolve of this.#onIdle) resolve();
    this.#onIdle.clear();
  }

  /** Waits for the work in flight, but no longer than `ms`. */
  async drain(ms: number): Promise<void> {
    this.#isDraining = true;
    if (this.#count > 0) await within(ms, new Promise<void>((resolve) => this.#onIdle.add(resolve)));
  }
}
