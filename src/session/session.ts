import type { Cancellation } from "../async/cancellation.js";
import { SlotList } from "../async/slot-list.js";
import { awakeNow } from "../async/time.js";
import { tempDirFor } from "../platform/temp.js";
import type { CallContext, Location } from "../policy/context.js";
import { clientNameOf } from "../protocol/agent-habits.js";
import type { SessionRecord } from "./record.js";
import { NO_SETTINGS, secretsOf, settingsOf } from "./settings.js";

export type SessionKind = "pinned" | "named" | "connection" | "stateless";

/** It may be applied more than once, and to a record that another process has changed meanwhile. */
export type Amendment = (record: SessionRecord) => SessionRecord;

/** One of a session's subscriptions to a resource. */
export interface Subscription {
  /** A request of the session has come, in this context. `place` is equal for as long as its directory is the same one. */
  follow(context: CallContext, place: string): void;
  /** The session has been moved, and its next request will show where to. */
  interrupt(): void;
}

export const NO_ANCESTORS: readonly SessionRecord[] = [];
const MAX_CLIENT_INFO_LENGTH = 1000;
const MAX_AGENT_LENGTH = 100;
let lastKey = 0;

/** A session while this process is serving it. */
export class Session {
  /** Unique in this process, even against an earlier life of the same stored session. */
  readonly key = (++lastKey).toString(16);
  readonly calls = new SlotList<Cancellation>();
  usedAt = Date.now();
  /** The same moment, by the clock that stands still while the machine sleeps. */
  #idleSince = awakeNow();
  freed = false;
  /** The record as the store last gave it. */
  saved: SessionRecord | undefined;
  /** The records of the sessions above it, from the top down, as the store last gave them. */
  ancestors = NO_ANCESTORS;
  /** What the host has set for it and for those. */
  settings = NO_SETTINGS;
  /** What no audit line may show, with replaced values too, since a call or a process may have begun with them. */
  secrets: readonly string[] | undefined;
  /** Amendments that calls already see, and the store has not confirmed yet. */
  pending: readonly Amendment[] = [];
  /** Settles when those have been written, or have failed. */
  writing: Promise<unknown> | undefined;
  /** What its latest call here was reported to be in, by any source: `null` for no good directory. */
  lastReport: string | null | undefined;
  /** For a connection's own session: other requests on that connection have named a session. */
  hasNamedSibling = false;
  hasCalledTool = false;
  #agent: string | undefined;
  #clientInfo: string | undefined;
  #resolutions: Map<string, string> | undefined;
  #tempDir: string | undefined;
  /** The sessions of other checkouts in which its agent's subagents work. They end when it does. */
  checkouts: Set<Session> | undefined;
  /** For such a session that no connection keeps: nothing but its address outlasts it, as with a stateless one. */
  isLoose = false;
  subscriptions: Set<Subscription> | undefined;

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

  /** Goose names its session only once it calls tools. The one in which it listed them is no second agent. */
  get isPrelude(): boolean {
    return this.hasNamedSibling && !this.hasCalledTool;
  }

  /** The name of the agent that used it last. */
  get agent(): string | undefined {
    return this.#agent ?? this.state.agent;
  }

  /** `clientInfo` is source text. It is parsed only when it changes. */
  noteAgent(clientInfo: string | undefined): void {
    if (clientInfo === undefined || clientInfo === this.#clientInfo) return;
    // A copy, since a slice would keep its whole message alive.
    this.#clientInfo = Buffer.from(clientInfo.slice(0, MAX_CLIENT_INFO_LENGTH)).toString();
    this.#agent = clientNameOf(clientInfo).slice(0, MAX_AGENT_LENGTH) || undefined;
  }

  /** For requests that come on no connection: the real path that each of its directories had at first. */
  get resolutions(): Map<string, string> {
    return (this.#resolutions ??= new Map<string, string>());
  }

  get tempDir(): string {
    return (this.#tempDir ??= tempDirFor(this.key));
  }

  /** Notes the directory that its latest call was reported to be in, and says whether that was another before. */
  noteReport({ report, reportIsGood }: Location): boolean {
    const [before, now] = [this.lastReport, reportIsGood ? report : null];
    // Even an equal text is a new one, which the session would carry into the old generation.
    if (now === before) return false;
    this.lastReport = now;
    return before !== undefined;
  }

  interruptSubscriptions(): void {
    for (const subscription of this.subscriptions ?? []) subscription.interrupt();
  }

  hasBeenIdleFor(seconds: number): boolean {
    return awakeNow() - this.#idleSince > seconds * 1000;
  }

  touch(): void {
    this.usedAt = Date.now();
    this.#idleSince = awakeNow();
  }

  /** A call in that checkout also counts as a use of this session. */
  addCheckout(checkout: Session): void {
    this.touch();
    for (const earlier of (this.checkouts ??= new Set())) if (earlier.freed) this.checkouts.delete(earlier);
    this.checkouts.add(checkout);
  }

  adopt(record: SessionRecord, ancestors = this.ancestors): void {
    const { host, reported } = this.state;
    this.saved = record;
    this.ancestors = ancestors;
    if (record.host) this.settings = settingsOf([...ancestors, record]);
    if (this.settings !== NO_SETTINGS) this.secrets = secretsOf(this.settings, this.secrets);
    this.state = this.pending.length === 0 ? record : this.pending.reduce((state, amend) => amend(state), record);
    if (this.state.host?.root !== host?.root || this.state.reported !== reported) this.lastReport = undefined;
  }
}
