import { closeSync, openSync } from "node:fs";
import { backoffMs } from "../async/backoff.js";
import { Cancellation, Withdrawn } from "../async/cancellation.js";
import { FairSemaphore } from "../async/fair-semaphore.js";
import { awakeNow, coalesced, IdleTimer, within } from "../async/time.js";
import type { ServerConfig } from "../config/config.js";
import { Failure, messageOf } from "../errors.js";
import { hasHeadroom } from "../platform/headroom.js";
import { type CallContext, usableDirectory } from "../policy/context.js";
import { memberNamed } from "../protocol/members.js";
import type { Outcome } from "../protocol/message.js";
import type { Offer } from "../protocol/offer.js";
import { checkStillThere } from "../session/directory.js";
import { AuthRequired, retryTimeAfter, SessionLost, unavailable } from "./channel.js";
import type { Driver } from "./driver.js";
import type { Caller, Link, LinkEvents, Outgoing } from "./link.js";
import { type Listing, readListing, readResources } from "./listing.js";
import type { LostState } from "./lost-state.js";
import { ResourceLists } from "./resource-lists.js";
import { offersRoots } from "./roots.js";
import type { ServerDeps } from "./server-deps.js";
import { type Watcher, Watchers } from "./watchers.js";

export const WAS_STOPPED = "was stopped before the call was sent. Try again.";
const FIRST_RETRY_MS = 250;
const MAX_RETRY_MS = 30_000;
const MAX_VISITORS = 1024;
const WARM_UP_MS = 1000;
const RELISTING_PAUSE_MS = 200;

/** What an instance needs of the pool that it belongs to. */
export interface InstanceOwner {
  readonly server: ServerConfig;
  readonly deps: ServerDeps;
  readonly driver: Driver;
  readonly lostState: LostState;
  readonly events: InstanceEvents;
  /** Resolves when there is room for one more running instance. */
  admit(instance: Instance, until: Cancellation): Promise<void>;
  hasRoomFor(instance: Instance): boolean;
  /** It has no more work, or has stopped. */
  becameIdle(instance: Instance): void;
  reportLoss(instance: Instance, what: string): void;
  retire(instance: Instance): Promise<void>;
  failed(message: string): void;
}

export interface InstanceEvents {
  listed(instance: Instance, listing: Listing): void;
  joined(instance: Instance, session: string): void;
  retired(instance: Instance): void;
}

/** One process of a server, or one connection to it. It starts on first use, and again after it has died. */
export class Instance {
  /** Keys of the live sessions that have used it. */
  readonly users = new Set<string>();
  /** Addresses of the sessions that have used it and have not ended, idle ones too. */
  readonly visitors = new Set<string>();
  readonly watchers = new Watchers(() => (this.owner.hasRoomFor(this) ? this.ready() : undefined));
  link: Link | undefined;
  listing: Listing | undefined;
  readonly resources = new ResourceLists(() =>
    this.whileBusy(() =>
      this.withLink(this.lifetime, (link) => readResources(link, this.owner.server, this.owner.deps.log)),
    ),
  );
  /** Calls and listings under way or waiting. */
  work = 0;
  usedAt = awakeNow();
  /** Whether the running process has been sent a call, and so may hold a session's state. */
  hasServedCalls = false;
  private readonly lifetime = new Cancellation();
  private readonly turns: FairSemaphore;
  /** An open directory keeps its inode number, so one made again in its place is seen to be new. */
  private heldDirectory: number | undefined;
  private readonly idleTimer: IdleTimer | undefined;
  /** The link that is ending, so that a second `stop` can wait for it, or cut it short. */
  private lastLink: Link | undefined;
  private starting: Promise<Link> | undefined;
  /** The server turned down the credential of the last request. */
  private isRejected = false;
  private warmingUp: Promise<unknown> | undefined;
  /** The newest listing, unless it failed or the lists may have changed since it began. */
  private relisting: Promise<Listing> | undefined;
  private listingsBegun = 0;
  private newestListing = 0;
  private lastFailure: { failure: Failure; count: number; retryAt: number } | undefined;

  constructor(
    private readonly owner: InstanceOwner,
    readonly key: string,
    /** Absent for a shared instance. */
    readonly context: CallContext | undefined,
    readonly offer: Offer,
  ) {
    const { server } = owner;
    this.turns = new FairSemaphore(server.concurrency);
    if (server.idleSeconds !== Infinity)
      this.idleTimer = new IdleTimer(server.idleSeconds * 1000, () => this.checkIdle());
    this.holdDirectory();
  }

  get state(): "running" | "starting" | "failed" | "stopped" {
    if (this.link) return this.isRejected ? "failed" : "running";
    return this.starting ? "starting" : this.lastFailure ? "failed" : "stopped";
  }

  get isRetired(): boolean {
    return this.lifetime.reason !== undefined;
  }

  addUser({ sessionKey, sessionAddress }: CallContext): void {
    if (this.users.size === this.users.add(sessionKey).size) return;
    // Past the bound, a name that no session has keeps the set from ever running empty.
    if (this.context) this.visitors.add(this.visitors.size < MAX_VISITORS ? sessionAddress : "others");
    this.owner.events.joined(this, sessionKey);
  }

