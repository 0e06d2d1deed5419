import { LruMap } from "toad-cache";
import { pacer } from "../async/time.js";
import type { Config } from "../config/config.js";
import { Failure } from "../errors.js";
import { unlessNewer } from "../store/store.js";
import { addressOf, type SessionRecord, SESSIONS } from "./record.js";
import type { Registry } from "./registry.js";
import type { Session } from "./session.js";
import { usedProfiles } from "./used-profiles.js";

export interface Found {
  readonly record: SessionRecord;
  /** Present while this process is serving it. */
  readonly session?: Session | undefined;
}

const MAX_OPEN_LISTINGS = 4;
const LISTING_KEPT_MS = 10_000;

/** Where a listing stands. It is kept for the next page, since reading every key for each page takes quadratic time. */
interface Listing {
  readonly keys: readonly string[];
  readonly unsaved: ReadonlyMap<string, Session>;
  readonly next: number;
}

/** Finds sessions by id, and lists them, whether they are stored or only live. */
export class SessionFinder {
  private readonly listings = new LruMap<Listing>(MAX_OPEN_LISTINGS, LISTING_KEPT_MS);

  constructor(
    private readonly registry: Registry,
    private readonly config: () => Config,
  ) {}

  async find(id: string): Promise<Found | undefined> {
    for (const address of await this.addressesOf(id)) {
      const found = await this.at(address);
      if (found) return found;
    }
    const session = this.unnamed(id);
    return session && { record: session.state, session };
  }

  async get(id: string): Promise<Found> {
    const found = await this.find(id);
    if (!found) throw noSuchSession(id);
    return found;
  }

  /** Stored sessions and then this process's unnamed ones, in an order that does not change while they are paged through. */
  async list(
    limit: number,
    cursor = "",
    isWanted: (record: SessionRecord) => boolean = () => true,
  ): Promise<{ found: Found[]; nextCursor: string | undefined }> {
    const listing = this.listings.get(cursor) ?? (await this.listingAfter(cursor));
    this.listings.delete(cursor);
    const { keys, unsaved } = listing;
    const pace = pacer();
    const found: Found[] = [];
    let last = cursor;
    for (let index = listing.next; index < keys.length; index++) {
      const key = keys[index] as string;
      await pace();
      // One that is being saved may be in both.
      if (key === last) continue;
      const session = unsaved.get(key);
      const next = session?.freed === false ? { record: session.state, session } : await this.storedAt(key);
      if (!next || !isWanted(next.record)) continue;
      if (found.length === limit) {
        this.listings.set(last, { keys, unsaved, next: index });
        return { found, nextCursor: last };
      }
      found.push(next);
      last = key;
    }
    return { found, nextCursor: undefined };
  }

  unnamed(id: string): Session | undefined {
    for (const session of this.registry.live.values()) if (!session.isStored && session.id === id) return session;
    return undefined;
  }

  /** A name stands for one session under each profile, also one that is not in this configuration. */
  async addressesOf(id: string): Promise<string[]> {
    const profiles = new Set([...this.config().profiles.keys(), ...(await usedProfiles(this.registry.store))]);
    return [undefined, ...profiles].map((profile) => addressOf(id, profile));
  }

  private async listingAfter(cursor: string): Promise<Listing> {
    const { store, live } = this.registry;
    const stored = await store.keys(SESSIONS);
    const unsaved = new Map<string, Session>();
    for (const session of live.values())
      if (!session.saved && !session.isPrelude)
        unsaved.set(session.isStored ? session.address : `u${session.id}`, session);
    const keys = stored.concat([...unsaved.keys()]).filter((key) => key > cursor);
    return { keys: unsaved.size > 0 ? keys.sort() : keys, unsaved, next: 0 };
  }

  /** An unnamed session's key is no address. */
  private async storedAt(key: string): Promise<Found | undefined> {
    return key.startsWith("u") ? undefined : this.at(key).catch(unlessNewer);
  }

  /** A named session that the disk had no room for is still found. */
  private async at(address: string): Promise<Found | undefined> {
    const stored = await this.registry.current(address);
    const session = this.registry.live.get(address);
    const record = session?.state ?? stored;
    return record && { record, session };
  }
}

export function noSuchSession(id: string): Failure {
  return new Failure("not_found", `There is no session '${id}'. It may have expired or been deleted.`);
}
