import { backoffMs } from "../async/backoff.js";
import { Cancellation, Withdrawn } from "../async/cancellation.js";
import type { Member } from "../protocol/json.js";
import { member, stringAt } from "../protocol/members.js";
import { INVALID_REQUEST, RpcError } from "../protocol/message.js";
import type { Link } from "./link.js";

export type Watcher = (params: readonly Member[]) => void;

interface Watch {
  readonly watchers: Set<Watcher>;
  readonly until: Cancellation;
  subscribed: Promise<void>;
}

const MAX_WATCHED = 10_000;
const FIRST_RESTART_MS = 500;
const MAX_RESTART_MS = 30_000;

/** One instance's resource subscriptions. The server hears of each URI once, however many sessions watch it. */
export class Watchers {
  private readonly byUri = new Map<string, Watch>();
  private restarts = 0;
  private upSince = Infinity;
  private timer: NodeJS.Timeout | undefined;

  /** `restart` starts the instance's server again, and gives nothing if there is no room for it. */
  constructor(private readonly restart: () => Promise<Link> | undefined) {}

  get isEmpty(): boolean {
    return this.byUri.size === 0;
  }

  /** Gives a function that stops watching. */
  async add(link: Link, uri: string, watcher: Watcher): Promise<() => void> {
    const watch = this.byUri.get(uri) ?? this.begin(link, uri);
    watch.watchers.add(watcher);
    const stop = (): void => {
      if (!watch.watchers.delete(watcher) || watch.watchers.size > 0) return;
      this.byUri.delete(uri);
      watch.until.cancel(new Withdrawn("Nobody watches it any more."));
    };
    await watch.subscribed.catch((error: unknown) => {
      stop();
      throw error;
    });
    return stop;
  }

  /** A process that replaces another knows nothing of its subscriptions, and nobody has heard what changed in between. */
  renew(link: Link): void {
    clearTimeout(this.timer);
    this.upSince = Date.now();
    for (const [uri, watch] of this.byUri) {
      const announce = (): void => this.announce(uri);
      watch.subscribed = link.subscribe(uri, watch.until).then(announce, announce);
    }
  }

  /** The server has gone. A subscriber may never make another call, so it is started again without one. */
  awaitRenewal(): void {
    if (Date.now() - this.upSince > MAX_RESTART_MS) this.restarts = 0;
    this.upSince = Infinity;
    clearTimeout(this.timer);
    if (this.isEmpty) return;
    const tryAgain = async (): Promise<void> => {
      if (!this.isEmpty && !(await this.restart()?.catch(() => {}))) this.awaitRenewal();
    };
    this.timer = setTimeout(
      () => void tryAgain(),
      backoffMs(this.restarts++, FIRST_RESTART_MS, MAX_RESTART_MS),
    ).unref();
  }

  /** Says that a resource, or each one, may have changed unheard. */
  announce(only?: string): void {
    for (const uri of only === undefined ? this.byUri.keys() : [only])
      for (const watcher of this.byUri.get(uri)?.watchers ?? []) watcher([member("uri", uri)]);
  }

  /** The instance has stopped for good. Each subscription finds another with its session's next request. */
  close(): void {
    clearTimeout(this.timer);
    this.announce();
    this.byUri.clear();
  }

  /** An update may name something below the resource that is watched. */
  deliver(params: readonly Member[], subscribed?: string): void {
    const updated = stringAt(params, "uri") ?? "";
    for (const [uri, { watchers }] of this.byUri) {
      const concerned =
        updated === uri ||
        (updated.startsWith(uri) && (uri.endsWith("/") || "/#?".includes(updated.charAt(uri.length))));
      if (subscribed === undefined ? concerned : uri === subscribed) for (const watcher of watchers) watcher(params);
    }
  }

  private begin(link: Link, uri: string): Watch {
    if (this.byUri.size >= MAX_WATCHED)
      throw new RpcError(INVALID_REQUEST, `This server already has ${MAX_WATCHED} subscriptions.`);
    const until = new Cancellation();
    const watch = { watchers: new Set<Watcher>(), until, subscribed: link.subscribe(uri, until) };
    this.byUri.set(uri, watch);
    return watch;
  }
}
