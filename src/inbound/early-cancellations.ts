import { FifoMap } from "toad-cache";
import { digestOf } from "../digest.js";

const MAX_REMEMBERED = 1024;

/** A large message that is still being read. */
export interface Unread {
  /** Whether the agent has cancelled this id since the message began. */
  wasCancelled(id: string): boolean;
  /** It may be called more than once. */
  end(): void;
}

/** Over HTTP a cancellation is small and never waits, so it can overtake a request that waits for room or is slow to come. */
export class EarlyCancellations {
  private readonly unread = new Set<Unread>();
  /** For each id, the number of its latest cancellation. An id may be long, so its digest is kept. */
  private readonly numbers = new FifoMap<number>(MAX_REMEMBERED);
  private count = 0;

  begin(): Unread {
    const since = this.count;
    const message: Unread = {
      wasCancelled: (id) => this.count > since && (this.numbers.get(digestOf(id)) ?? 0) > since,
      end: () => {
        if (this.unread.delete(message) && this.unread.size === 0) this.numbers.clear();
      },
    };
    this.unread.add(message);
    return message;
  }

  note(id: string): void {
    if (this.unread.size > 0) this.numbers.set(digestOf(id), ++this.count);
  }
}
