import { Cancellation, Withdrawn } from "../cancellation.js";
import type { Member } from "../protocol/json.js";
import { stringAt } from "../protocol/members.js";
import { INVALID_REQUEST, RpcError } from "../protocol/message.js";
import type { Link } from "./link.js";

export type Watcher = (params: readonly Member[]) => void;

interface Watch {
  readonly watchers: Set<Watcher>;
  readonly until: Cancellation;
  subscribed: Promise<void>;
}

const MOST_WATCHED = 10_000;

/** One instance's resource subscriptions. The server hears of each URI once, however many sessions watch it. */
export class Watchers {
  private readonly byUri = new Map<string, Watch>();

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

  /** A process that replaces another knows nothing of its subscriptions. */
  renew(link: Link): void {
    for (const [uri, watch] of this.byUri) watch.subscribed = link.subscribe(uri, watch.until).catch(() => {});
  }

  /** An update may name something below the resource that is watched. */
  deliver(params: readonly Member[]): void {
    const updated = stringAt(params, "uri") ?? "";
    for (const [uri, { watchers }] of this.byUri) {
      const concerned =
        updated === uri ||
        (updated.startsWith(uri) && (uri.endsWith("/") || "/#?".includes(updated.charAt(uri.length))));
      if (concerned) for (const watcher of watchers) watcher(params);
    }
  }

  private begin(link: Link, uri: string): Watch {
    if (this.byUri.size >= MOST_WATCHED)
      throw new RpcError(INVALID_REQUEST, `This server already has ${MOST_WATCHED} subscriptions.`);
    const until = new Cancellation();
    const watch = { watchers: new Set<Watcher>(), until, subscribed: link.subscribe(uri, until) };
    this.byUri.set(uri, watch);
    return watch;
  }
}
