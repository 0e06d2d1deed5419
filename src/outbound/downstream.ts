import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { FifoMap } from "toad-cache";
import { delayOf } from "../async/time.js";
import type { ServerConfig } from "../config/config.js";
import type { Failure } from "../errors.js";
import { ensureTempDir, removeTempDir, tempDirFor } from "../platform/temp.js";
import { type CallContext, directoryNotSet, usableDirectory } from "../policy/context.js";
import type { Outcome } from "../protocol/message.js";
import { ANY_AGENT, type Offer, otherEra } from "../protocol/offer.js";
import { AuthRequired } from "./channel.js";
import { CommonLists, mayPass, passingRetryTime } from "./common-lists.js";
import type { Driver } from "./driver.js";
import type { Instance } from "./instance.js";
import { cacheKeyOf } from "./list-cache.js";
import { type Listing, readsDirectory, sameListing } from "./listing.js";
import { Pins } from "./pins.js";
import { Pool } from "./pool.js";
import { usesOAuth } from "./remote/oauth/logins.js";
import { rootsOf } from "./roots.js";
import { isRemote, isShared, needsDirectory, offerFor } from "./scope.js";
import type { ServerDeps } from "./server-deps.js";

const MAX_OFFERS = 32;
const MAX_LAPSED = 1024;

/** One configured server: its instances, and what it is known to offer. */
export class Downstream {
  readonly pool: Pool;
  readonly pins: Pins | undefined;
  /** Lets `check` ask for more of an instance that was started only to be listed, before it is stopped. */
  onListedInScratch: ((instance: Instance) => Promise<void>) | undefined;
  /** What it lists for an instance that any agent may use. `workgate check` fills these. */
  readonly forAnyAgent: CommonLists;
  /** What it lists under other offers, and for sessions that may not use the owner's login. */
  private readonly others = new Map<string, CommonLists>();
  /** Instances whose own lists differ from the common ones. */
  private readonly variants = new Set<Instance>();
  /** The lists that each session had from such an instance, which has stopped since. Its agent may still go by them. */
  private readonly lapsed = new FifoMap<Listing>(MAX_LAPSED);
  /** Instances that were started only to be asked for these lists. */
  private readonly scratch = new WeakMap<Instance, CommonLists>();
  private readonly retrying = new WeakSet<Instance>();
  /** What `close` waits for. */
  private cleaning: Promise<unknown> | undefined;
  private learning: Promise<unknown> | undefined;
  private readonly hasLogin: boolean;
  private isClosed = false;

  constructor(
    readonly config: ServerConfig,
    readonly driver: Driver,
    private readonly deps: ServerDeps,
  ) {
    this.pool = new Pool(config, driver, deps, {
      listed: (instance, listing) => this.adopt(instance, listing),
      joined: (instance, session) => {
        const [common, lapsed] = [this.known(this.listsOf(instance)), this.lapsed.get(session)];
        this.lapsed.delete(session);
        if (lapsed && common) this.announce(lapsed, common, new Set([session]));
        if (instance.listing) this.announce(common, instance.listing, new Set([session]));
      },
      retired: (instance) => {
        // Telling agents now would take away tools that the next instance may well have again.
        if (this.variants.delete(instance) && instance.listing)
          for (const session of instance.users) this.lapsed.set(session, instance.listing);
      },
    });
    this.pins = config.pin ? new Pins(config.name, deps) : undefined;
    this.hasLogin = isRemote(config.launch) && usesOAuth(config.launch) && !isShared(config);
    this.forAnyAgent = this.openLists(ANY_AGENT, false, "");
    this.forAnyAgent.listing = driver.listing;
  }

  /** What it has listed for some agent, if anything. */
  get common(): Listing | undefined {
    return this.forAnyAgent.listing ?? [...this.others.values()].find(({ listing }) => listing)?.listing;
  }

  get hasVariants(): boolean {
    return this.variants.size > 0;
  }

  /** A session that lacks one of the server's variables does not see it. */
  isVisibleWith(vars: CallContext["vars"]): boolean {
    return this.pool.variables.every((name) => vars !== undefined && Object.hasOwn(vars, name));
  }

  canRunAt(context: CallContext): boolean {
    return usableDirectory(context) !== undefined || !needsDirectory(this.config);
  }

  /** Why it cannot take a request from this context. The gateway's own tools always can, since they lead out of a bad directory. */
  faultOfDirectory(context: CallContext): Failure | undefined {
    if (context.broken && !this.config.internal) return context.broken;
    return this.canRunAt(context) ? undefined : directoryNotSet(context);
  }

  /** Whether a request to it is worth asking a modern client for its roots. */
  get wantsDirectory(): boolean {
    const { launch, pathArguments, commandArguments } = this.config;
    return !isRemote(launch) || pathArguments.length + commandArguments.length > 0 || readsDirectory(this.common);
  }

  /** Whether it would have to be reached in a directory that the client's roots may yet overrule. */
  awaitsRoots({ tentative }: CallContext): boolean {
    return tentative && !isShared(this.config) && this.wantsDirectory;
  }

