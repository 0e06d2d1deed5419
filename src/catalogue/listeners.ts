import type { Member } from "../protocol/json.js";
import { LIST_KINDS, type ListKind } from "../protocol/versions.js";

/** An agent that can be told things between calls: a connection, or a `subscriptions/listen`. */
export interface Listener {
  /** Keys of the sessions that it serves. */
  readonly sessions: ReadonlySet<string>;
  /** Keys of the sessions that its open stream keeps from going idle. */
  attended(): readonly (string | undefined)[];
  listChanged(kind: ListKind): void;
  notify?(method: string, params: readonly Member[]): void;
  /** One of its sessions has been deleted or has expired. */
  sessionEnded(key: string): void;
  /** The host has replaced the token of one of its sessions, so a stream that the old one opened must end. */
  tokenReplaced?(key: string): void;
  /** The gateway is shutting down, and has no calls left. */
  close(): void;
}

/** Indexed by session, so that what concerns one does not cost a look at every connection. */
export class Listeners implements Iterable<Listener> {
  private readonly all = new Set<Listener>();
  private readonly bySession = new Map<string, Set<Listener>>();
  private readonly unindexed = new Set<Listener>();

  /** Each change of its sessions is followed by `review`, unless it says that they change unannounced. */
  add(listener: Listener, changesUnannounced = false): void {
    this.all.add(listener);
    if (changesUnannounced) this.unindexed.add(listener);
    else for (const key of listener.sessions) this.review(listener, key);
  }

  delete(listener: Listener): void {
    this.all.delete(listener);
    if (!this.unindexed.delete(listener)) for (const key of listener.sessions) this.review(listener, key);
  }

  review(listener: Listener, key: string): void {
    const known = this.bySession.get(key);
    if (this.all.has(listener) && listener.sessions.has(key))
      this.bySession.set(key, (known ?? new Set<Listener>()).add(listener));
    else if (known?.delete(listener) && known.size === 0) this.bySession.delete(key);
  }

  /** Without `sessions`, it concerns everybody. */
  listChanged(kind: ListKind, sessions?: ReadonlySet<string>): void {
    const concerned = sessions ? new Set([...sessions].flatMap((key) => this.of(key))) : this.all;
    for (const listener of concerned) listener.listChanged(kind);
  }

  /** Tells one session's agents, or everybody, that any list may be different now. */
  allListsChanged(session?: string): void {
    for (const kind of LIST_KINDS) this.listChanged(kind, session === undefined ? undefined : new Set([session]));
  }

  of(session: string): Listener[] {
    return [
      ...(this.bySession.get(session) ?? []),
      ...[...this.unindexed].filter(({ sessions }) => sessions.has(session)),
    ];
  }

  [Symbol.iterator](): Iterator<Listener> {
    return this.all.values();
  }
}
