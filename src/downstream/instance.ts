import { Cancellation, Withdrawn } from "../cancellation.js";
import type { ServerConfig } from "../config/config.js";
import { Failure, messageOf } from "../errors.js";
import type { Outcome } from "../protocol/message.js";
import type { ListKind } from "../protocol/versions.js";
import { coalesced, delayOf } from "../time.js";
import { LoginNeeded, SessionLost } from "./channel.js";
import type { Launcher } from "./launch.js";
import type { Caller, Link, LinkEvents, Outgoing } from "./link.js";
import { type Listing, type Resources, readListing, readResources } from "./listing.js";
import type { Placement } from "./placement.js";
import type { Surroundings } from "./surroundings.js";
import { Turns } from "../turns.js";
import { type Watcher, Watchers } from "./watchers.js";

const FIRST_RETRY_MS = 250;
const LONGEST_RETRY_MS = 30_000;
const RELISTING_PAUSE_MS = 200;

/** What an instance needs of the pool that it belongs to. */
export interface Keeper {
  readonly server: ServerConfig;
  readonly surroundings: Surroundings;
  readonly launcher: Launcher;
  /** Resolves when there is room for one more running instance. */
  admit(instance: Instance, until: Cancellation): Promise<void>;
  /** It has no more work, or has stopped. */
  rested(instance: Instance): void;
  retire(instance: Instance): Promise<void>;
  listed(instance: Instance, listing: Listing): void;
  joined(instance: Instance, session: string): void;
  failed(message: string): void;
}

/** One process of a server, or one connection to it. It starts on first use, and again after it has died. */
export class Instance {
  /** Keys of the live sessions that have used it. */
  readonly users = new Set<string>();
  readonly watchers = new Watchers();
  link: Link | undefined;
  listing: Listing | undefined;
  /** What it last gave, to stand in while it is slow to give them again. */
  lastResources: Resources | undefined;
  /** Calls and listings under way or waiting. */
  work = 0;
  usedAt = Date.now();
  private readonly lifetime = new Cancellation();
  private readonly turns: Turns;
  private readonly idleTimer: NodeJS.Timeout | undefined;
  /** The link that is ending, so that a second `stop` can wait for it, or cut it short. */
  private lastLink: Link | undefined;
  private starting: Promise<Link> | undefined;
  private relisting: Promise<Listing> | undefined;
  private listingsBegun = 0;
  private newestListing = 0;
  private resourceLists: Promise<Resources> | undefined;
  private setback: { failure: Failure; count: number; retryAt: number } | undefined;

  constructor(
    private readonly keeper: Keeper,
    readonly key: string,
    /** Absent for a shared instance. */
    readonly placement: Placement | undefined,
  ) {
    const { server } = keeper;
    this.turns = new Turns(server.concurrency);
    // A bundled server keeps sessions' terminals, and costs nothing while it waits.
    if (server.launch.kind !== "builtin")
      this.idleTimer = setTimeout(() => this.checkIdle(), delayOf(server.idleSeconds)).unref();
  }

  get state(): "running" | "starting" | "failed" | "stopped" {
    if (this.link) return "running";
    return this.starting ? "starting" : this.setback ? "failed" : "stopped";
  }

  addUser(session: string): void {
    if (this.users.size < this.users.add(session).size) this.keeper.joined(this, session);
  }

