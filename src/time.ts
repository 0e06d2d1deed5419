const SLICE_MS = 5;

/** Node fires a timer at once if its delay does not fit in 31 bits. */
export function delayOf(seconds: number): number {
  return Math.min(Math.ceil(seconds * 1000), 2 ** 31 - 1);
}

/** What `work` gives, or `undefined` if that takes longer than `ms`. The work itself goes on. */
export function within<T>(ms: number, work: Promise<T>): Promise<T | undefined> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(resolve, Math.max(0, ms), undefined);
    void work.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}

/** Wraps `work` so that it never overlaps itself or runs twice within `pauseMs`, and no request for it is lost. */
export function coalesced(pauseMs: number, work: () => Promise<void> | void): () => void {
  let busy = false;
  let wanted = false;
  const request = (): void => {
    wanted = busy;
    if (busy) return;
    busy = true;
    const rest = (): void => {
      setTimeout(() => {
        busy = false;
        if (wanted) request();
      }, pauseMs).unref();
    };
    void Promise.resolve().then(work).then(rest, rest);
  };
  return request;
}

/** Waits out one whole turn of the event loop, by which time whatever was waiting in a pipe has been read. */
export function wholeTurn(): Promise<void> {
  return new Promise((resolve) => setImmediate(() => setImmediate(resolve)));
}

/** Gives a function to await in a long loop. It lets other sessions run, and ends the loop once `signal` is aborted. */
export function pacer(signal?: AbortSignal): () => Promise<void> {
  let sliceStart = performance.now();
  return async () => {
    if (performance.now() - sliceStart < SLICE_MS) return;
    await new Promise((resolve) => setImmediate(resolve));
    signal?.throwIfAborted();
    sliceStart = performance.now();
  };
}
