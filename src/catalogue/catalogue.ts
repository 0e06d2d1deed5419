import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { within } from "../async/time.js";
import type { ServerConfig } from "../config/config.js";
import { resolveSessionServers } from "../config/session-config.js";
import type { Downstream } from "../outbound/downstream.js";
import type { Pool } from "../outbound/pool.js";
import { needsDirectory } from "../outbound/scope.js";
import type { CallContext } from "../policy/context.js";
import type { Session } from "../session/session.js";
import type { Redactor } from "../telemetry/redact.js";
import { couldExpose } from "./names.js";
import { type NamedKind, ToolTable } from "./tool-table.js";

export const LIST_TIMEOUT_MS = 5000;
/** Some agents drop a server that takes a second, so lists for another offer stand in after this long. */
const STAND_IN_TIMEOUT_MS = 500;
const MAX_RECENT_TABLES = 16;
/** Cached lists are refreshed after the agent's own start is over, and again when they are this old. */
const REFRESH_DELAY_MS = 1000;
const REFRESH_AGE_MS = 600_000;

type SessionOf = Pick<CallContext, "sessionKey">;

interface ListOptions {
  /** How long a server may take, counted from when its listing began. */
  readonly timeoutMs?: number;
  /** Lets a server that can be listed only in a project start in a directory that the client's roots may overrule. */
  readonly evenIfTentative?: boolean;
}

/** Servers that sessions see together, with the tables that their lists have lately added up to. */
interface ServerSet {
  readonly servers: readonly Downstream[];
  recent: ToolTable[];
}

/** A session's own `mcpServers`. */
interface OwnServers {
  /** What they were opened from. */
  readonly text: string;
  readonly root: string;
  readonly servers: readonly Downstream[];
  /** These and the gateway's. It is worked out when needed. */
  all?: ServerSet | undefined;
}

/** The servers behind the gateway, and what each session sees of them. */
export class Catalogue {
  #common: ServerSet = { servers: [], recent: [] };
  readonly #own = new Map<string, OwnServers>();
  #configured: readonly Downstream[] = [];
  #loading: Promise<unknown> | undefined;
  #isRefreshing = false;
  /** Replaced servers that have not stopped yet, each with the key of the session whose own it was. */
  readonly #leaving = new Map<Downstream, string | undefined>();

  constructor(
    private readonly open: (config: ServerConfig, sessionKey?: string) => Downstream,
    private readonly redactor: Redactor,
    private readonly passthrough: boolean,
    private readonly closing: AbortSignal,
  ) {}

  /** The servers of the configuration, in its order. */
  get servers(): readonly Downstream[] {
    return this.#configured;
  }