  /** The call's directory is checked again if it has had to wait. */
  async call(outgoing: Outgoing & { caller: Caller; cancellation: Cancellation }): Promise<Outcome> {
    const { caller, cancellation } = outgoing;
    const { context } = caller;
    const { lostState } = this.owner;
    // A call that brings a server's own state back has already begun to run.
    const hold = <T>(waiting: Promise<T>): Promise<T> =>
      memberNamed(outgoing.params, "requestState") ? waiting : cancellation.hold(waiting);
    this.work++;
    this.addUser(context);
    try {
      const turn = this.turns.enter(caller.session, cancellation);
      const ready = turn || this.warmingUp ? undefined : this.link;
      if (turn) await hold(turn);
      try {
        if (!this.link) await hold(cancellation.race(this.ready()));
        if (this.warmingUp) await hold(this.warmingUp);
        const outcome = await this.withLink(cancellation, (link) => {
          if (link !== ready) {
            cancellation.check();
            checkStillThere(context);
          }
          this.hasServedCalls = true;
          return link.request(outgoing);
        });
        return lostState.isEmpty ? outcome : lostState.explain(context, outcome);
      } finally {
        this.turns.leave();
      }
    } catch (error) {
      throw lostState.explainError(context, error);
    } finally {
      this.endWork();
    }
  }

  /** The lists as the running server gives them. It is started if need be, and with `fresh` asked again. */
  listed(fresh = false): Promise<Listing> {
    return this.whileBusy(async () => {
      await this.ready();
      return fresh || !this.relisting ? this.relist() : this.relisting;
    });
  }

  /** The lists may have changed, so whoever wants them next has them read again. */
  doubtLists(): void {
    this.relisting = undefined;
  }

  /** Gives something to wait for only if the running server's lists may be newer than `listing`. */
  catchUp(): Promise<Listing> | undefined {
    if (!this.link) return undefined;
    return this.relisting && this.newestListing === this.listingsBegun ? undefined : (this.relisting ?? this.relist());
  }

  watch(uri: string, watcher: Watcher): Promise<() => void> {
    return this.whileBusy(() => this.withLink(this.lifetime, (link) => this.watchers.add(link, uri, watcher)));
  }

  /** Ends the process or connection. The next call starts another. */
  async suspend(): Promise<void> {
    const { link } = this;
    if (link) this.forget(link);
    await link?.close();
  }

  /** Lets the next use try to start it at once. */
  clearBackoff(): void {
    if (this.lastFailure) this.lastFailure.retryAt = 0;
  }

  /** Stops it for good. With `graceful`, calls in flight may finish. */
  async stop(graceful = false): Promise<void> {
    this.idleTimer?.stop();
    if (this.heldDirectory !== undefined) closeSync(this.heldDirectory);
    this.heldDirectory = undefined;
    this.lifetime.cancel(new Withdrawn("The instance was stopped."));
    this.watchers.close();
    await this.starting?.catch(() => {});
    this.lastLink = this.link ?? this.lastLink;
    this.link = undefined;
    await this.lastLink?.close(graceful);
  }

  private async withLink<T>(cancellation: Cancellation, use: (link: Link) => Promise<T>, again = true): Promise<T> {
    const link = this.link ?? (await cancellation.race(this.ready()));
    try {
      const result = await use(link);
      this.isRejected = false;
      return result;
    } catch (error) {
      if (error instanceof AuthRequired && !this.isRejected) {
        this.isRejected = true;
        this.owner.failed(error.message);
      }
      if (!(error instanceof SessionLost)) throw error;
      this.forget(link);
      void link.close(true);
      if (again) return this.withLink(cancellation, use, false);
      throw unavailable(this.owner.server.name, "keeps losing its session. The call did not run.");
    }
  }

  private async ready(): Promise<Link> {
    const { server } = this.owner;
    if (this.link) return this.link;
    if (server.unavailable !== undefined) throw unavailable(server.name, `is unavailable: ${server.unavailable}`);
    if (this.isRetired) throw unavailable(server.name, WAS_STOPPED);
    if (this.lastFailure && Date.now() < this.lastFailure.retryAt) throw this.lastFailure.failure;
    this.starting ??= this.whileBusy(() => this.start()).finally(() => (this.starting = undefined));
    return this.starting.catch((error: unknown) => {
      throw this.isRetired ? unavailable(server.name, WAS_STOPPED) : error;
    });
  }

