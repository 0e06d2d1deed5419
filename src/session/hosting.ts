import { randomBytes, randomUUID } from "node:crypto";
import type { Config } from "../config/config.js";
import { checkSessionServers, resolveSessionPolicy } from "../config/session-config.js";
import { sha256 } from "../digest.js";
import { Failure, StatusFailure } from "../errors.js";
import { isInside } from "../platform/paths.js";
import { noteSessionTree } from "../sandbox/system.js";
import type { Events } from "../telemetry/events.js";
import { checkAllowed, notAllowed, realDirectory, spelledPath } from "./directory.js";
import { type Found, noSuchSession, SessionFinder } from "./finder.js";
import type { Credential } from "./origin.js";
import { unknownProfile } from "./policies.js";
import {
  addressOf,
  hasExpired,
  type HostSettings,
  isSameSession,
  MAX_GENERATIONS,
  newRecord,
  type SessionRecord,
  SESSIONS,
  versionFor,
} from "./record.js";
import type { Registry } from "./registry.js";

const MAX_CHILDREN = 1000;

type Texts = Readonly<Record<string, string>>;

/** Each field that is given replaces the earlier value whole. */
export interface SessionChanges {
  readonly workingDir?: string | undefined;
  /** `null` takes the time limit away. */
  readonly ttlSeconds?: number | null | undefined;
  readonly profile?: string | null | undefined;
  readonly vars?: Texts | undefined;
  readonly env?: Texts | undefined;
  readonly labels?: Texts | undefined;
  readonly meta?: Readonly<Record<string, unknown>> | undefined;
  /** These two are as a configuration would have them, and are not checked yet. */
  readonly policy?: Readonly<Record<string, unknown>> | undefined;
  readonly mcpServers?: Readonly<Record<string, unknown>> | undefined;
}

interface NewSession extends SessionChanges {
  readonly workingDir: string;
  readonly id?: string | undefined;
  readonly parent?: string | undefined;
}

/** What a host does to sessions. Its input has the right types already, and what it means is checked here. */
export class Hosting {
  readonly finder: SessionFinder;

  constructor(
    private readonly registry: Registry,
    private readonly config: () => Config,
    private readonly events: Events,
  ) {
    this.finder = new SessionFinder(registry, config);
  }

  async create({
    id = randomUUID(),
    parent: parentId,
    ...changes
  }: NewSession): Promise<{ record: SessionRecord; token: string }> {
    const { store, quota } = this.registry;
    const address = addressOf(id);
    const token = newToken(address);
    const lineage = parentId === undefined ? [] : await this.lineageOfParent(parentId);
    const parent = lineage.at(-1);
    const host = {
      tokenHash: sha256(token),
      root: "",
      parent: parent && { id: parent.id, createdAt: parent.createdAt },
    };
    const record = this.checked(changes, lineage)({ ...newRecord(id, undefined), host });
    const inUse = new StatusFailure(
      409,
      "invalid_arguments",
      `id: a session named '${id}' exists already. Delete it, or choose another id.`,
    );
    if (await this.finder.find(id)) throw inUse;
    const limit = this.config().limits.sessions;
    // It counts as not stored until it is written, since a recount of the store would miss it.
    await quota.withRoom(limit, () => quota.admit(limit));
    try {
      // The parent comes first, so that no child is ever stored which its parent's deletion would miss.
      if (parent) await this.addChild(parent, address);
      await store.update(SESSIONS, address, (stored) => {
        if (stored && !hasExpired(stored)) throw inUse;
        return record;
      });
      quota.addStored(1);
    } finally {
      quota.unstored--;
    }
    this.events.emit("session", { change: "created", session: id });
    return { record, token };
  }

  async update(id: string, changes: SessionChanges): Promise<Found> {
    const { record } = await this.pinned(id);
    const change = this.checked(changes, (await this.registry.ancestorsOf(record)) ?? [], record.host?.root);
    const found = await this.change(id, change);
    this.events.emit("session", { change: "updated", session: id });
    return found;
  }

  /** The session keeps its terminals and instances, and the old token stops working at once. */
  async replaceToken(id: string): Promise<Found & { token: string }> {
    await this.pinned(id);
    const token = newToken(addressOf(id));
    const found = await this.change(id, ({ host, ...rest }) => ({
      ...rest,
      host: { ...host, tokenHash: sha256(token), firstTokenHash: host.firstTokenHash ?? host.tokenHash },
    }));
    this.events.emit("session", { change: "tokenReplaced", session: id });
    return { ...found, token };
  }

  /** Lets the host make calls as the session, without its token. */
  async open(id: string): Promise<Credential> {
    const { record } = await this.pinned(id);
    const credential = await this.registry.authenticate({ address: addressOf(id), createdAt: record.createdAt });
    if (!credential) throw noSuchSession(id);
    return credential;
  }

  /** Resolves once the calls, terminals and own instances of the session and its descendants have ended. */
  async delete(id: string): Promise<void> {
    let found = false;
    for (const address of await this.finder.addressesOf(id)) {
      found = (await this.registry.delete(address)) || found;
      await this.registry.whenFreed(address);
    }
    if (found) return;
    const session = this.finder.unnamed(id);
    if (!session) throw noSuchSession(id);
    await this.registry.free(session, true);
  }

