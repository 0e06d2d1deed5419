import { randomUUID } from "node:crypto";
import { setImmediate as nextTurn } from "node:timers/promises";
import { sameHash, sha256 } from "../digest.js";
import { Failure } from "../errors.js";
import type { CallContext } from "../policy/context.js";
import { type Store, unlessNewer } from "../store/store.js";
import type { Events } from "../telemetry/events.js";
import type { Credential, Proof } from "./origin.js";
import { SessionQuota } from "./quota.js";
import {
  addressOf,
  hasExpired,
  isSameSession,
  MAX_GENERATIONS,
  newRecord,
  type SessionRecord,
  SESSIONS,
} from "./record.js";
import { type Amendment, NO_ANCESTORS, Session, type SessionKind } from "./session.js";
import { noteProfile } from "./used-profiles.js";

const TOKEN = /^wg_([\da-f]{32})_[\w-]{43}$/;
const TOUCH_MS = 3600_000;

export interface RegistryHooks {
  limit(): number;
  /** `ended` is false if it was only idle, and may come back. */
  freed(session: Session, ended: boolean): Promise<void>;
  deletedWhileIdle(address: string): Promise<unknown>;
  /** Its record or an ancestor's was changed by the host, or by another process. `before` is its earlier lineage. */
  changed(session: Session, before: readonly SessionRecord[]): void;
}

interface Loaded {
  readonly record: SessionRecord;
  readonly ancestors: readonly SessionRecord[];
}

/** The sessions that this process is serving. A stored one is checked against the store on every call. */
export class Registry {
  readonly quota: SessionQuota;
  readonly live = new Map<string, Session>();
  /** The token that a record in memory has been found to match. Hashing it anew is a thirtieth of a call. */
  private readonly proven = new WeakMap<object, string>();
  /** Reads that will begin once all waiting input has been taken in. */
  private readonly comingLoads = new Map<string, Promise<Loaded | undefined>>();
  /** Sessions that are no longer live, until all that they ran has ended. */
  private readonly freeing = new Map<Session, Promise<void>>();
  private unchecked: Iterator<Session, undefined> | undefined;

  constructor(
    readonly store: Store,
    private readonly hooks: RegistryHooks,
    private readonly events: Events,
    closing: AbortSignal,
  ) {
    this.quota = new SessionQuota(this, closing);
  }

  async authenticate(proof: Proof): Promise<Credential | undefined> {
    const address = typeof proof === "string" ? TOKEN.exec(proof)?.[1] : proof.address;
    if (address === undefined) return undefined;
    const loaded = await this.loadTogether(address);
    if (!loaded?.record.host) return undefined;
    const { host, createdAt } = loaded.record;
    if (typeof proof === "string" ? !this.admits(host, proof) : proof.createdAt !== createdAt) return undefined;
    return { proof, session: this.live.get(address) ?? this.revive(address, loaded), checkedAt: Date.now() };
  }

  async named(name: string, profile: string | undefined): Promise<Session> {
    const address = addressOf(name, profile);
    // On a full disk the session still works, and is found by name for as long as its profile is configured.
    if (profile !== undefined && !this.live.has(address)) await noteProfile(this.store, profile).catch(() => {});
    const record = await this.current(address);
    if ((profile === undefined ? record : await this.store.get(SESSIONS, addressOf(name)))?.host)
      throw takenByHost(name);
    const live = this.live.get(address);
    if (live) return live;
    return record
      ? this.revive(address, { record, ancestors: NO_ANCESTORS })
      : this.create("named", address, true, name, profile);
  }

  /** The session that a call belongs to. Throws if that has ended since the call began. */
  of({ sessionAddress, sessionKey }: CallContext): Session {
    const session = this.live.get(sessionAddress);
    if (session?.key !== sessionKey) throw new Failure("session_required", "This session has been ended.");
    return session;
  }

  /** A session that is never stored. */
  async transient(kind: SessionKind, address: string, profile: string | undefined, id?: string): Promise<Session> {
    return this.live.get(address) ?? this.create(kind, address, false, id ?? randomUUID(), profile);
  }

  /** The stored record, unless it or an ancestor has ended. A live session is brought up to date, or ended if it is gone. */
  async current(address: string): Promise<SessionRecord | undefined> {
    return (await this.load(address))?.record;
  }

