const SLICE_MS = 5;
const HEARTBEAT_MS = 1000;
/** The clock is read at every heartbeat, so a longer gap between readings means that this process was not running. */
const MAX_AWAKE_GAP_MS = 3 * HEARTBEAT_MS;

let lastReading = 0;
let sleptMs = 0;

/** Node fires a timer at once if its delay does not fit in 31 bits. */
export function delayOf(seconds: number): number {
  return Math.min(Math.ceil(seconds * 1000), 2 ** 31 - 1);
}

/**
 * A clock for idle time, in milliseconds. It stands still while the machine sleeps or this process is stopped, which the
 * system's clocks do not on every platform. Only the difference between two readings means anything.
 */
export function awakeNow(): number {
  const now = performance.now();
  if (now - lastReading > MAX_AWAKE_GAP_MS) sleptMs += now - lastReading;
  lastReading = now;
  return now - sleptMs;
}

/** `awakeNow` takes a long gap between its readings for sleep, so this reads it regularly until `signal` is aborted. */
export function runAwakeClock(signal: AbortSignal): void {
  const heartbeat = setInterval(awakeNow, HEARTBEAT_MS).unref();
  signal.addEventListener("abort", () => clearInterval(heartbeat));
}

/** Calls `onIdle` once `ms` of waking time have passed since it was made or last refreshed. It keeps no process alive. */
export class IdleTimer {
  private since = awakeNow();
  private timer: NodeJS.Timeout | undefined;
  private isStopped = false;

  constructor(
    private readonly ms: number,
    private readonly onIdle: () => void,
  ) {
    this.refresh();
  }

  /** Starts the wait afresh, also after `onIdle` has been called. */
  refresh(): void {
    this.since = awakeNow();
    if (!this.timer && !this.isStopped) this.wait(this.ms);
  }

  stop(): void {
    this.isStopped = true;
    clearTimeout(this.timer);
  }

  private wait(ms: number): void {
    this.timer = setTimeout(() => this.check(), delayOf(ms / 1000)).unref();
  }

  private check(): void {
    this.timer = undefined;
    const left = this.since + this.ms - awakeNow();
    if (left > 0) this.wait(left);
    else this.onIdle();
  }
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
