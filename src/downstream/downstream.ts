import { randomBytes } from "node:crypto";
import type { ServerConfig } from "../config/config.js";
import { ensureTempDir, removeTempDir, tempDirFor } from "../platform/temp.js";
import { LoginNeeded } from "./channel.js";
import type { Instance } from "./instance.js";
import { ListCache } from "./list-cache.js";
import { type Listing, sameListing } from "./listing.js";
import { Pins } from "./pins.js";
import { isShared, needsDirectory, type Placement } from "./placement.js";
import { Pool } from "./pool.js";
import type { Surroundings } from "./surroundings.js";

const FIRST_REFILL_MS = 1000;
const LONGEST_REFILL_MS = 300_000;
const LOGIN_CHECK_MS = 1000;

/** One configured server: its instances, and what it is known to offer. */
export class Downstream {
  readonly pool: Pool;
  readonly pins: Pins | undefined;
  /** Settles once the cache on disk has been read. */
  readonly loaded: Promise<void>;
  /** The attempt under way to list the server for everybody. It never rejects. */
  filling: { readonly done: Promise<void>; readonly since: number } | undefined;
  /** When the server itself last gave the common lists. */
  confirmedAt = 0;
  /** The lists for those who have no instance of their own. */
  common: Listing | undefined;
  /** Instances whose own lists differ from those. */
  private readonly variants = new Set<Instance>();
  private readonly cache: ListCache;
  private scratch: Instance | undefined;
  private scratchRemoved: Promise<void> | undefined;
  private failures = 0;
  private refillAt = 0;
  private learning: Promise<unknown> | undefined;
  private awaitingLogin: NodeJS.Timeout | undefined;
  private closed = false;

  constructor(
    readonly config: ServerConfig,
    private readonly surroundings: Surroundings,
  ) {
    this.pool = new Pool(config, surroundings, {
      listed: (instance, listing) => this.adopt(instance, listing),
      joined: (instance, session) => {
        if (instance.listing) this.announce(this.common, instance.listing, new Set([session]));
      },
      retired: (instance) => this.variants.delete(instance),
    });
    this.pins = config.pin ? new Pins(config.name, surroundings) : undefined;
    this.cache = new ListCache(config, surroundings);
    this.loaded = this.loadCache();
  }

  get isListed(): boolean {
    return this.common !== undefined;
  }

  /** As listed for everybody, if that is known. */
  get toolCount(): number | undefined {
    return this.common?.tools.length;
  }

  get hasVariants(): boolean {
    return this.variants.size > 0;
  }

  /** A session that lacks one of the server's variables does not see it. */
  isVisibleWith(vars: Placement["vars"]): boolean {
    return this.pool.variables.every((name) => vars !== undefined && Object.hasOwn(vars, name));
  }

  canRunAt(placement: Placement): boolean {
    return placement.workingDir !== undefined || !needsDirectory(this.config);
  }

  /** What is known now. Nothing is started. */
  listingFor(placement: Placement): Listing | undefined {
    const own = this.variants.size > 0 && this.canRunAt(placement) ? this.pool.find(placement)?.listing : undefined;
    const listing = own ?? this.common;
    return listing && this.pins ? this.pins.vet(listing) : listing;
  }

  /** Waits for the lists of the instance that would take this placement's calls. Rejects if that cannot give them. */
  async listOwn(placement: Placement): Promise<Listing> {
    const instance = this.pool.instanceFor(placement);
    instance.addUser(placement.sessionKey);
    const listing = await instance.listed();
    await this.learning;
    return listing;
  }