  /** It could not be listed for everybody, so only a session's own instance can say what it offers. */
  listsOnlyForSessions(context: CallContext): boolean {
    const lists = this.listsFor(context);
    return !this.known(lists) && !lists.filling && !isShared(this.config);
  }

  /** The lists that this context shares with all whose agents can do the same. */
  listsFor(context: CallContext): CommonLists {
    const running = isShared(this.config) ? this.pool.instances.get("") : undefined;
    return this.listsUnder(running?.offer ?? offerFor(this.config, context), context.pinned);
  }

  /** What is known now. Nothing is started. */
  listingFor(context: CallContext): Listing | undefined {
    const listing = this.driver.listing ?? this.ownListing(context) ?? this.known(this.listsFor(context));
    return listing && this.pins ? this.pins.vet(listing) : listing;
  }

  /** Whether `listingFor` gives what the server has said to such an agent, and not other lists in their place. */
  isListedFor(context: CallContext): boolean {
    return (this.ownListing(context) ?? this.listsFor(context).listing) !== undefined;
  }

  /** The gateway's own answer to a modern server that asks for roots. Without one, the agent is asked. */
  rootsFor(context: CallContext): Outcome | undefined {
    return rootsOf(this.config, context, this.pool.find(context)?.link?.hello ?? this.common?.hello);
  }

  /** Waits for the lists of the instance that would take this context's calls. Rejects if that cannot give them. */
  async listOwn(context: CallContext): Promise<Listing> {
    const instance = this.pool.instanceFor(context);
    instance.addUser(context);
    const listing = await instance.listed().catch((error: unknown) => {
      if (this.pool.variables.length > 0) void this.keepTrying(instance, error);
      throw error;
    });
    await this.learning;
    return listing;
  }

  /** As `Instance.catchUp`, for the instance that would take this context's calls. Nothing is started. */
  catchUp(context: CallContext): Promise<Listing> | undefined {
    if (this.driver.listing || this.pool.instances.size === 0 || !this.canRunAt(context)) return undefined;
    return this.pool.find(context)?.catchUp();
  }

  /** Fills the common lists, unless that is under way, failed a moment ago, or needs a session's variables. */
  fill(context?: CallContext): CommonLists["filling"] {
    if (this.pool.variables.length > 0) return undefined;
    return (context ? this.listsFor(context) : this.forAnyAgent).fill();
  }

  /** As `fill`, for lists that are already known. A shared program that nobody is using is not left running. */
  async refresh(context: CallContext): Promise<void> {
    // A scratch instance would stop one that may hold a session's state.
    if (this.pool.isFull && !isShared(this.config)) return;
    await this.fill(context)?.done;
    const shared = isShared(this.config) ? this.pool.instances.get("") : undefined;
    if (shared?.users.size === 0 && shared.work === 0 && this.config.launch.kind === "stdio")
      await this.pool.retire(shared);
  }

  /** Lists the server at once, whatever has failed before, and leaves the outcome in `pool.lastError`. */
  async tryNow(): Promise<void> {
    for (const instance of this.pool.instances.values()) instance.clearBackoff();
    if (this.pool.variables.length > 0) return;
    const wanted = [...this.others.values()].filter(({ failures }) => failures > 0);
    await Promise.all([this.forAnyAgent, ...wanted].map(async (lists) => lists.fill(true)?.done));
  }

  /** Stops every instance, and then does as `tryNow`. Subscriptions carry on with their instance's next call. */
  async restart(): Promise<void> {
    const stop = (instance: Instance): Promise<void> => {
      this.pool.reportLoss(instance, "was restarted by the user");
      const isKept = instance.link && !instance.watchers.isEmpty;
      return isKept ? instance.suspend().then(() => this.pool.becameIdle(instance)) : this.pool.retire(instance);
    };
    await Promise.all([...this.pool.instances.values()].map(stop));
    await this.forAnyAgent.filling?.done;
    await this.tryNow();
  }

  async close(graceful = false): Promise<void> {
    this.isClosed = true;
    const closing = [this.forAnyAgent, ...this.others.values()].map((lists) => lists.close());
    await Promise.all([this.pool.close(graceful), ...closing]);
    await Promise.all([this.cleaning, this.learning]);
  }

  private ownListing(context: CallContext): Listing | undefined {
    return this.variants.size > 0 && this.canRunAt(context) ? this.pool.find(context)?.listing : undefined;
  }

  /** Until an offer has lists of its own, those for any agent stand in, unless they may have been read with a login. */
  private known(lists: CommonLists): Listing | undefined {
    return lists.listing ?? (lists.isAnonymous ? undefined : this.forAnyAgent.listing);
  }

  private listsOf(instance: Instance): CommonLists {
    return this.scratch.get(instance) ?? this.listsUnder(instance.offer, instance.context?.pinned === true);
  }

