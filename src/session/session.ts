import type { Cancellation } from "../cancellation.js";
import { Roster } from "../roster.js";
import type { SessionRecord } from "./record.js";

export type SessionKind = "pinned" | "named" | "connection" | "stateless";

/** It may be applied more than once, and to a record that another process has changed meanwhile. */
export type Amendment = (record: SessionRecord) => SessionRecord;

let lastKey = 0;

/** A session while this process is serving it. */
export class Session {
  /** Unique in this process, even against an earlier life of the same stored session. */
  readonly key = (++lastKey).toString(16);
  readonly calls = new Roster<Cancellation>();
  usedAt = Date.now();
  freed = false;
  /** The record as the store last gave it. */
  saved: SessionRecord | undefined;
  /** Amendments that calls already see, and the store has not confirmed yet. */
  pending: readonly Amendment[] = [];
  /** Settles when those have been written, or have failed. */
  writing: Promise<unknown> | undefined;
  /** What its latest call here was reported to be in, by any source: `null` for no good directory. */
  lastReport: string | null | undefined;
  /** For requests that come on no connection. */
  resolutions: Map<string, string> | undefined;

  constructor(
    readonly kind: SessionKind,
    /** Where the registry, and for a stored session the store, finds it. */
    readonly address: string,
    readonly isStored: boolean,
    public state: SessionRecord,
  ) {}

  get id(): string {
    return this.state.id;
  }

  adopt(record: SessionRecord): void {
    const { host, reported } = this.state;
    this.saved = record;
    this.state = this.pending.length === 0 ? record : this.pending.reduce((state, amend) => amend(state), record);
    if (this.state.host?.root !== host?.root || this.state.reported !== reported) this.lastReport = undefined;
  }
}
