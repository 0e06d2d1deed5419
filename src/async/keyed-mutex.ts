import PQueue from "p-queue";

/** Runs work one piece at a time for each key, in the order of arrival. A key takes memory only while it is in use. */
export class KeyedMutex {
  readonly #queues = new Map<string, PQueue>();

  /** Runs `work` once all earlier work on `key` has ended, whether or not that succeeded. It is not reentrant. */
  run<T>(key: string, work: () => Promise<T> | T): Promise<T> {
    let queue = this.#queues.get(key);
    if (!queue) {
      queue = new PQueue({ concurrency: 1 }).once("idle", () => this.#queues.delete(key));
      this.#queues.set(key, queue);
    }
    return queue.add(async () => work());
  }

  /** How many pieces of work on `key` are running or waiting. */
  count(key: string): number {
    const queue = this.#queues.get(key);
    return queue ? queue.size + queue.pending : 0;
  }
}
