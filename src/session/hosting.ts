import { randomBytes, randomUUID } from "node:crypto";
import { setImmediate as nextTurn } from "node:timers/promises";
import type { Config } from "../config/config.js";
import { sha256 } from "../digest.js";
import { Failure, StatusFailure } from "../errors.js";
import { unlessNewer } from "../store/store.js";
import { BETWEEN_TURNS } from "../store/sweep.js";
import { checkAllowed, realDirectory, spelledPath } from "./directory.js";
import { addressOf, hasExpired, newRecord, SESSIONS, type SessionRecord } from "./record.js";
import type { Registry } from "./registry.js";
import type { Session } from "./session.js";
import { usedProfiles } from "./used-profiles.js";

interface SessionChanges {
  readonly workingDir?: string | undefined;
  /** `null` takes the time limit away. */
  readonly ttlSeconds?: number | null | undefined;
  /** These replace all of the session's variables. */
  readonly vars?: Readonly<Record<string, string>> | undefined;
}

interface NewSession extends SessionChanges {
  readonly workingDir: string;
  readonly id?: string | undefined;
  readonly profile?: string | undefined;
}

export interface Found {
  readonly record: SessionRecord;
  /** Present while this process is serving it. */
  readonly session?: Session | undefined;
}

/** What a host does to sessions. Its input has the right types already; what it means is checked here. */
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
    const { store, census } = this.registry;
    if (profile !== undefined && !profiles.has(profile))
      throw new Failure("invalid_arguments", `profile: ${unknownProfile(profile, this.config())}`);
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
    for (const each of await this.addressesOf(id)) if (await this.at(each)) throw inUse;
    if (this.unnamed(id)) throw inUse;

    await census.prepare(limits.sessions);
    census.admit(limits.sessions);
    // Until it is written, a recount of the store would miss it.
    census.unstored++;
    try {
      await store.update(SESSIONS, address, (stored) => {
        if (stored && !hasExpired(stored)) throw inUse;
        return record;
      });
      census.addStored(1);
    } finally {
      census.unstored--;
    }
    return { record, token };
  }

  async get(id: string): Promise<Found> {
    for (const address of await this.addressesOf(id)) {
      const found = await this.at(address);
      if (found) return found;
    }
    const session = this.unnamed(id);
    if (!session) throw noSuchSession(id);
    return { record: session.state, session };
  }

  /** Stored sessions and then this process's unnamed ones, in an order that does not change while they are paged through. */
  async list(limit: number, cursor = ""): Promise<{ found: Found[]; nextCursor: string | undefined }> {
    const { store, live } = this.registry;
    const stored = await store.keys(SESSIONS);
    const unsaved = new Map<string, Session>();
    for (const session of live.values())
      if (!session.saved) unsaved.set(session.isStored ? session.address : `u${session.id}`, session);
    const keys = stored.concat([...unsaved.keys()]).filter((key) => key > cursor);
    const found: Found[] = [];
    let last = cursor;
    for (const [index, key] of (unsaved.size > 0 ? keys.sort() : keys).entries()) {
      if (index % BETWEEN_TURNS === BETWEEN_TURNS - 1) await nextTurn();
      // One that is being saved may be in both.
      if (key === last) continue;
      const session = unsaved.get(key);
      const next = session ? { record: session.state, session } : await this.at(key).catch(unlessNewer);
      if (!next) continue;
      if (found.length === limit) return { found, nextCursor: last };
      found.push(next);
      last = key;
    }
    return { found, nextCursor: undefined };
  }

  async update(id: string, { workingDir, ttlSeconds, vars }: SessionChanges): Promise<Found> {
    if (!(await this.get(id)).record.host) {
      const text = `Session '${id}' was made by an agent. Only a host's own sessions can be changed.`;
      throw new StatusFailure(409, "invalid_arguments", text);
    }
    const root = workingDir === undefined ? undefined : this.rootOf(workingDir);
    const address = addressOf(id);
    const record = await this.registry.store.update(SESSIONS, address, (stored) => {
      if (!stored?.host || hasExpired(stored)) throw noSuchSession(id);
      return {
        ...stored,
        usedAt: Date.now(),
        ...(ttlSeconds !== undefined && { expiresAt: expiryOf(ttlSeconds) }),
        ...(root !== undefined && { reported: undefined, move: undefined }),
        host: { ...stored.host, root: root ?? stored.host.root, vars: vars ?? stored.host.vars },
      };
    });
    await this.registry.current(address);
    return { record: record as SessionRecord, session: this.registry.live.get(address) };
  }

  /** Resolves once the session's calls, terminals and own instances have ended. */
  async delete(id: string): Promise<void> {
    let found = false;
    for (const address of await this.addressesOf(id)) {
      let stored: SessionRecord | undefined;
      await this.registry.store.update(SESSIONS, address, (current) => {
        stored = current;
        return undefined;
      });
      if (stored) this.registry.census.addStored(-1);
      const session = this.registry.live.get(address);
      // One that was stored and is no longer has been deleted already, by another process.
      found ||= stored ? !hasExpired(stored) : session !== undefined && !session.saved;
      if (session) await this.registry.free(session, true);
    }
    if (found) return;
    const session = this.unnamed(id);
    if (!session) throw noSuchSession(id);
    await this.registry.free(session, true);
  }

  /** A named session that the disk had no room for is still found. */
  private async at(address: string): Promise<Found | undefined> {
    const stored = await this.registry.current(address);
    const session = this.registry.live.get(address);
    const record = session?.state ?? stored;
    return record && { record, session };
  }

  private unnamed(id: string): Session | undefined {
    for (const session of this.registry.live.values()) if (!session.isStored && session.id === id) return session;
    return undefined;
  }

  /** A name stands for one session under each profile, also one that is not in this configuration. */
  private async addressesOf(id: string): Promise<string[]> {
    const profiles = new Set([...this.config().profiles.keys(), ...(await usedProfiles(this.registry.store))]);
    return [undefined, ...profiles].map((profile) => addressOf(id, profile));
  }

  private rootOf(workingDir: string): string {
    try {
      const real = realDirectory(spelledPath(workingDir));
      checkAllowed(this.config().workspace.allowedPaths, real);
      return real;
    } catch (error) {
      throw error instanceof Failure ? new Failure(error.code, `workingDir: ${error.message}`) : error;
    }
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