  private async start(): Promise<Link> {
    const { owner } = this;
    await owner.admit(this, this.lifetime);
    if (this.context) checkStillThere(this.context);
    let link: Link | undefined;
    try {
      this.lifetime.check();
      if (this.heldDirectory === undefined) this.holdDirectory();
      const events = this.eventsOf(() => link);
      link = await owner.driver.start(this.context, events, this.lifetime, this.offer);
    } catch (error) {
      const failure =
        error instanceof Failure ? error : unavailable(owner.server.name, `did not start: ${messageOf(error)}`);
      const count = this.lastFailure?.count ?? 0;
      const awaitsLogin = failure instanceof AuthRequired && failure.hasLoggedIn;
      const retryAt = awaitsLogin ? 0 : retryTimeAfter(failure, backoffMs(count, FIRST_RETRY_MS, MAX_RETRY_MS));
      this.lastFailure = { failure, count: count + 1, retryAt };
      if (!this.isRetired) owner.failed(failure.message);
      throw failure;
    }
    const { workingDir } = this.context ?? {};
    owner.deps.log.debug("A server started", { server: owner.server.name, era: link.hello.era, workingDir });
    this.link = link;
    this.lastFailure = undefined;
    this.watchers.renew(link);
    // A new session would be listed in its turn, so a server that forgets each one would be greeted without end.
    const listed = this.relist(false).then(
      () => link.confirmRoots?.(),
      () => {},
    );
    // A legacy server asks for its roots once it is initialized, and should have them before its first call.
    if (link.hello.era === "legacy" && offersRoots(owner.server, this.context))
      this.warmingUp = within(WARM_UP_MS, listed).finally(() => (this.warmingUp = undefined));
    return link;
  }

  private relist(mayReconnect = true): Promise<Listing> {
    const { server, deps } = this.owner;
    const number = ++this.listingsBegun;
    const promptsFailed = (): Listing["prompts"] => {
      this.doubtLists();
      return this.listing?.prompts ?? [];
    };
    const read = (link: Link): Promise<Listing> => readListing(link, server, deps.log, promptsFailed);
    const relisting = this.withLink(this.lifetime, read, mayReconnect).then(
      (listing) => {
        // Somebody may be waiting for this one, so it counts even if a later one is under way.
        if (number > this.newestListing && !this.isRetired) {
          this.newestListing = number;
          this.owner.events.listed(this, listing);
        }
        return listing;
      },
      (error: unknown) => {
        if (this.relisting === relisting) this.relisting = undefined;
        if (this.link && !this.isRetired && !this.isRejected)
          this.owner.failed(`Server '${server.name}' could not list its tools: ${messageOf(error)}`);
        throw error;
      },
    );
    this.relisting = relisting;
    return relisting;
  }

  private eventsOf(linkOf: () => Link | undefined): LinkEvents {
    const { server, deps } = this.owner;
    const relist = coalesced(RELISTING_PAUSE_MS, async () => {
      await this.catchUp();
    });
    const announceResources = coalesced(RELISTING_PAUSE_MS, () =>
      deps.listChanged("resources", this.context && this.users),
    );
    return {
      listChanged: (kind) => {
        if (kind === "resources") {
          this.resources.forget();
          return announceResources();
        }
        this.doubtLists();
        relist();
      },
      resourceUpdated: (params, subscribed) => this.watchers.deliver(params, subscribed),
      updatesMissed: (uri) => this.watchers.announce(uri),
      stray: (method, params) => {
        if (server.scope === "session" && this.context) deps.notify(this.context.sessionKey, method, params);
        // Under `wrap`, every session is the one agent's, so it is told once.
        else if (deps.passthrough && this.users.size > 0) deps.notify([...this.users].at(-1) as string, method, params);
      },
      closed: (reason) => {
        const link = linkOf();
        if (!link || this.link !== link) return;
        // A call in flight is told of the death itself.
        if (this.work === 0) this.owner.reportLoss(this, reason);
        this.forget(link);
        if (!this.isRetired) this.owner.failed(`Server '${server.name}' ${reason}.`);
        this.owner.becameIdle(this);
      },
    };
  }

  private holdDirectory(): void {
    const directory = this.context && usableDirectory(this.context);
    try {
      // An instance that could not start anyway must not take one of the last descriptors.
      if (directory !== undefined && hasHeadroom()) this.heldDirectory = openSync(directory, "r");
    } catch {
      // Windows cannot open a directory, and does not reuse its file ids either.
    }
  }

  private forget(link: Link): void {
    if (this.link !== link) return;
    this.lastLink = link;
    this.hasServedCalls = false;
    this.link = this.relisting = undefined;
    this.resources.forget();
    this.watchers.awaitRenewal();
  }

  private async whileBusy<T>(work: () => Promise<T>): Promise<T> {
    this.work++;
    try {
      return await work();
    } finally {
      this.endWork();
    }
  }

  private endWork(): void {
    if (--this.work > 0) return;
    this.usedAt = awakeNow();
    this.idleTimer?.refresh();
    this.owner.becameIdle(this);
  }

  private checkIdle(): void {
    if (this.work > 0) return;
    // One that failed to start is remembered until its next try, or a short idle time would undo the backoff.
    if (!this.watchers.isEmpty || Date.now() < (this.lastFailure?.retryAt ?? 0)) return this.idleTimer?.refresh();
    this.owner.reportLoss(this, `was stopped after ${this.owner.server.idleSeconds} s without a call (idleSeconds)`);
    void this.owner.retire(this);
  }
}
