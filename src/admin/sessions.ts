import type { z } from "zod";
import { Failure, StatusFailure } from "../errors.js";
import { branchOf } from "../git/branch.js";
import type { Services } from "../pipeline/services.js";
import type { SessionActivity } from "../session/activity.js";
import type { Found } from "../session/finder.js";
import { Hosting } from "../session/hosting.js";
import type { Credential } from "../session/origin.js";
import { addressOf, type SessionRecord } from "../session/record.js";
import { activityOf } from "./activity.js";
import type { newSession, paging, sessionChanges, sessionInfo } from "./schemas.js";

type SessionInfo = z.output<typeof sessionInfo>;

const USUAL_PAGE = 100;
const MAX_STORED_SORTED = 1000;

/** Sessions as a host sees them, over HTTP or through the library. No token's hash or variable gets past this. */
export class HostSessions {
  private readonly hosting: Hosting;

  constructor(private readonly services: Services) {
    this.hosting = new Hosting(services.sessions, () => services.config, services.events);
  }

  async create(settings: z.output<typeof newSession>): Promise<SessionInfo & { token: string }> {
    if (this.services.calls.isDraining) throw shuttingDown();
    const { record, token } = await this.hosting.create(settings);
    return { ...infoOf({ record }, undefined), token };
  }

  async get(id: string): Promise<SessionInfo> {
    return this.describeOne(await this.hosting.finder.get(id));
  }

  async list({
    limit = USUAL_PAGE,
    cursor,
    sort,
    label,
  }: z.output<typeof paging>): Promise<{ sessions: SessionInfo[]; nextCursor?: string }> {
    const hasLabel = ({ host }: SessionRecord): boolean =>
      label === undefined || Object.entries(host?.labels ?? {}).some(([name, value]) => `${name}=${value}` === label);
    if (sort === "used") {
      if (cursor !== undefined) throw new Failure("invalid_arguments", "cursor: a sorted list has only one page.");
      return { sessions: await this.latestUsed(limit, hasLabel) };
    }
    const { found, nextCursor } = await this.hosting.finder.list(limit, cursor, hasLabel);
    return { sessions: await this.describe(found), ...(nextCursor !== undefined && { nextCursor }) };
  }

  async update(id: string, changes: z.output<typeof sessionChanges>): Promise<SessionInfo> {
    return this.describeOne(await this.hosting.update(id, changes));
  }

  async replaceToken(id: string): Promise<SessionInfo & { token: string }> {
    const { token, ...found } = await this.hosting.replaceToken(id);
    return { ...(await this.describeOne(found)), token };
  }

  async open(id: string): Promise<Credential> {
    if (this.services.calls.isDraining) throw shuttingDown();
    return this.hosting.open(id);
  }

  async delete(id: string): Promise<void> {
    const { ownership } = this.services;
    if (!ownership) return this.hosting.delete(id);
    const { finder } = this.hosting;
    const addresses = await finder.addressesOf(id);
    const hadChildren = (await finder.find(id))?.record.children !== undefined;
    await this.hosting.delete(id);
    await ownership.untilEnded(addresses, hadChildren);
  }

  private async describeOne(found: Found): Promise<SessionInfo> {
    return (await this.describe([found], false))[0] as SessionInfo;
  }

  private async describe(all: readonly Found[], isList = true): Promise<SessionInfo[]> {
    const stored = all.filter(({ session }) => session?.isStored ?? true);
    const elsewhere = await this.services.ownership?.activityElsewhere(stored.map(addressIn));
    const here = await activityOf(
      this.services,
      all.flatMap(({ session }) => session ?? []),
      isList,
    );
    return all.map((found) => infoOf(found, elsewhere?.get(addressIn(found)) ?? here.get(addressIn(found))));
  }

  private async latestUsed(limit: number, isWanted: (record: SessionRecord) => boolean): Promise<SessionInfo[]> {
    const { found } = await this.hosting.finder.list(MAX_STORED_SORTED, undefined, isWanted);
    const live = [...this.services.sessions.live.values()].map((session) => ({ record: session.state, session }));
    const listed = live.filter(({ record, session }) => isWanted(record) && !session.isPrelude);
    const all = [...listed, ...found.filter(({ session }) => !session)];
    const now = Date.now();
    const lastUse = (each: Found): number => (each.session?.calls.size ? now : usedAt(each));
    all.sort((a, b) => lastUse(b) - lastUse(a));
    if (!this.services.ownership) return this.describe(all.slice(0, limit));
    // The true order is known only once the other nodes have been asked.
    const described = await this.describe(all.slice(0, MAX_STORED_SORTED));
    const lastKnownUse = (each: SessionInfo): number => (each.calls.length > 0 ? now : Date.parse(each.usedAt));
    return described.sort((a, b) => lastKnownUse(b) - lastKnownUse(a)).slice(0, limit);
  }
}

function usedAt({ record, session }: Found): number {
  return Math.max(record.usedAt, session?.usedAt ?? 0);
}

/** A pinned session's address leaves out its profile. */
function addressIn({ record: { id, host, profile }, session }: Found): string {
  return session?.address ?? addressOf(id, host ? undefined : profile);
}

export function shuttingDown(): StatusFailure {
  return new StatusFailure(503, "server_unavailable", "The gateway is shutting down, or has been closed.");
}

function infoOf(found: Found, activity: SessionActivity | undefined): SessionInfo {
  const { record, session } = found;
  const { id, profile = null, host, move, createdAt, expiresAt } = record;
  const report = session?.lastReport === undefined ? (record.reported ?? host?.root ?? null) : session.lastReport;
  const workingDir = move?.workingDir ?? report;
  const idle: SessionActivity = { agent: record.agent ?? null, connected: false, calls: [], processes: [], ports: [] };
  const { usedAt: servedAt = 0, ...doing } = activity ?? idle;
  return {
    id,
    pinned: host !== undefined,
    stored: session?.isStored ?? true,
    profile,
    parent: host?.parent?.id ?? null,
    // Copies, so that a host's code cannot change a live session's settings by accident.
    ...structuredClone({ labels: host?.labels ?? {}, meta: host?.meta ?? {}, policy: host?.policy ?? null }),
    servers: Object.keys(host?.mcpServers ?? {}),
    root: host?.root ?? move?.root ?? report,
    workingDir,
    branch: (workingDir && branchOf(workingDir)) ?? null,
    createdAt: new Date(createdAt).toISOString(),
    usedAt: new Date(Math.max(usedAt(found), servedAt)).toISOString(),
    expiresAt: expiresAt === undefined ? null : new Date(expiresAt).toISOString(),
    ...doing,
  };
}