  /** Lists the server for everybody, unless that is under way, failed a moment ago, or needs a session's variables. */
  fill(): Downstream["filling"] {
    if (this.filling || this.closed || Date.now() < this.refillAt || this.pool.variables.length > 0)
      return this.filling;
    clearInterval(this.awaitingLogin);
    const done = this.listInScratch().then(
      () => {
        this.failures = 0;
      },
      (error: unknown) => {
        if (error instanceof LoginNeeded) this.fillAfterLogin(error);
        else this.refillAt = Date.now() + Math.min(LONGEST_REFILL_MS, FIRST_REFILL_MS * 2 ** this.failures++);
      },
    );
    this.filling = { since: Date.now(), done: done.finally(() => (this.filling = undefined)) };
    return this.filling;
  }

  /** As `fill`, for lists that are already known. A shared instance that nobody is using is not left running. */
  async refresh(): Promise<void> {
    // A scratch instance would stop one that may hold a session's state.
    if (this.pool.isFull && !isShared(this.config)) return;
    await this.fill()?.done;
    const shared = isShared(this.config) ? this.pool.instances.get("") : undefined;
    if (shared?.users.size === 0 && shared.work === 0 && this.config.launch.kind === "stdio")
      await this.pool.retire(shared);
  }

  async close(graceful = false): Promise<void> {
    this.closed = true;
    await this.pool.close(graceful);
    await this.filling?.done;
    clearInterval(this.awaitingLogin);
    await Promise.all([this.scratchRemoved, this.learning, this.cache.close()]);
  }

  /** The login happens in another process, and agents should hear of the tools without asking. */
  private fillAfterLogin({ hasLoggedIn }: LoginNeeded): void {
    const check = (): void =>
      void hasLoggedIn().then(
        (has) => has && this.fill(),
        () => {},
      );
    this.awaitingLogin = setInterval(check, LOGIN_CHECK_MS).unref();
  }

  private async loadCache(): Promise<void> {
    if (this.config.unavailable !== undefined || this.pool.variables.length > 0) return;
    const cached = await this.cache.load();
    if (!cached) return;
    await this.pins?.learn(cached);
    this.common ??= cached;
    this.pool.launcher.era = cached.hello.era;
  }

  private async listInScratch(): Promise<void> {
    const directory = tempDirFor(randomBytes(16).toString("hex"));
    const shared = isShared(this.config);
    if (needsDirectory(this.config)) ensureTempDir(directory);
    const placement = this.surroundings.scratchPlacement(needsDirectory(this.config) ? directory : undefined);
    const instance = shared ? this.pool.instanceFor(placement) : this.pool.add(directory, placement);
    if (!shared) this.scratch = instance;
    try {
      await instance.listed(instance.link !== undefined);
      await this.learning;
    } finally {
      if (!shared) this.scratchRemoved = this.pool.retire(instance).then(() => removeTempDir(directory));
    }
  }

  private adopt(instance: Instance, given: Listing): void {
    const isCommon = instance.placement === undefined || instance === this.scratch;
    const before = isCommon ? this.common : (instance.listing ?? this.common);
    // Equal lists are one object, so that whatever is worked out from them is shared too.
    const listing =
      [this.common, ...[...this.variants].map((variant) => variant.listing)].find((known) =>
        sameListing(known, given),
      ) ?? given;
    instance.listing = listing;
    if (isCommon) {
      if (listing !== this.common || this.confirmedAt === 0) this.cache.save(listing);
      this.common = listing;
      this.confirmedAt = Date.now();
    }
    for (const each of isCommon ? this.pool.instances.values() : [instance]) {
      if (each.listing && each.listing !== this.common) this.variants.add(each);
      else this.variants.delete(each);
    }
    const announce = (): void => this.announce(before, listing, isCommon ? undefined : instance.users);
    if (this.pins) this.learning = Promise.all([this.learning, this.pins.learn(listing)]).then(announce);
    else announce();
  }

  private announce(before: Listing | undefined, now: Listing, sessions: ReadonlySet<string> | undefined): void {
    for (const kind of ["tools", "prompts"] as const) {
      const changed = before ? before.digests[kind] !== now.digests[kind] : now[kind].length > 0;
      if (changed) this.surroundings.listChanged(kind, sessions);
    }
  }
}