  /** The names of the gateway's own tools. */
  get ownToolNames(): string[] {
    return this.#common.servers.flatMap(({ config, common }) =>
      config.internal ? (common?.tools.map(({ name }) => name) ?? []) : [],
    );
  }

  /** Settles once every server's cache on disk has been read, and is absent after that. */
  get loading(): Promise<unknown> | undefined {
    return this.#loading;
  }

  /** Whether a session that changes its directory may find other lists there. */
  get variesByDirectory(): boolean {
    return this.#common.servers.some(
      (server) => server.hasVariants || (!server.common && needsDirectory(server.config)),
    );
  }

  configure(servers: readonly ServerConfig[]): void {
    this.#common = { servers: this.#replace(this.#common.servers, servers), recent: [] };
    this.#configured = this.#common.servers.filter(({ config }) => !config.internal);
    for (const own of this.#own.values()) own.all = undefined;
    const loading: Promise<unknown> = Promise.all(
      this.#common.servers.map(async ({ forAnyAgent }) => forAnyAgent.loading),
    ).then(() => this.#loading === loading && (this.#loading = undefined));
    this.#loading = loading;
  }

  /** Makes a session's own servers those that its settings name. It starts none. */
  openOwn({ key, settings: { servers: text }, state: { host }, freed }: Session): void {
    const before = this.#own.get(key);
    if (!host || freed || (before?.text === text && (!before || before.root === host.root))) return;
    const { servers: wanted, secrets } = resolveSessionServers(
      JSON.parse(text ?? "{}") as Record<string, unknown>,
      host.root,
    );
    for (const secret of secrets) this.redactor.add(secret);
    const servers = this.#replace(before?.servers ?? [], wanted, key);
    if (text === undefined) this.#own.delete(key);
    else this.#own.set(key, { text, root: host.root, servers });
  }

  async closeOwn(sessionKey: string): Promise<void> {
    const { servers = [] } = this.#own.get(sessionKey) ?? {};
    this.#own.delete(sessionKey);
    await Promise.all([...servers, ...this.#leavingFrom(sessionKey)].map((server) => server.close()));
  }

  /** The servers of the configuration, and then the session's own. */
  serversFor(context: SessionOf): Downstream[] {
    return this.#setFor(context).servers.filter(({ config }) => !config.internal);
  }

  /** Does something with the pool of each server that a session can use, or may still be using, and waits for all. */
  eachPool(sessionKey: string, action: (pool: Pool) => Promise<void> | void): Promise<unknown> {
    const own = this.#own.get(sessionKey)?.servers ?? [];
    const servers = [
      ...this.#common.servers,
      ...own,
      ...this.#leavingFrom(undefined),
      ...this.#leavingFrom(sessionKey),
    ];
    return Promise.all(servers.map(async ({ pool }) => action(pool)));
  }

  /** Settles once the cached lists that this context would use have been read, and is absent after that. */
  loadingFor(context: CallContext): Promise<unknown> | undefined {
    const { servers } = this.#setFor(context);
    if (!servers.some((server) => (server.forAnyAgent.loading ?? server.listsFor(context).loading) !== undefined))
      return undefined;
    const all = servers.flatMap((server) => [server.forAnyAgent, server.listsFor(context)]);
    return Promise.all(all.map(async ({ loading }) => loading));
  }

  /** What is known now. Nothing is started, and nothing is waited for. */
  tableFor(context: CallContext): ToolTable {
    const set = this.#setFor(context);
    const listings = set.servers.map((server) =>
      server.isVisibleWith(context.vars) ? server.listingFor(context) : undefined,
    );
    const known = set.recent.find((table) => table.listings.every((listing, index) => listing === listings[index]));
    if (known) return known;
    const table = new ToolTable(set.servers, listings, this.passthrough);
    set.recent = [table, ...set.recent.slice(0, MAX_RECENT_TABLES - 1)];
    return table;
  }

  /** The table once every server has been listed or has had its time. */
  async fullTableFor(context: CallContext, options: ListOptions = {}): Promise<ToolTable> {
    const list = async (server: Downstream): Promise<void> => {
      const deadline = await this.#listForAll(server, context, options.timeoutMs);
      const isPremature = context.tentative && !options.evenIfTentative && needsDirectory(server.config);
      if (server.listsOnlyForSessions(context) && server.canRunAt(context) && !isPremature)
        await within(deadline - Date.now(), server.listOwn(context)).catch(() => {});
    };
    // An agent may ask straight after the call that changed a list, before the gateway has read the new one.
    const changing = this.#setFor(context).servers.flatMap((server) => server.catchUp(context) ?? []);
    if (changing.length > 0) await within(STAND_IN_TIMEOUT_MS, Promise.allSettled(changing));
    await Promise.all((await this.#unlistedFor(context)).map(list));
    this.#refreshSoon(context);
    return this.tableFor(context);
  }

  /** Whether some server cannot be listed for everybody, so that the session's own instance must be asked. */
  async needsOwnInstanceToList(context: CallContext): Promise<boolean> {
    const unlisted = await this.#unlistedFor(context);
    await Promise.all(unlisted.map((server) => this.#listForAll(server, context)));
    return unlisted.some((server) => server.listsOnlyForSessions(context));
  }

  /** The servers that have, or could turn out to have, an exposed name. */
  possibleOwners(kind: NamedKind, name: string, context?: SessionOf): Downstream[] {
    const own = this.#common.servers.find(
      ({ config, common }) => config.internal && common?.[kind].some((entry) => entry.name === name),
    );
    if (own) return [own];
    return (context ? this.serversFor(context) : this.#configured).filter(
      ({ config }) => this.passthrough || couldExpose(config.prefix, name),
    );
  }

  /** A remote server says whether it reads the directory when it is first listed, so that is waited for. */
  async anyWantsDirectory(servers: readonly Downstream[], context: CallContext): Promise<boolean> {
    if (servers.some((server) => server.wantsDirectory)) return true;
    await this.loadingFor(context);
    await Promise.all(servers.filter(({ common }) => !common).map((server) => this.#listForAll(server, context)));
    return servers.some((server) => server.wantsDirectory);
  }

  async close(): Promise<void> {
    const own = [...this.#own.values()].flatMap(({ servers }) => servers);
    await Promise.all([...this.#common.servers, ...own, ...this.#leaving.keys()].map((server) => server.close()));
  }

  /** If the configuration gains a server with the name of a session's own, that session keeps its own. */
  #setFor({ sessionKey }: SessionOf): ServerSet {
    const own = this.#own.size === 0 ? undefined : this.#own.get(sessionKey);
    if (!own) return this.#common;
    const isHidden = ({ config }: Downstream): boolean =>
      !config.internal && own.servers.some((server) => server.config.name === config.name);
    own.all ??= {
      servers: [...this.#common.servers.filter((server) => !isHidden(server)), ...own.servers],
      recent: [],
    };
    return own.all;
  }

  /** Unchanged servers carry on. The others stop once their calls are done. */
  #replace(before: readonly Downstream[], wanted: readonly ServerConfig[], sessionKey?: string): Downstream[] {
    const unchanged = (server: ServerConfig): Downstream | undefined =>
      before.find((old) => isDeepStrictEqual(old.config, server));
    const servers = wanted.map((server) => unchanged(server) ?? this.open(server, sessionKey));
    for (const old of before.filter((server) => !servers.includes(server))) {
      this.#leaving.set(old, sessionKey);
      void old.close(true).then(() => this.#leaving.delete(old));
    }
    return servers;
  }

  /** Without a key, those of the configuration. */
  #leavingFrom(sessionKey: string | undefined): Downstream[] {
    return [...this.#leaving].flatMap(([server, owner]) => (owner === sessionKey ? [server] : []));
  }

  async #unlistedFor(context: CallContext): Promise<Downstream[]> {
    const { servers } = this.#setFor(context);
    await this.loadingFor(context);
    return servers.filter(
      (server) =>
        server.config.unavailable === undefined && server.isVisibleWith(context.vars) && !server.isListedFor(context),
    );
  }

  /** Waits for the lists that all sessions share, and gives the time at which waiting for this server should end. */
  async #listForAll(server: Downstream, context: CallContext, maxMs = LIST_TIMEOUT_MS): Promise<number> {
    const filling = server.fill(context);
    const timeoutMs = server.listingFor(context) ? Math.min(maxMs, STAND_IN_TIMEOUT_MS) : maxMs;
    // A server with fixed lists has no process to wait for, so it gets its time even from an agent in a hurry.
    const deadline = (filling?.since ?? Date.now()) + (server.driver.hasFixedLists ? LIST_TIMEOUT_MS : timeoutMs);
    if (filling) await within(deadline - Date.now(), filling.done);
    return deadline;
  }

  /** One server at a time, since nobody is waiting. */
  #refreshSoon(context: CallContext): void {
    const isStale = (server: Downstream): boolean => {
      const { listing, confirmedAt } = server.listsFor(context);
      return listing !== undefined && Date.now() - confirmedAt > REFRESH_AGE_MS;
    };
    if (this.#isRefreshing || !this.#configured.some(isStale)) return;
    this.#isRefreshing = true;
    const refresh = async (): Promise<void> => {
      await sleep(REFRESH_DELAY_MS, undefined, { ref: false, signal: this.closing });
      for (const server of this.#configured)
        if (isStale(server)) await within(LIST_TIMEOUT_MS, server.refresh(context));
    };
    void refresh()
      .catch(() => {})
      .finally(() => (this.#isRefreshing = false));
  }
}
