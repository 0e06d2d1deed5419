interface Hooks {
  /** Runs before each check, and may cancel the work for a cause that a timer would report too late. */
  readonly poll?: (() => void) | undefined;
  /** Tells another process, which answers for the work if this one dies. The work goes on once the promise has resolved. */
  readonly onHeld?: ((isHeld: boolean) => Promise<void>) | undefined;
}

/** Ends one piece of work early. An `AbortController` costs more than the rest of a call, so one is made only on request. */
export class Cancellation {
  #reason: Error | undefined;
  #isHeld = false;
  private listeners: ((reason: Error) => void)[] | undefined;
  private controller: AbortController | undefined;

  constructor(private readonly hooks?: Hooks) {}

  get reason(): Error | undefined {
    return this.#reason;
  }

  /** True while the work waits with nothing done yet, so that ending it now is sure to leave no effect. */
  get isHeld(): boolean {
    return this.#isHeld;
  }

  get signal(): AbortSignal {
    this.hooks?.poll?.();
    this.controller ??= new AbortController();
    if (this.reason) this.controller.abort(this.reason);
    return this.controller.signal;
  }

  cancel(reason: Error): void {
    if (this.reason) return;
    this.#reason = reason;
    this.controller?.abort(reason);
    for (const listener of this.listeners?.splice(0) ?? []) listener(reason);
  }

  check(): void {
    this.hooks?.poll?.();
    if (this.reason) throw this.reason;
  }

  /** Returns a function that stops listening. The listener is not called for a cancellation that has already happened. */
  onCancel(listener: (reason: Error) => void): () => void {
    (this.listeners ??= []).push(listener);
    return () => {
      const index = this.listeners?.indexOf(listener) ?? -1;
      if (index >= 0) this.listeners?.splice(index, 1);
    };
  }

  /** Runs `work`, and is cancelled if `signal` is aborted meanwhile. It then throws the signal's reason. */
  async following<T>(signal: AbortSignal | undefined, work: () => Promise<T>): Promise<T> {
    const cancel = (): void => this.cancel(new Withdrawn("The caller cancelled it."));
    signal?.throwIfAborted();
    signal?.addEventListener("abort", cancel);
    return work().finally(() => {
      signal?.removeEventListener("abort", cancel);
      signal?.throwIfAborted();
    });
  }

  /** Marks the work as held until `waiting`, such as a person's approval or a turn in a queue, has settled. Check afterwards. */
  async hold<T>(waiting: Promise<T>): Promise<T> {
    this.#isHeld = true;
    const told = this.hooks?.onHeld?.(true).catch(() => {});
    try {
      return await waiting;
    } finally {
      await told;
      await this.hooks?.onHeld?.(false).catch((error: unknown) => this.cancel(error as Error));
      this.#isHeld = false;
    }
  }

  /** Stops waiting for `work` when cancelled. The work itself goes on. */
  race<T>(work: Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      if (this.reason) reject(this.reason);
      void work.then(resolve, reject).finally(this.onCancel(reject));
    });
  }
}

/** The reason when whoever asked no longer wants an answer. */
export class Withdrawn extends Error {}
