/**
 * Ends one piece of work early. Every call has one, and on Node 20 an `AbortController` costs more than the rest of
 * the relay, so a real signal is made only for those who ask.
 */
export class Cancellation {
  reason: Error | undefined;
  /** Runs before each look at the cancellation, for a cause that a timer might tell of too late. */
  poll: (() => void) | undefined;
  private listeners: ((reason: Error) => void)[] | undefined;
  private controller: AbortController | undefined;

  get signal(): AbortSignal {
    this.poll?.();
    this.controller ??= new AbortController();
    if (this.reason) this.controller.abort(this.reason);
    return this.controller.signal;
  }

  cancel(reason: Error): void {
    if (this.reason) return;
    this.reason = reason;
    this.controller?.abort(reason);
    for (const listener of this.listeners?.splice(0) ?? []) listener(reason);
  }

  check(): void {
    this.poll?.();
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
