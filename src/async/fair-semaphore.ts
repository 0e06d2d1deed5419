import type { Cancellation } from "./cancellation.js";

/** Lets a number of calls run at once. Past that, sessions take turns, however many calls each has waiting. */
export class FairSemaphore {
  private running = 0;
  /** A Map keeps its order, so putting a session back sends it to the end of the line. */
  private readonly waiting = new Map<string, Set<() => void>>();

  constructor(private readonly concurrency: number) {}

  /** Gives nothing if the turn has come at once. Each turn that comes must be ended with `leave`. */
  enter(session: string, cancellation: Cancellation): Promise<void> | undefined {
    cancellation.check();
    if (this.running < this.concurrency) {
      this.running++;
      return undefined;
    }
    return new Promise((resolve, reject) => {
      const queue = this.waiting.get(session) ?? new Set();
      const admit = (): void => {
        stopListening();
        resolve();
      };
      const stopListening = cancellation.onCancel((reason) => {
        queue.delete(admit);
        if (queue.size === 0) this.waiting.delete(session);
        reject(reason);
      });
      this.waiting.set(session, queue.add(admit));
    });
  }

  leave(): void {
    if (this.waiting.size === 0) {
      this.running--;
      return;
    }
    const [session, queue] = this.waiting.entries().next().value as [string, Set<() => void>];
    const admit = queue.values().next().value as () => void;
    queue.delete(admit);
    this.waiting.delete(session);
    if (queue.size > 0) this.waiting.set(session, queue);
    admit();
  }
}
