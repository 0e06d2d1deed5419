import { backoffMs } from "../async/backoff.js";
import { delayOf } from "../async/time.js";
import { shortageIn } from "../sandbox/shortage.js";
import { AuthRequired, retryTimeAfter } from "./channel.js";
import { cachedListing } from "./list-cache.js";
import type { Listing } from "./listing.js";
import type { ServerDeps } from "./server-deps.js";

const FIRST_REFILL_MS = 1000;
const MAX_REFILL_MS = 300_000;
const MAX_PASSING_REFILL_MS = 30_000;
const LOGIN_CHECK_MS = 1000;

export interface ListSource {
  /** Absent if the lists are not kept on disk. */
  readonly cacheKey: string | undefined;
  /** That of the same capabilities in the other era, whose lists serve until these have been refreshed. */
  readonly otherEraKey: string | undefined;
  readonly isRemote: boolean;
  /** Asks the server, and calls `confirm` with its answer. */
  list(): Promise<void>;
  /** The cache had these. They are used once this has resolved. */
  found(cached: Listing, isOwn: boolean): Promise<void>;
}

/** Whether a failure to list may end with nothing changed by the user: a remote server comes up, or a shortage here passes. */
export function mayPass(error: unknown, isRemote: boolean): boolean {
  return isRemote || shortageIn(error) !== undefined;
}

/** When a server is tried again after such a failure. */
export function passingRetryTime(error: unknown, earlierFailures: number): number {
  return retryTimeAfter(error, backoffMs(earlierFailures, FIRST_REFILL_MS, MAX_PASSING_REFILL_MS));
}

/** What one server lists under one offer, for the sessions that have no instance of their own yet. */
export class CommonLists {
  listing: Listing | undefined;
  /** When the server itself last gave them. */
  confirmedAt = 0;
  /** Attempts that have failed since then. */
  failures = 0;
  /** The attempt under way. It never rejects. */
  filling: { readonly done: Promise<void>; readonly since: number } | undefined;
  /** Settles once the cache on disk has been read and new tools are pinned, and is absent after that. */
  loading: Promise<unknown> | undefined;
  private refillAt = 0;
  private timer: NodeJS.Timeout | undefined;
  private saving: Promise<unknown> | undefined;
  private isClosed = false;

  constructor(
    private readonly source: ListSource,
    private readonly deps: ServerDeps,
    /** They are read without the owner's login, for sessions that may not use it. */
    readonly isAnonymous: boolean,
  ) {
    this.waitFor(this.load());
  }

  /** Makes whoever wants the lists wait for this first. */
  waitFor(work: Promise<unknown>): void {
    const loading: Promise<unknown> = Promise.all([this.loading, work]).finally(() => {
      if (this.loading === loading) this.loading = undefined;
    });
    this.loading = loading;
  }

  /** Asks the server, unless that is under way or, without `atOnce`, failed a moment ago. */
  fill(atOnce = false): CommonLists["filling"] {
    if (this.filling || this.isClosed || (!atOnce && Date.now() < this.refillAt)) return this.filling;
    clearTimeout(this.timer);
    const done = this.source.list().catch((error: unknown) => this.failed(error));
    this.filling = { since: Date.now(), done: done.finally(() => (this.filling = undefined)) };
    return this.filling;
  }

  confirm(listing: Listing): void {
    const { cacheKey } = this.source;
    if (cacheKey !== undefined && (listing !== this.listing || this.confirmedAt === 0))
      this.saving = cachedListing(this.deps, cacheKey, listing);
    this.listing = listing;
    this.confirmedAt = Date.now();
    this.failures = this.refillAt = 0;
  }

  async close(): Promise<void> {
    this.isClosed = true;
    clearTimeout(this.timer);
    await this.filling?.done;
    await this.saving;
  }

  private async load(): Promise<void> {
    const { cacheKey, otherEraKey } = this.source;
    const own = cacheKey && (await cachedListing(this.deps, cacheKey));
    const cached = own || (otherEraKey && (await cachedListing(this.deps, otherEraKey)));
    if (!cached) return;
    await this.source.found(cached, cached === own);
    this.listing ??= cached;
  }

  /** Agents should hear of a server's tools without asking, once its trouble has passed or the owner has logged in. */
  private failed(error: unknown): void {
    if (this.isClosed) return;
    const isPassing = mayPass(error, this.source.isRemote);
    if (error instanceof AuthRequired && error.hasLoggedIn) {
      const { hasLoggedIn } = error;
      const check = async (): Promise<unknown> => (await hasLoggedIn().catch(() => false)) && this.fill(true);
      this.failures++;
      this.timer = setInterval(() => void check(), LOGIN_CHECK_MS).unref();
      return;
    }
    this.refillAt = isPassing
      ? passingRetryTime(error, this.failures++)
      : Date.now() + backoffMs(this.failures++, FIRST_REFILL_MS, MAX_REFILL_MS);
    if (isPassing && !this.listing && !(error instanceof AuthRequired))
      this.timer = setTimeout(() => this.fill(true), delayOf((this.refillAt - Date.now()) / 1000)).unref();
  }
}
