import { Cancellation } from "../async/cancellation.js";
import { SlotList } from "../async/slot-list.js";
import type { Services } from "../pipeline/services.js";
import type { Origin } from "../session/origin.js";

export function cancellationFor({ ownership }: Services, { onHeld }: Origin, id = ""): Cancellation {
  return new Cancellation({ poll: ownership?.checkClock, onHeld: onHeld && ((isHeld) => onHeld(id, isHeld)) });
}

/** A connection's requests that have not ended. An id need not be unique among them. */
export class InFlight {
  private readonly requests = new SlotList<{ readonly id: string; readonly cancellation: Cancellation }>();
  /** This index is built at an agent's first cancellation and dropped once nothing is in flight, so that plain calls do not pay for it. */
  private byId: Map<string, Set<Cancellation>> | undefined;

  get size(): number {
    return this.requests.size;
  }

  /** Gives a function that takes the request out again, once. */
  add(id: string, cancellation: Cancellation): () => void {
    const slot = this.requests.add({ id, cancellation });
    if (this.byId) index(this.byId, id, cancellation);
    return () => {
      this.requests.remove(slot);
      if (this.requests.size === 0) this.byId = undefined;
      const sameId = this.byId?.get(id);
      if (sameId?.delete(cancellation) && sameId.size === 0) this.byId?.delete(id);
    };
  }

  cancel(id: string, reason: Error): void {
    if (this.size === 0) return;
    if (!this.byId) {
      this.byId = new Map();
      for (const each of this.requests) index(this.byId, each.id, each.cancellation);
    }
    const named = this.byId.get(id) ?? [];
    this.byId.delete(id);
    for (const cancellation of named) cancellation.cancel(reason);
  }

  cancelAll(reason: Error): void {
    for (const { cancellation } of this.requests) cancellation.cancel(reason);
  }
}

function index(byId: Map<string, Set<Cancellation>>, id: string, cancellation: Cancellation): void {
  byId.set(id, (byId.get(id) ?? new Set<Cancellation>()).add(cancellation));
}
