import type { Member } from "../protocol/json.js";
import type { ListKind } from "../protocol/versions.js";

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
  /** The gateway is shutting down, and has no calls left. */
  close(): void;
}

export class Listeners extends Set<Listener> {
  /** Without `sessions`, it concerns everybody. */
  listChanged(kind: ListKind, sessions?: ReadonlySet<string>): void {
    for (const listener of this) if (!sessions || overlap(sessions, listener.sessions)) listener.listChanged(kind);
  }

  of(session: string): Listener[] {
    return [...this].filter(({ sessions }) => sessions.has(session));
  }
}

function overlap(one: ReadonlySet<string>, other: ReadonlySet<string>): boolean {
  if (one.size > other.size) return overlap(other, one);
  for (const key of one) if (other.has(key)) return true;
  return false;
}
