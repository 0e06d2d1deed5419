import { randomUUID } from "node:crypto";
import type { SessionRecord } from "./record.js";
import type { Session } from "./session.js";

/** What an agent's way in says about it: its token, and its flags or the query of its URL. */
export interface Origin {
  readonly pinned?: Credential | undefined;
  readonly session?: string | undefined;
  readonly profile?: string | undefined;
  readonly dir?: string | undefined;
  /** For `stdio`, `connect` and `wrap`: how the agent launched us. `cwd` is absent if it has been deleted. */
  readonly launch?: { readonly cwd: string | undefined; readonly env: Readonly<NodeJS.ProcessEnv> } | undefined;
  /** A bundled server alone takes its directory from each call, and keeps none. */
  readonly forgetful?: boolean | undefined;
}

export interface Credential {
  readonly token: string;
  readonly session: Session;
  readonly checkedAt: number;
}

const MOST_SERVED = 1024;

/** What sessions need of a connection: a stdio pipe, or a legacy `Mcp-Session-Id`. */
export class Line {
  /** The connection's own session, once a call has needed it. */
  session: Session | undefined;
  /** What that session was at a background gateway that has gone. */
  inherited: SessionRecord | undefined;
  /** Keys of the sessions that have called on it, the latest last. */
  readonly served = new Set<string>();
  latest: string | undefined;
  /** The real path that each of its directories had at first, so that one swapped later is noticed. */
  readonly resolutions = new Map<string, string>();
  /** A legacy client's first root: `null` if it has none, a promise while it is being asked. */
  root: string | null | Promise<unknown> | undefined;
  closed = false;
  /** Hears of each key that joins or leaves `served`. */
  onServed: ((key: string) => void) | undefined;
  private onClose: Set<() => void> | undefined;

  /** Over HTTP, `id` is the `Mcp-Session-Id`. Servers never see it: the session has an id of its own. */
  constructor(readonly id: string = randomUUID()) {}

  serve({ key }: Session): void {
    if (this.latest === key) return;
    this.latest = key;
    const isKnown = this.served.delete(key);
    this.served.add(key);
    if (isKnown) return;
    this.onServed?.(key);
    if (this.served.size <= MOST_SERVED) return;
    const oldest = this.served.values().next().value as string;
    this.served.delete(oldest);
    this.onServed?.(oldest);
  }

  /** Gives a function that stops watching. */
  whenClosed(listener: () => void): () => void {
    (this.onClose ??= new Set()).add(listener);
    return () => this.onClose?.delete(listener);
  }

  close(): void {
    this.closed = true;
    for (const listener of this.onClose ?? []) listener();
  }

  forgetRoot(): void {
    if (typeof this.root === "string") this.resolutions.delete(this.root);
    this.root = undefined;
  }
}
