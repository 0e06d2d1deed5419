import { FifoMap } from "toad-cache";
import { awakeNow } from "../../async/time.js";
import { digestOf } from "../../digest.js";
import { StatusFailure } from "../../errors.js";
import { tickMs } from "../../maintenance.js";
import type { Services } from "../../pipeline/services.js";
import { LIST_KINDS } from "../../protocol/versions.js";
import type { Origin } from "../../session/origin.js";
import { firstTokenHashOf } from "../../session/record.js";
import { Connection } from "../connection.js";
import { readResumableId } from "./resumable-id.js";

/** Many agents never send DELETE, so one session's old connections must not crowd out the others'. */
const MAX_CONNECTIONS_PER_TOKEN = 256;
const MAX_REMEMBERED_DELETIONS = 10_000;

interface Entry {
  readonly connection: Connection;
  readonly holder: string | undefined;
  usedAt: number;
}

/** Legacy HTTP connections by their `Mcp-Session-Id`. One is found only by the session, or the owner, that opened it. */
export class Connections {
  private readonly byId = new Map<string, Entry>();
  private readonly byHolder = new Map<string | undefined, Set<Connection>>();
  private readonly deleted = new FifoMap<true>(MAX_REMEMBERED_DELETIONS);
  private timer: NodeJS.Timeout | undefined;

  constructor(private readonly services: Services) {}

  open(origin: Origin, id?: string): Connection {
    const { sessions } = this.services.config.limits;
    const holder = holderOf(origin);
    const siblings = holder === undefined ? undefined : (this.byHolder.get(holder) ?? new Set<Connection>());
    if (siblings && siblings.size >= MAX_CONNECTIONS_PER_TOKEN)
      ([...siblings].find(({ isIdle }) => isIdle) ?? siblings.values().next().value)?.close();
    if (!siblings && this.byId.size >= sessions + MAX_CONNECTIONS_PER_TOKEN) {
      throw new StatusFailure(
        429,
        "busy",
        `The gateway has too many connections for limits.sessions (${sessions}). End some, or raise the limit.`,
      );
    }
    const connection = new Connection(this.services, origin, id);
    const { state } = connection;
    this.byId.set(state.id, { connection, holder, usedAt: awakeNow() });
    if (siblings) this.byHolder.set(holder, siblings.add(connection));
    state.whenClosed(() => {
      this.byId.delete(state.id);
      if (siblings?.delete(connection) && siblings.size === 0) this.byHolder.delete(holder);
    });
    this.timer ??= setTimeout(() => this.closeIdle(), tickMs(this.services)).unref();
    return connection;
  }

  find(id: string, holder: string | undefined): Connection | undefined {
    const entry = this.byId.get(id);
    if (!entry || entry.holder !== holder) return undefined;
    entry.usedAt = awakeNow();
    return entry.connection;
  }

  /** Like `find`, but it also opens a pinned session's connection again, as after a restart. */
  findOrResume(id: string, origin: Origin): Connection | undefined {
    const connection = this.find(id, holderOf(origin)) ?? this.resume(id, origin);
    // The session may have been idle since, and come back under another key.
    if (origin.pinned) connection?.state.serve(origin.pinned.session);
    return connection;
  }

  /** Ends a connection for good, as its agent has asked. */
  delete(connection: Connection): void {
    if (connection.origin.pinned) this.deleted.set(digestOf(connection.state.id), true);
    connection.close();
  }

  close(): void {
    clearTimeout(this.timer);
    for (const { connection } of this.byId.values()) connection.close();
  }

  private resume(id: string, origin: Origin): Connection | undefined {
    const saved = readResumableId(id, holderOf(origin));
    if (!saved || this.deleted.get(digestOf(id))) return undefined;
    const connection = this.open({ pinned: origin.pinned, dir: saved.dir }, id);
    connection.legacy.restore(saved.settings);
    for (const kind of LIST_KINDS) connection.listChanged(kind);
    return connection;
  }

  private closeIdle(): void {
    const now = awakeNow();
    for (const entry of this.byId.values()) {
      if (!entry.connection.isIdle) entry.usedAt = now;
      else if (now - entry.usedAt > this.services.config.limits.idleSessionSeconds * 1000) entry.connection.close();
    }
    this.timer =
      this.byId.size === 0
        ? undefined
        : setTimeout(() => this.closeIdle(), tickMs(this.services, awakeNow() - now)).unref();
  }
}

/** Stands for a pinned session, whatever its token is now. The owner has none. */
export function holderOf({ pinned }: Origin): string | undefined {
  return pinned && firstTokenHashOf(pinned.session.state);
}
