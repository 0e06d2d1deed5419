/** How often the longest waiter is let in regardless, since those ahead of it may be slow, or be waiting for it. */
const STALL_MS = 2000;
/** That stops at this many times the limit. */
const MAX_OVERDRAFT = 8;

export interface Claim {
  /** Absent if there was room at once. It also resolves if the claim is released while it waits. */
  readonly admitted: Promise<void> | undefined;
  /** Stops waiting, unless the budget is overdrawn as far as it goes. */
  insist(): void;
  /** Corrects a size that was a guess. */
  resize(bytes: number): void;
  /** It may be called more than once. */
  release(): void;
}

interface Entry {
  bytes: number;
  readonly party: string | undefined;
}

/** Makes large things wait until there is room for them in memory. One party can fill only half of it. */
export class ByteBudget {
  private readonly held = new Set<Entry>();
  private readonly waiting = new Map<Entry, () => void>();
  private timer: NodeJS.Timeout | undefined;

  constructor(readonly limit: () => number) {}

  claim(bytes: number, party?: string): Claim {
    const entry = { bytes, party };
    if (this.fits(entry)) this.held.add(entry);
    else this.timer ??= setInterval(() => this.overdraw(this.waiting.keys().next().value), STALL_MS).unref();
    return {
      admitted: this.held.has(entry) ? undefined : new Promise((resolve) => this.waiting.set(entry, resolve)),
      insist: () => this.overdraw(entry),
      resize: (actual) => {
        entry.bytes = actual;
        this.admitWhatFits();
      },
      release: () => {
        this.admit(entry);
        if (this.held.delete(entry)) this.admitWhatFits();
      },
    };
  }

  /** Each holder counts for no more than the newcomer's size, so that a few huge things do not keep every modest one out. */
  private fits({ bytes, party }: Entry): boolean {
    const limit = this.limit();
    const size = Math.min(bytes, 0.75 * limit);
    let [all, own] = [0, 0];
    for (const each of this.held) {
      all += Math.min(each.bytes, size);
      if (party !== undefined && each.party === party) own += Math.min(each.bytes, size);
    }
    return all + size <= limit && (own === 0 || own + size <= limit / 2);
  }

  private admitWhatFits(): void {
    const refused = new Map<string | undefined, number>();
    for (const entry of this.waiting.keys()) {
      if (entry.bytes >= (refused.get(entry.party) ?? Infinity)) continue;
      if (this.fits(entry)) this.admit(entry);
      else refused.set(entry.party, entry.bytes);
    }
  }

  private overdraw(entry: Entry | undefined): void {
    const total = [...this.held].reduce((sum, { bytes }) => sum + bytes, 0);
    if (entry && total < MAX_OVERDRAFT * this.limit()) this.admit(entry);
  }

  private admit(entry: Entry): void {
    const resolve = this.waiting.get(entry);
    if (!resolve) return;
    this.waiting.delete(entry);
    this.held.add(entry);
    resolve();
    if (this.waiting.size > 0) return;
    clearInterval(this.timer);
    this.timer = undefined;
  }
}
