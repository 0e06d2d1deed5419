import type { z } from "zod";
import { StatusFailure } from "../errors.js";
import type { Gateway } from "../gateway/gateway.js";
import type { Found } from "../session/hosting.js";
import type { newSession, paging, sessionChanges, sessionInfo } from "./schemas.js";

type SessionInfo = z.output<typeof sessionInfo>;

const USUAL_PAGE = 100;

/** Sessions as a host sees them, over HTTP or through the library. No token's hash or variable gets past this. */
export class HostSessions {
  private warned = false;

  constructor(private readonly gateway: Gateway) {}

  async create(settings: z.output<typeof newSession>): Promise<SessionInfo & { token: string }> {
    const { hosting, config, log, draining } = this.gateway;
    if (draining) throw shuttingDown();
    const { record, token } = await hosting.create({ ...settings, profile: settings.profile ?? undefined });
    if (config.workspace.allowedPaths === undefined && !this.warned) {
      this.warned = true;
      log.warn(
        "A pinned session was made without workspace.allowedPaths, so its commands can read other sessions' directories. Set it to the folder that holds their roots",
      );
    }
    return { ...infoOf({ record }), token };
  }

  async get(id: string): Promise<SessionInfo> {
    return infoOf(await this.gateway.hosting.get(id));
  }

  async list({
    limit = USUAL_PAGE,
    cursor,
  }: z.output<typeof paging>): Promise<{ sessions: SessionInfo[]; nextCursor?: string }> {
    const { found, nextCursor } = await this.gateway.hosting.list(limit, cursor);
    return { sessions: found.map(infoOf), ...(nextCursor !== undefined && { nextCursor }) };
  }

  async update(id: string, changes: z.output<typeof sessionChanges>): Promise<SessionInfo> {
    return infoOf(await this.gateway.hosting.update(id, changes));
  }
}

export function shuttingDown(): StatusFailure {
  return new StatusFailure(503, "server_unavailable", "The gateway is shutting down, or has been closed.");
}

function infoOf({ record, session }: Found): SessionInfo {
  const { id, profile = null, host, move, createdAt, usedAt, expiresAt } = record;
  const report = session?.lastReport === undefined ? (record.reported ?? host?.root ?? null) : session.lastReport;
  return {
    id,
    pinned: host !== undefined,
    stored: session?.isStored ?? true,
    profile,
    root: host?.root ?? move?.root ?? report,
    workingDir: move?.workingDir ?? report,
    createdAt: new Date(createdAt).toISOString(),
    usedAt: new Date(Math.max(usedAt, session?.usedAt ?? 0)).toISOString(),
    expiresAt: expiresAt === undefined ? null : new Date(expiresAt).toISOString(),
  };
}