  /** `placement` is the call's own, which is checked again if the call has had to wait. */
  async call(
    outgoing: Outgoing & { caller: Caller; cancellation: Cancellation },
    placement: Placement,
  ): Promise<Outcome> {
    const { caller, cancellation } = outgoing;
    this.work++;
    this.addUser(caller.session);
    try {
      const turn = this.turns.enter(caller.session, cancellation);
      const ready = turn ? undefined : this.link;
      if (turn) await turn;
      try {
        return await this.withLink(cancellation, (link) => {
          if (link !== ready) placement.checkAfterWait();
          return link.request(outgoing);
        });
      } finally {
        this.turns.leave();
      }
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

  /** With `fresh`, the server is asked again even if it announced no change. */
  resources(fresh: boolean): Promise<Resources> {
    if (fresh || !this.resourceLists) {
      const lists = this.whileBusy(() => this.withLink(this.lifetime, readResources));
      lists.then(
        (given) => (this.lastResources = given),
        () => {
          if (this.resourceLists === lists) this.resourceLists = undefined;
        },
      );
      this.resourceLists = lists;
    }
    return this.resourceLists;
  }

  watch(uri: string, watcher: Watcher): Promise<() => void> {
    return this.whileBusy(() => this.withLink(this.lifetime, (link) => this.watchers.add(link, uri, watcher)));
  }

  /** For good. With `graceful`, calls in flight may finish. */
  async stop(graceful = false): Promise<void> {
    clearTimeout(this.idleTimer);
    this.lifetime.cancel(new Withdrawn("The instance was stopped."));
    await this.starting?.catch(() => {});
    this.lastLink = this.link ?? this.lastLink;
    this.link = undefined;
    await this.lastLink?.close(graceful);
  }

  private async withLink<T>(cancellation: Cancellation, use: (link: Link) => Promise<T>, again = true): Promise<T> {
    const link = this.link ?? (await cancellation.race(this.ready()));
    try {
      return await use(link);
    } catch (error) {
      if (!(error instanceof SessionLost)) throw error;
      this.forget(link);
      void link.close(true);
      if (again) return this.withLink(cancellation, use, false);
      throw new Failure(
        "server_unavailable",
        `Server '${this.keeper.server.name}' keeps losing its session. The call did not run.`,
      );
    }
  }

  private async ready(): Promise<Link> {
    const { name, unavailable } = this.keeper.server;
    if (this.link) return this.link;
    if (unavailable !== undefined)
      throw new Failure("server_unavailable", `Server '${name}' is unavailable: ${unavailable}`);
    if (this.lifetime.reason)
      throw new Failure("server_unavailable", `Server '${name}' was stopped before the call was sent. Try again.`);
    if (this.setback && Date.now() < this.setback.retryAt) throw this.setback.failure;
    this.starting ??= this.whileBusy(() => this.start()).finally(() => (this.starting = undefined));
    return this.starting;
  }

  private async start(): Promise<Link> {
    const { keeper } = this;
    await keeper.admit(this, this.lifetime);
    this.placement?.checkAfterWait();
    let link: Link | undefined;
    try {
      this.lifetime.check();
      link = await keeper.launcher.start(
        this.placement,
        this.eventsOf(() => link),
        this.lifetime,
      );
    } catch (error) {
      const failure =
        error instanceof Failure
          ? error
          : new Failure("server_unavailable", `Server '${keeper.server.name}' did not start: ${messageOf(error)}`);
      const count = (this.setback?.count ?? 0) + 1;
      this.setback = {
        failure,
        count,
        retryAt:
          failure instanceof LoginNeeded
            ? 0
            : Date.now() + Math.min(LONGEST_RETRY_MS, FIRST_RETRY_MS * 2 ** (count - 1)),
      };
      if (!this.lifetime.reason) keeper.failed(failure.message);
      throw failure;
    }
    keeper.surroundings.log.debug("A server started", {
      server: keeper.server.name,
      era: link.hello.era,
      workingDir: this.placement?.workingDir,
    });
    this.link = link;
    this.setback = undefined;
    this.watchers.renew(link);
    this.relist().catch(() => {});
    return link;
  }

  private relist(): Promise<Listing> {
    const { server, surroundings } = this.keeper;
    const number = ++this.listingsBegun;
    const relisting = this.withLink(this.lifetime, (link) => readListing(link, server.name, surroundings.log)).then(
      (listing) => {
        // Somebody may be waiting for this one, so it counts even if a later one is under way.
        if (number > this.newestListing) {
          this.newestListing = number;
          this.keeper.listed(this, listing);
        }
        return listing;
      },
      (error: unknown) => {
        if (this.relisting === relisting) this.relisting = undefined;
        if (this.link && !this.lifetime.reason)
          this.keeper.failed(`Server '${server.name}' could not list its tools: ${messageOf(error)}`);
        throw error;
      },
    );
    this.relisting = relisting;
    return relisting;
  }

  private eventsOf(linkOf: () => Link | undefined): LinkEvents {
    const { server, surroundings } = this.keeper;
    const relist = coalesced(RELISTING_PAUSE_MS, async () => {
      if (this.link) await this.relist();
    });
    const announceResources = coalesced(RELISTING_PAUSE_MS, () =>
      surroundings.listChanged("resources", this.placement && this.users),
    );
    return {
      listChanged: (kind: ListKind) => {
        if (kind !== "resources") return relist();
        this.resourceLists = undefined;
        announceResources();
      },
      resourceUpdated: (params) => this.watchers.deliver(params),
      stray: (method, params) => {
        if (server.scope === "session" && this.placement)
          surroundings.notify(this.placement.sessionKey, method, params);
      },
      closed: (reason) => {
        const link = linkOf();
        if (!link || this.link !== link) return;
        this.forget(link);
        if (!this.lifetime.reason) this.keeper.failed(`Server '${server.name}' ${reason}.`);
        this.keeper.rested(this);
      },
    };
  }

  private forget(link: Link): void {
    if (this.link !== link) return;
    this.lastLink = link;
    this.link = this.relisting = this.resourceLists = undefined;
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
    this.usedAt = Date.now();
    this.idleTimer?.refresh();
    this.keeper.rested(this);
  }

  private checkIdle(): void {
    if (this.work > 0) return;
    // One that failed to start is remembered until its next try, or a short idle time would undo the backoff.
    if (!this.watchers.isEmpty || Date.now() < (this.setback?.retryAt ?? 0)) this.idleTimer?.refresh();
    else void this.keeper.retire(this);
  }
}