  /** From the top down, or nothing if one of them has ended. `known` is an earlier answer, which is given back if it holds. */
  async ancestorsOf({ host }: SessionRecord, known = NO_ANCESTORS): Promise<readonly SessionRecord[] | undefined> {
    const found: SessionRecord[] = [];
    for (let link = host?.parent; link; link = found[0]?.host?.parent) {
      const parent = await this.store.get(SESSIONS, addressOf(link.id), known.at(-found.length - 1));
      const holds = parent?.host && parent.createdAt === link.createdAt && !hasExpired(parent);
      if (!holds || found.length >= MAX_GENERATIONS) return undefined;
      found.unshift(parent);
    }
    return found.length === known.length && found.every((each, index) => each === known[index]) ? known : found;
  }

  /** Brings the live ones among a session and its descendants up to date. */
  async refresh(address: string): Promise<void> {
    await this.current(address);
    await this.refreshBelow(address);
  }

  /** Waits for a deleted session and its descendants to be freed, which a recheck or their idleness may have begun. */
  async whenFreed(address: string): Promise<void> {
    await this.refreshBelow(address);
    const own = [...this.freeing].filter(([session]) => session.address === address || isBelow(session, address));
    await Promise.all(own.map(([, freed]) => freed));
  }

  /** Resolves once nothing of any session runs, also of those that were already being freed. */
  async freeAll(): Promise<void> {
    const freed = [...this.live.values()].map((session) => this.free(session, false));
    await Promise.all([...freed, ...this.freeing.values()]);
  }

  /**
   * Deletes a stored session and its descendants, and frees those that are live.
   * It says whether there was such a session. `isMeant` picks among those that may be stored at this address by then.
   */
  async delete(address: string, isMeant: (stored: SessionRecord) => boolean = () => true): Promise<boolean> {
    const seen: { stored?: SessionRecord | undefined; isKept?: boolean } = {};
    await this.store.update(SESSIONS, address, (stored) => {
      [seen.stored, seen.isKept] = [stored, stored && !isMeant(stored)];
      return seen.isKept ? stored : undefined;
    });
    const { stored, isKept } = seen;
    if (isKept) return false;
    const session = this.live.get(address);
    // One that was stored and is no longer has been deleted already, by another process.
    const existed = stored ? !hasExpired(stored) : session !== undefined && !session.saved;
    const freeing = session ? this.free(session, true) : this.hooks.deletedWhileIdle(address);
    if (stored) {
      this.quota.addStored(-1);
      this.events.emit("session", { change: existed ? "deleted" : "expired", session: stored.id });
      const isItsChild = ({ host }: SessionRecord): boolean =>
        host?.parent?.id === stored.id && host.parent.createdAt === stored.createdAt;
      await Promise.all((stored.children ?? []).map((child) => this.delete(child, isItsChild)));
    }
    await freeing;
    return existed;
  }

  /** Checks the next few live sessions against the store, so that one deleted by another process ends here without a call. */
  recheck(count: number): void {
    for (let left = count; left > 0; left--) {
      const { value: session } = (this.unchecked ??= this.live.values()).next();
      if (!session) return void (this.unchecked = undefined);
      if (session.saved) this.current(session.address).catch(() => {});
    }
  }

  /** Calls see the amendment at once. It resolves when that is stored, and undoes it if that fails. */
  async amend(session: Session, amendment: Amendment): Promise<void> {
    const before = session.state;
    session.state = amendment(before);
    if (!session.isStored) return;
    session.pending = [...session.pending, amendment];
    const writing = this.store.update(SESSIONS, session.address, (stored) => {
      const current = stored && !hasExpired(stored) ? stored : undefined;
      if (session.saved && !(current && isSameSession(current, session.saved)))
        throw new Failure("session_required", "This session has been ended.");
      if (current?.host && session.kind !== "pinned") throw takenByHost(session.id);
      return { ...amendment(current ?? before), usedAt: Date.now() };
    });
    const settled = writing.catch(() => {});
    session.writing = settled;
    const record = await settled;
    if (session.writing === settled) session.writing = undefined;
    session.pending = session.pending.filter((each) => each !== amendment);
    const latest = record ?? session.saved;
    if (latest) this.confirm(session, latest);
    else session.state = before;
    await writing;
    await Promise.all(session.ancestors.map((ancestor) => this.keepAlive(ancestor)));
  }

  /** For when the store cannot be written: the amendment holds for as long as this process serves the session. */
  amendInMemory(session: Session, amendment: Amendment): void {
    session.state = amendment(session.state);
  }

  /** Whether the store has yet to hear of the session, or has not heard that it is in use for a while. */
  needsSaving({ isStored, saved, pending }: Session): boolean {
    return isStored && pending.length === 0 && (!saved || Date.now() - saved.usedAt > TOUCH_MS);
  }

