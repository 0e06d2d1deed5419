import { randomUUID } from "node:crypto";
import { within } from "../async/time.js";
import type { SessionRecord } from "./record.js";
import type { Session } from "./session.js";

/** What is known of an agent from how it connected: its token, and its flags or the query of its URL. */
export interface Origin {
  readonly pinned?: Credential | undefined;
  readonly session?: string | undefined;
  readonly profile?: string | undefined;
  readonly dir?: string | undefined;
  /** For `stdio`, `connect` and `wrap`: how the agent launched us. `cwd` is absent if it has been deleted. */
  readonly launch?:
    | { readonly cwd: string | undefined; readonly env: Readonly<NodeJS.ProcessEnv>; readonly pid?: number }
    | undefined;
  /** Reports when a call is held and when it goes on, to the process that answers for the call if this one dies. */
  readonly onHeld?: ((requestId: string, isHeld: boolean) => Promise<void>) | undefined;
  /** A built-in server alone takes its directory from each call, and keeps none. */
  readonly ephemeral?: boolean | undefined;
}

/** A pinned session's token, or the host's word for which session it means. */
export type Proof = string | { readonly address: string; readonly createdAt: number };

export interface Credential {
  readonly proof: Proof;
  readonly session: Session;
  readonly checkedAt: number;
}

export const NO_ROOTS: readonly string[] = [];
const MAX_SERVED_SESSIONS = 1024;
const MAX_CHECKOUTS = 64;

/** What a connection needs in order to carry on in another process. */
export interface SavedConnection {
  readonly record?: SessionRecord | undefined;
  readonly resolutions: readonly (readonly [string, string])[];
  readonly checkouts?: readonly (readonly [string, SessionRecord])[] | undefined;
}

/** What sessions need of a connection: a stdio pipe, or a legacy `Mcp-Session-Id`. */
export class ConnectionState {
  /** Keys of the sessions that have called on it, the latest last. */
  readonly served = new Set<string>();
  /** The real path that each of its directories had at first, so that one swapped later is noticed. */
  readonly resolutions = new Map<string, string>();
  #session: Session | undefined;
  #latest: string | undefined;
  /** This is a promise while the client is being asked. */
  #roots: readonly string[] | Promise<unknown> | undefined;
  #closed = false;
  /** What its own session was in an earlier process. */
  private inherited: SessionRecord | undefined;
  /** Its callers' sessions in other checkouts, the latest last. They are not stored, so their states are kept here. */
  private checkouts: Map<string, Pick<Session, "state">> | undefined;
  private onClose: Set<() => void> | undefined;

  constructor(
    /** Over HTTP, this is the `Mcp-Session-Id`. Servers never see it: the session has an id of its own. */
    readonly id: string = randomUUID(),
    /** Called with each key that joins or leaves `served`. */
    private readonly onServed?: (key: string) => void,
  ) {}

  /** The connection's own session, once a call has needed it. */
  get session(): Session | undefined {
    return this.#session;
  }

  get latest(): string | undefined {
    return this.#latest;
  }

  /** A legacy client's roots, once it has given them. */
  get roots(): readonly string[] | undefined {
    return this.#roots instanceof Promise ? undefined : this.#roots;
  }

  get closed(): boolean {
    return this.#closed;
  }

  save(): SavedConnection {
    const checkouts = this.checkouts && [...this.checkouts].map(([key, { state }]) => [key, state] as const);
    return { record: this.session?.state ?? this.inherited, resolutions: [...this.resolutions], checkouts };
  }

  restore({ record, resolutions, checkouts }: SavedConnection): void {
    this.inherited = record;
    this.checkouts = checkouts && new Map(checkouts.map(([key, state]) => [key, { state }]));
    for (const [value, real] of resolutions) this.resolutions.set(value, real);
  }

  /** Takes the session that was made for it, unless a call that came at the same time has done so. */
  adopt(session: Session): void {
    if (!this.session && this.inherited) session.state = this.inherited;
    this.#session = session;
  }

  /** Keeps a checkout's session, and gives the state of the one that it had under that key before. */
  keepCheckout(key: string, session: Session): SessionRecord | undefined {
    const checkouts = (this.checkouts ??= new Map<string, Pick<Session, "state">>());
    const earlier = checkouts.get(key);
    checkouts.delete(key);
    checkouts.set(key, session);
    const [oldest = ""] = checkouts.keys();
    if (checkouts.size > MAX_CHECKOUTS) checkouts.delete(oldest);
    return earlier?.state;
  }

  serve({ key }: Session): void {
    if (this.latest === key) return;
    this.#latest = key;
    const isKnown = this.served.delete(key);
    this.served.add(key);
    if (isKnown) return;
    this.onServed?.(key);
    if (this.served.size <= MAX_SERVED_SESSIONS) return;
    const [oldest = ""] = this.served;
    this.served.delete(oldest);
    this.onServed?.(oldest);
  }

  /** Gives a function that stops watching. */
  whenClosed(listener: () => void): () => void {
    (this.onClose ??= new Set()).add(listener);
    return () => this.onClose?.delete(listener);
  }

  close(): void {
    this.#closed = true;
    for (const listener of this.onClose ?? []) listener();
  }

  /** Asks the client, unless another call is doing so. An answer that comes after `timeoutMs` still serves later calls. */
  loadRoots(ask: () => Promise<readonly string[]>, timeoutMs: number): Promise<unknown> {
    if (this.#roots instanceof Promise) return this.#roots;
    const unanswered: readonly string[] = [];
    const answered = ask().then((roots) => {
      if (this.#roots === asking || this.#roots === unanswered) this.#roots = roots;
    });
    const asking: Promise<unknown> = within(timeoutMs, answered).then(() => {
      if (this.#roots === asking) this.#roots = unanswered;
    });
    return (this.#roots = asking);
  }

  forgetRoots(): void {
    for (const root of this.roots ?? []) this.resolutions.delete(root);
    this.#roots = undefined;
  }
}
