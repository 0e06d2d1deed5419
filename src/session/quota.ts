import { pacer } from "../async/time.js";
import { StatusFailure } from "../errors.js";
import { type Store, unlessNewer } from "../store/store.js";
import { hasExpired, type SessionRecord, SESSIONS } from "./record.js";

/** A new session waits for this many to be read, about half a second. Keys are hashes, so they are a fair sample. */
const SAMPLE_SIZE = 5000;
const MAX_CANDIDATES = 10_000;
/** A limit that has been lowered a long way is reached over several attempts. */
const MAX_DROPS_AT_ONCE = 256;

/** What the quota needs of the registry. */
interface Sessions {
  readonly store: Store;
  readonly live: ReadonlyMap<string, unknown>;
  delete(address: string, isMeant: (stored: SessionRecord) => boolean): Promise<boolean>;
}

interface Candidate {
  readonly address: string;
  readonly usedAt: number;
}

/** Keeps the number of sessions within `limits.sessions`. Other processes' sessions are counted as of the last count. */
export class SessionQuota {
  /** Sessions that exist only in this process's memory. */
  unstored = 0;
  private stored: number | undefined;
  private counting: Promise<void> | undefined;
  /** Sessions that may be dropped to make room, the longest unused last. */
  private candidates: Candidate[] = [];
  private sampling: Promise<void> | undefined;
  private sampleAt = 0;
  private sweeping: Promise<unknown> | undefined;
  private sweepAt = 0;

  constructor(
    private readonly sessions: Sessions,
    private readonly closing: AbortSignal,
  ) {}

  /** Makes room for one more session if it can, and at that very moment runs `take`, which should call `admit`. */
  async withRoom<T>(limit: number, take: () => T): Promise<T> {
    const { store } = this.sessions;
    if (this.stored === undefined || store.count) {
      this.counting ??= (store.count?.(SESSIONS) ?? store.keys(SESSIONS).then(({ length }) => length))
        .then((count) => void (this.stored = count))
        .finally(() => (this.counting = undefined));
      await this.counting;
    }
    for (let drops = 0; drops < MAX_DROPS_AT_ONCE && this.isFull(limit); drops++) {
      if (this.candidates.length === 0) await this.sample();
      const oldest = this.isFull(limit) ? this.candidates.pop() : undefined;
      if (!oldest) break;
      const isUnchanged = (stored: SessionRecord): boolean =>
        stored.usedAt === oldest.usedAt && this.mayDrop(oldest.address, stored);
      // Deleting a session that the store does not have would end a live one that has yet to be stored.
      if (!this.sessions.live.has(oldest.address))
        await this.sessions.delete(oldest.address, isUnchanged).catch(unlessNewer);
    }
    return take();
  }

  /** Counts a new session, which is not stored yet, or throws. */
  admit(limit: number): void {
    const text = `The gateway already has ${limit} sessions (limits.sessions). End some, or raise the limit.`;
    if (this.isFull(limit)) throw new StatusFailure(429, "busy", text);
    this.unstored++;
  }

  addStored(count: number): void {
    if (this.stored !== undefined) this.stored = Math.max(0, this.stored + count);
  }

  /** Reads every session: it deletes the expired ones, counts the rest, and finds the longest unused. */
  sweep(): Promise<unknown> {
    const began = Date.now();
    this.sweeping ??= this.look(Infinity).finally(() => {
      this.sweeping = undefined;
      this.sweepAt = pauseEnd(began);
    });
    return this.sweeping;
  }

  /** Finds candidates quickly. In a large store, a sweep then finds better ones for those who come later. */
  private async sample(): Promise<void> {
    const began = Date.now();
    if (!this.sampling && began < this.sampleAt) return;
    this.sampling ??= this.look(SAMPLE_SIZE)
      .then((hasSeenAll) => {
        if (this.candidates.length === 0) this.sampleAt = pauseEnd(began);
        if (!hasSeenAll && Date.now() >= this.sweepAt) this.sweep().catch(() => {});
      })
      .finally(() => (this.sampling = undefined));
    await this.sampling;
  }

  /** Reads up to `count` sessions, and says whether that was all. */
  private async look(count: number): Promise<boolean> {
    const { store } = this.sessions;
    const before = this.stored ?? 0;
    const keys = await store.keys(SESSIONS);
    // One that was stored while the keys were read may be counted twice, which errs on the side of the limit.
    this.stored = keys.length + Math.max(0, (this.stored ?? 0) - before);
    const start = Math.floor(Math.random() * Math.max(0, keys.length - count));
    const found: Candidate[] = [];
    const pace = pacer();
    for (const address of keys.slice(start, start + count)) {
      await pace();
      this.closing.throwIfAborted();
      const record = await store.get(SESSIONS, address).catch(unlessNewer);
      if (record && hasExpired(record)) await this.sessions.delete(address, hasExpired);
      else if (record && this.mayDrop(address, record)) found.push({ address, usedAt: record.usedAt });
    }
    // Only the oldest tenth of a sample is old enough to stand for the oldest of all.
    const kept = keys.length <= count ? MAX_CANDIDATES : Math.ceil(found.length / 10);
    this.candidates = found.sort((a, b) => b.usedAt - a.usedAt).slice(-kept);
    return keys.length <= count;
  }

  /** A finished chat holds nothing but its reported directory, which its next call would report again. */
  private mayDrop(address: string, record: SessionRecord): boolean {
    const { host, move, blockedCommands = [], allowedDirectories, terminals = [] } = record;
    const holdsMore = host ?? move ?? allowedDirectories ?? blockedCommands[0] ?? terminals[0];
    return holdsMore === undefined && !this.sessions.live.has(address);
  }

  private isFull(limit: number): boolean {
    return (this.stored ?? 0) + this.unstored >= limit;
  }
}

/** A full gateway spends at most a tenth of its time looking for room. */
function pauseEnd(began: number): number {
  return Date.now() + 10 * (Date.now() - began);
}