  async free(session: Session, ended: boolean): Promise<void> {
    if (session.freed) return this.freeing.get(session);
    session.freed = true;
    this.live.delete(session.address);
    if (!session.saved) {
      this.quota.unstored--;
      this.events.emit("session", { change: ended ? "deleted" : "expired", session: session.id });
    }
    const checkouts = ended ? [...(session.checkouts ?? [])].map((checkout) => this.free(checkout, true)) : [];
    const freed = Promise.all([this.hooks.freed(session, ended), ...checkouts]).then(() => {});
    this.freeing.set(session, freed);
    await freed.finally(() => this.freeing.delete(session));
  }

  private async refreshBelow(address: string): Promise<void> {
    const below = [...this.live.values()].filter((session) => isBelow(session, address));
    for (const session of below) await this.current(session.address);
  }

  private async load(address: string): Promise<Loaded | undefined> {
    const { saved, ancestors: known = NO_ANCESTORS } = this.live.get(address) ?? {};
    const record = await this.store.get(SESSIONS, address, saved);
    const ancestors = record?.host?.parent ? await this.ancestorsOf(record, known) : NO_ANCESTORS;
    const loaded = record && ancestors && !hasExpired(record) ? { record, ancestors } : undefined;
    const session = this.live.get(address);
    // A write or another look that ended meanwhile has given the session something newer.
    if (session && session.saved === saved && session.ancestors === known) this.follow(session, loaded);
    // An ended record may hold secrets, so it does not wait for the sweep, unless it cannot be deleted now.
    if (record && !loaded) {
      const hasEnded = (stored: SessionRecord): boolean =>
        ancestors ? hasExpired(stored) : isSameSession(stored, record);
      await this.delete(address, hasEnded).catch(() => {});
    }
    return loaded;
  }

  /** Requests that arrive together share one read, which begins after the last of them came. */
  private loadTogether(address: string): Promise<Loaded | undefined> {
    const coming =
      this.comingLoads.get(address) ??
      nextTurn().then(() => {
        this.comingLoads.delete(address);
        return this.load(address).catch(unlessNewer);
      });
    this.comingLoads.set(address, coming);
    return coming;
  }

  /** Tells a live session what the store now holds. */
  private follow(session: Session, loaded: Loaded | undefined): void {
    const { saved, ancestors, state } = session;
    if (saved === loaded?.record && (!loaded || ancestors === loaded.ancestors)) return;
    if (!loaded || (saved ? !isSameSession(saved, loaded.record) : loaded.record.host))
      return void this.free(session, true);
    this.confirm(session, loaded.record, loaded.ancestors);
    this.hooks.changed(session, [...ancestors, state]);
  }

  /** A parent must not expire as unused while its children work. */
  private async keepAlive(ancestor: SessionRecord): Promise<void> {
    if (Date.now() - ancestor.usedAt <= TOUCH_MS) return;
    await this.store.update(SESSIONS, addressOf(ancestor.id), (stored) =>
      stored && isSameSession(stored, ancestor) && !hasExpired(stored) ? { ...stored, usedAt: Date.now() } : stored,
    );
  }

  private admits(host: { readonly tokenHash: string }, token: string): boolean {
    const proven = this.proven.get(host);
    if (proven !== undefined) return sameHash(proven, token);
    if (!sameHash(host.tokenHash, sha256(token))) return false;
    this.proven.set(host, token);
    return true;
  }

  private confirm(session: Session, record: SessionRecord, ancestors = session.ancestors): void {
    if (!session.saved && !session.freed) {
      this.quota.unstored--;
      this.quota.addStored(1);
    }
    session.adopt(record, ancestors);
  }

  private revive(address: string, { record, ancestors }: Loaded): Session {
    const session = new Session(record.host ? "pinned" : "named", address, true, record);
    session.adopt(record, ancestors);
    this.live.set(address, session);
    return session;
  }

  private async create(
    kind: SessionKind,
    address: string,
    isStored: boolean,
    id: string,
    profile: string | undefined,
  ): Promise<Session> {
    const limit = this.hooks.limit();
    return this.quota.withRoom(limit, () => {
      const madeMeanwhile = this.live.get(address);
      if (madeMeanwhile?.kind === "pinned") throw takenByHost(id);
      if (madeMeanwhile) return madeMeanwhile;
      this.quota.admit(limit);
      const session = new Session(kind, address, isStored, newRecord(id, profile));
      this.live.set(address, session);
      this.events.emit("session", { change: "created", session: id });
      return session;
    });
  }
}

function isBelow({ ancestors }: Session, address: string): boolean {
  return ancestors.some(({ id }) => addressOf(id) === address);
}

function takenByHost(name: string): Failure {
  return new Failure(
    "session_required",
    `Session '${name}' belongs to a host. Connect with its own token, or use another name.`,
  );
}