  private async pinned(id: string): Promise<Found> {
    const found = await this.finder.get(id);
    if (found.record.host) return found;
    throw new StatusFailure(
      409,
      "invalid_arguments",
      `Session '${id}' was made by an agent. This works only for a host's own sessions.`,
    );
  }

  private async change(id: string, change: (record: PinnedRecord) => SessionRecord): Promise<Found> {
    const address = addressOf(id);
    const record = await this.registry.store.update(SESSIONS, address, (stored) => {
      if (!stored?.host || hasExpired(stored)) throw noSuchSession(id);
      return { ...change({ ...stored, host: stored.host }), usedAt: Date.now() };
    });
    if (!record) throw noSuchSession(id);
    await this.registry.refresh(address);
    return { record, session: this.registry.live.get(address) };
  }

  /** Throws for a bad field before anything is changed. It gives the change to make. */
  private checked(
    changes: SessionChanges,
    ancestors: readonly SessionRecord[],
    oldRoot = "",
  ): (record: PinnedRecord) => SessionRecord {
    const { workingDir, ttlSeconds, profile, policy, mcpServers, vars, env, meta, labels } = changes;
    const config = this.config();
    if (typeof profile === "string" && !config.profiles.has(profile))
      throw new Failure("invalid_arguments", `profile: ${unknownProfile(profile, config)}`);
    const root = workingDir === undefined ? undefined : this.rootOf(workingDir, ancestors.at(-1)?.host?.root);
    const inherited = Object.fromEntries(ancestors.flatMap(({ host }) => Object.entries(host?.mcpServers ?? {})));
    if (mcpServers) checkSessionServers(mcpServers, inherited, root ?? oldRoot, config);
    const given = {
      root,
      vars,
      env,
      meta,
      labels,
      mcpServers,
      policy: policy && resolveSessionPolicy(policy, root ?? oldRoot),
    };
    const fields = Object.entries(given).flatMap(([name, value]) =>
      value === undefined ? [] : [[name, Object.keys(value).length === 0 ? undefined : value] as const],
    );
    return (record) => {
      const host: HostSettings = { ...record.host, ...Object.fromEntries(fields) };
      return {
        ...record,
        version: versionFor(host),
        host,
        ...(profile !== undefined && { profile: profile ?? undefined }),
        ...(ttlSeconds !== undefined && {
          expiresAt: ttlSeconds === null ? undefined : Math.ceil(Date.now() + ttlSeconds * 1000),
        }),
        ...(root !== undefined && { reported: undefined, move: undefined }),
      };
    };
  }

  private rootOf(workingDir: string, parentsRoot: string | undefined): string {
    try {
      const real = realDirectory(spelledPath(workingDir));
      checkAllowed(this.config().workspace.allowedPaths, real);
      if (parentsRoot !== undefined && !isInside(parentsRoot, real))
        throw notAllowed(real, "its parent's root", [parentsRoot]);
      noteSessionTree(this.config().stateDir, real);
      return real;
    } catch (error) {
      throw error instanceof Failure ? new Failure(error.code, `workingDir: ${error.message}`) : error;
    }
  }

  private async lineageOfParent(id: string): Promise<SessionRecord[]> {
    const parent = await this.registry.current(addressOf(id));
    const above = parent?.host && (await this.registry.ancestorsOf(parent));
    if (!parent || !above) throw noSuchParent(id);
    if (above.length + 2 > MAX_GENERATIONS)
      throw new Failure("invalid_arguments", `parent: a family of sessions can be ${MAX_GENERATIONS} deep.`);
    return [...above, parent];
  }

  private async addChild(parent: SessionRecord, address: string): Promise<void> {
    const { store } = this.registry;
    // Children that have gone stay in the list until it is full.
    const gone = new Set<string>();
    if ((parent.children?.length ?? 0) >= MAX_CHILDREN)
      for (const child of parent.children ?? []) if (!(await this.registry.current(child))) gone.add(child);
    await store.update(SESSIONS, addressOf(parent.id), (stored) => {
      if (!stored || !isSameSession(stored, parent)) throw noSuchParent(parent.id);
      const children = [...new Set([...(stored.children ?? []).filter((child) => !gone.has(child)), address])];
      if (children.length <= MAX_CHILDREN) return { ...stored, children, usedAt: Date.now() };
      throw new StatusFailure(
        429,
        "busy",
        `parent: session '${parent.id}' has ${MAX_CHILDREN} children already. Delete some.`,
      );
    });
  }
}

type PinnedRecord = SessionRecord & { readonly host: HostSettings };

/** The token says where its session is stored, so no index is needed. */
function newToken(address: string): string {
  return `wg_${address}_${randomBytes(32).toString("base64url")}`;
}

function noSuchParent(id: string): Failure {
  return new Failure("invalid_arguments", `parent: the host has no session '${id}'.`);
}
