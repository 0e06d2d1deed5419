import { StatusFailure } from "../../errors.js";
import type { Gateway } from "../../gateway/gateway.js";
import { tickMs } from "../../gateway/upkeep.js";
import type { Origin } from "../../session/origin.js";
import { Connection } from "../connection.js";

/** Many agents never send DELETE, so one session's old connections must not crowd out the others'. */
const MOST_PER_TOKEN = 256;

interface Entry {
  readonly connection: Connection;
  /** The hash of the token that opened it, or nothing for the owner. */
  readonly holder: string | undefined;
  usedAt: number;
}

/** Legacy HTTP connections by their `Mcp-Session-Id`. One is found only by the token that opened it. */
export class Connections {
  private readonly byId = new Map<string, Entry>();
  private readonly byHolder = new Map<string, Set<Connection>>();
  private timer: NodeJS.Timeout | undefined;

  constructor(private readonly gateway: Gateway) {}

  open(origin: Origin, id?: string): Connection {
    const { sessions } = this.gateway.config.limits;
    const holder = holderOf(origin);
    const siblings = holder === undefined ? undefined : (this.byHolder.get(holder) ?? new Set<Connection>());
    if (siblings && siblings.size >= MOST_PER_TOKEN)
      ([...siblings].find(isIdle) ?? siblings.values().next().value)?.close();
    if (!siblings && this.byId.size >= sessions + MOST_PER_TOKEN) {
      throw new StatusFailure(
        429,
        "busy",
        `The gateway has too many connections for limits.sessions (${sessions}). End some, or raise the limit.`,
      );
    }
    const connection = new Connection(this.gateway, origin, id);
    const { line } = connection;
    this.byId.set(line.id, { connection, holder, usedAt: Date.now() });
    if (siblings) this.byHolder.set(holder as string, siblings.add(connection));
    line.whenClosed(() => {
      this.byId.delete(line.id);
      if (siblings?.delete(connection) && siblings.size === 0) this.byHolder.delete(holder as string);
    });
    this.timer ??= setTimeout(() => this.closeIdle(), tickMs(this.gateway)).unref();
    return connection;
  }

  find(id: string, holder: string | undefined): Connection | undefined {
    const entry = this.byId.get(id);
    if (!entry || entry.holder !== holder) return undefined;
    entry.usedAt = Date.now();
    return entry.connection;
  }

  close(): void {
    clearTimeout(this.timer);
    for (const { connection } of this.byId.values()) connection.close();
  }

  private closeIdle(): void {
    const now = Date.now();
    for (const entry of this.byId.values()) {
      if (!isIdle(entry.connection)) entry.usedAt = now;
      else if (now - entry.usedAt > this.gateway.config.limits.idleSessionSeconds * 1000) entry.connection.close();
    }
    this.timer =
      this.byId.size === 0
        ? undefined
        : setTimeout(() => this.closeIdle(), tickMs(this.gateway, Date.now() - now)).unref();
  }
}

export function holderOf({ pinned }: Origin): string | undefined {
  return pinned?.session.state.host?.tokenHash;
}

export function isIdle({ stream, inFlight }: Connection): boolean {
  return !stream && inFlight.size === 0;
}