  private listsUnder(offer: Offer, pinned: boolean): CommonLists {
    const isAnonymous = pinned && this.hasLogin;
    const variant = isAnonymous ? `${offer.key} anonymous` : offer.key;
    const known = variant === "" || this.isClosed ? this.forAnyAgent : this.others.get(variant);
    if (known && known.isAnonymous === isAnonymous) return known;
    const [oldest] = this.others.size >= MAX_OFFERS ? this.others : [];
    if (oldest && this.others.delete(oldest[0]))
      this.cleaning = Promise.all([this.cleaning, oldest[1].close()]).then(() => {});
    const lists = this.openLists(offer, isAnonymous, variant);
    if (this.isClosed) void lists.close();
    else this.others.set(variant, lists);
    return lists;
  }

  private openLists(offer: Offer, isAnonymous: boolean, variant: string): CommonLists {
    const { config, driver, deps } = this;
    const keyOf = (each: string): string | undefined =>
      this.pool.variables.length > 0 ? undefined : cacheKeyOf(config, driver, each);
    const lists: CommonLists = new CommonLists(
      {
        cacheKey: keyOf(variant),
        otherEraKey: offer === ANY_AGENT ? undefined : keyOf(variant.replace(offer.era, otherEra(offer.era))),
        isRemote: isRemote(config.launch),
        list: () => this.listInScratch(lists, offer),
        found: async (cached, isOwn) => {
          await this.pins?.learn(cached);
          if (isOwn) driver.expect?.(cached.hello, offer);
        },
      },
      deps,
      isAnonymous,
    );
    return lists;
  }

  private async listInScratch(lists: CommonLists, offer: Offer): Promise<void> {
    const directory = tempDirFor(randomUUID());
    const shared = isShared(this.config);
    if (needsDirectory(this.config)) ensureTempDir(directory);
    const context = this.deps.listingContext(needsDirectory(this.config) ? directory : undefined);
    const instance = shared
      ? (this.pool.instances.get("") ?? this.pool.add("", undefined, offer))
      : this.pool.add(directory, { ...context, pinned: lists.isAnonymous }, offer);
    if (!shared) this.scratch.set(instance, lists);
    try {
      await instance.listed(instance.link !== undefined);
      await this.learning;
      await this.onListedInScratch?.(instance);
    } finally {
      const removed = !shared && this.pool.retire(instance).then(() => removeTempDir(directory));
      this.cleaning = Promise.all([this.cleaning, removed]).then(() => {});
    }
  }

  /** A server that needs a session's variables has no common lists, so that session's instance is tried again. */
  private async keepTrying(instance: Instance, firstError: unknown): Promise<void> {
    if (this.retrying.has(instance)) return;
    this.retrying.add(instance);
    const isWorthTrying = (error: unknown): boolean =>
      error !== undefined && !(error instanceof AuthRequired) && mayPass(error, isRemote(this.config.launch));
    for (let error = firstError, failures = 0; isWorthTrying(error); failures++) {
      await sleep(delayOf((passingRetryTime(error, failures) - Date.now()) / 1000), undefined, { ref: false });
      if (instance.listing || this.pool.instances.get(instance.key) !== instance) break;
      error = await instance.listed().then(
        () => undefined,
        (next: unknown) => next,
      );
    }
    this.retrying.delete(instance);
  }

  private adopt(instance: Instance, given: Listing): void {
    this.pool.lastError = undefined;
    const lists = this.listsOf(instance);
    const isCommon = instance.context === undefined || this.scratch.has(instance);
    const before = (isCommon ? undefined : instance.listing) ?? this.known(lists);
    const wasDown = !before && (lists.failures > 0 || this.retrying.has(instance));
    // Equal lists are one object, so that whatever is worked out from them is shared too.
    const candidates = [lists, this.forAnyAgent, ...this.variants].map(({ listing }) => listing);
    const listing = candidates.find((known) => sameListing(known, given)) ?? given;
    instance.listing = listing;
    if (isCommon) lists.confirm(listing);
    for (const each of isCommon ? this.pool.instances.values() : [instance]) {
      // A server that changed its lists unannounced has probably changed them for its running instances too.
      if (each !== instance && before !== listing && this.listsOf(each) === lists) each.doubtLists();
      if (each.listing && each.listing !== this.listsOf(each).listing) this.variants.add(each);
      else this.variants.delete(each);
    }
    const sessions = isCommon ? undefined : instance.users;
    if (wasDown && listing.hello.capabilities.resources) this.deps.listChanged("resources", sessions);
    const announce = (): void => this.announce(before, listing, sessions);
    if (!this.pins) return announce();
    this.learning = Promise.all([this.learning, this.pins.learn(listing)]).then(announce);
    // New tools are withheld until they are pinned, and some agents ask for the list only once.
    lists.waitFor(this.learning);
  }

  private announce(before: Listing | undefined, now: Listing, sessions: ReadonlySet<string> | undefined): void {
    for (const kind of ["tools", "prompts"] as const) {
      const changed = before ? before.digests[kind] !== now.digests[kind] : now[kind].length > 0;
      if (changed) this.deps.listChanged(kind, sessions);
    }
  }
}
