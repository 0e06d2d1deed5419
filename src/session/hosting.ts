import { randomBytes, randomUUID } from "node:crypto";
import type { Config } from "../config/config.js";
import { sha256 } from "../digest.js";
import { Failure, StatusFailure } from "../errors.js";
import { NewerFormat } from "../store/store.js";
import { checkAllowed, realDirectory, spelledPath } from "./directory.js";
import { addressOf, hasExpired, newRecord, SESSIONS, type SessionRecord } from "./record.js";
import type { Registry } from "./registry.js";

export interface SessionChanges {
  readonly workingDir?: string | undefined;
  /** `null` takes the time limit away. */
  readonly ttlSeconds?: number | null | undefined;
  /** These replace all of the session's variables. */
  readonly vars?: Readonly<Record<string, string>> | undefined;
}

export interface NewSession extends SessionChanges {
  readonly workingDir: string;
  readonly id?: string | undefined;
  readonly profile?: string | undefined;
}

/** What a host does to stored sessions. Its input has the right types already; what it means is checked here. */
export class Hosting {
  constructor(
    private readonly registry: Registry,
    private readonly config: () => Config,
  ) {}

  async create({
    workingDir,
    id = randomUUID(),
    profile,
    ttlSeconds,
    vars,
  }: NewSession): Promise<{ record: SessionRecord; token: string }> {
    const { profiles, limits } = this.config();
    const { store, census, live } = this.registry;
    if (profile !== undefined && !profiles.has(profile))
      throw new Failure("invalid_arguments", unknownProfile(profile, this.config()));
    const address = addressOf(id);
    // The token says where its session is stored, so no index is needed.
    const token = `wg_${address}_${randomBytes(32).toString("base64url")}`;
    const host = { tokenHash: sha256(token), root: this.rootOf(workingDir), vars };
    const record = { ...newRecord(id, profile), expiresAt: expiryOf(ttlSeconds), host };
    const inUse = new StatusFailure(
      409,
      "invalid_arguments",
      `id: a session named '${id}' exists already. Delete it, or choose another id.`,
    );
    for (const each of this.addressesOf(id)) if ((await this.registry.current(each)) || live.has(each)) throw inUse;

    await census.prepare(limits.sessions);
    census.admit(limits.sessions);
    census.addStored(1);
    try {
      await store.update(SESSIONS, address, (stored) => {
        if (stored && !hasExpired(stored)) throw inUse;
        return record;
      });
    } catch (error) {
      census.addStored(-1);
      throw error;
    }
    return { record, token };
  }

  async get(id: string): Promise<SessionRecord> {
    for (const address of this.addressesOf(id)) {
      const record = await this.registry.current(address);
      if (record) return record;
    }
    throw noSuchSession(id);
  }

  /** Stored sessions, in an order that does not change while they are paged through. */
  async list(limit: number, cursor = ""): Promise<{ records: SessionRecord[]; nextCursor: string | undefined }> {
    const records: SessionRecord[] = [];
    let last = cursor;
    for (const address of await this.registry.store.keys(SESSIONS)) {
      if (address <= cursor) continue;
      const record = await this.registry.current(address).catch((error: unknown) => {
        if (!(error instanceof NewerFormat)) throw error;
      });
      if (!record) continue;
      if (records.length === limit) return { records, nextCursor: last };
      records.push(record);
      last = address;
    }
    return { records, nextCursor: undefined };
  }

  async update(id: string, { workingDir, ttlSeconds, vars }: SessionChanges): Promise<SessionRecord> {
    const root = workingDir === undefined ? undefined : this.rootOf(workingDir);
    const address = addressOf(id);
    const record = await this.registry.store.update(SESSIONS, address, (stored) => {
      if (!stored || hasExpired(stored)) throw noSuchSession(id);
      if (!stored.host)
        throw new StatusFailure(
          409,
          "invalid_arguments",
          `Session '${id}' was named by an agent. Only a host's own sessions can be changed.`,
        );
      return {
        ...stored,
        usedAt: Date.now(),
        ...(ttlSeconds !== undefined && { expiresAt: expiryOf(ttlSeconds) }),
        ...(root !== undefined && { reported: undefined, move: undefined }),
        host: { ...stored.host, root: root ?? stored.host.root, vars: vars ?? stored.host.vars },
      };
    });
    await this.registry.current(address);
    return record as SessionRecord;
  }

  /** Resolves once the session's calls, terminals and own instances have ended. */
  async delete(id: string): Promise<void> {
    let found = false;
    for (const address of this.addressesOf(id)) {
      let stored: SessionRecord | undefined;
      await this.registry.store.update(SESSIONS, address, (current) => {
        stored = current;
        return undefined;
      });
      if (stored) this.registry.census.addStored(-1);
      const session = this.registry.live.get(address);
      found ||= stored ? !hasExpired(stored) : session !== undefined;
      if (session) await this.registry.free(session, true);
    }
    if (!found) throw noSuchSession(id);
  }

  /** A name stands for one session under each profile. */
  private addressesOf(id: string): string[] {
    return [undefined, ...this.config().profiles.keys()].map((profile) => addressOf(id, profile));
  }

  private rootOf(workingDir: string): string {
    const real = realDirectory(spelledPath(workingDir));
    checkAllowed(this.config().workspace.allowedPaths, real);
    return real;
  }
}

export function unknownProfile(profile: string, { profiles }: Config): string {
  return `There is no profile named '${profile}'. The configuration has: ${[...profiles.keys()].join(", ") || "none"}.`;
}

function expiryOf(ttlSeconds: number | null | undefined): number | undefined {
  return typeof ttlSeconds === "number" ? Math.ceil(Date.now() + ttlSeconds * 1000) : undefined;
}

function noSuchSession(id: string): Failure {
  return new Failure("not_found", `There is no session '${id}'. It may have expired or been deleted.`);
}
