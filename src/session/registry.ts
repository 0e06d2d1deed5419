import { randomUUID } from "node:crypto";
import { sameHash, sha256 } from "../digest.js";
import { Failure } from "../errors.js";
import { type Store, unlessNewer } from "../store/store.js";
import { Census } from "./census.js";
import type { Credential } from "./origin.js";
import { addressOf, hasExpired, isSameSession, newRecord, SESSIONS, type SessionRecord } from "./record.js";
import { type Amendment, Session, type SessionKind } from "./session.js";
import { noteProfile } from "./used-profiles.js";

const TOKEN = /^wg_([\da-f]{32})_[\w-]{43}$/;
const TOUCH_MS = 3600_000;

export interface RegistryEvents {
  limit(): number;
  /** `ended` is false if it was only idle, and may come back. */
  freed(session: Session, ended: boolean): Promise<void>;
  /** Its record was changed by the host, or by another process. */
  changed(session: Session, before: SessionRecord): void;
}

/** The sessions that this process is serving. A stored one is checked against the store on every call. */
export class Registry {
  readonly census: Census;
  readonly live = new Map<string, Session>();
  /** The token that a record in memory has been found to match. Hashing it anew is a thirtieth of a call. */
  private readonly proven = new WeakMap<object, string>();
  private unchecked: Iterator<Session, undefined> | undefined;

  constructor(
    readonly store: Store,
    private readonly events: RegistryEvents,
    closing: AbortSignal,
  ) {
    this.census = new Census(store, closing);
  }

  async authenticate(token: string): Promise<Credential | undefined> {
    const address = TOKEN.exec(token)?.[1];
    if (address === undefined) return undefined;
    const record = await this.current(address).catch(unlessNewer);
    if (!record?.host || !this.admits(record.host, token)) return undefined;
    return { token, session: this.live.get(address) ?? this.revive(address, record), checkedAt: Date.now() };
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
    return record ? this.revive(address, record) : this.create("named", address, true, name, profile);
  }

  /** A session that is never stored. */
  async transient(kind: SessionKind, address: string, profile: string | undefined, id?: string): Promise<Session> {
    return this.live.get(address) ?? this.create(kind, address, false, id ?? randomUUID(), profile);
  }

  /** The stored record, unless it has expired. A live session is brought up to date, or ended if it is gone. */
  async current(address: string): Promise<SessionRecord | undefined> {
    const known = this.live.get(address)?.saved;
    const stored = await this.store.get(SESSIONS, address, known);
    const record = stored && !hasExpired(stored) ? stored : undefined;
    // A write that ended meanwhile has given the session something newer.
    if (this.live.get(address)?.saved === known) void this.follow(address, record);
    if (stored && !record) await this.discard(address);
    return record;
  }

  /** Checks the next few live sessions against the store, so that one deleted by another process ends here without a call. */
  recheck(count: number): void {
    for (let left = count; left > 0; left--) {
      const { value: session } = (this.unchecked ??= this.live.values()).next();
      if (!session) return void (this.unchecked = undefined);
      if (session.saved) this.current(session.address).catch(() => {});
    }
  }

  /** Tells the live session at this address, if there is one, what the store now holds. */
  async follow(address: string, record: SessionRecord | undefined): Promise<void> {
    const session = this.live.get(address);
    if (!session || session.saved === record) return;
    const before = session.state;
    if (!record || (session.saved ? !isSameSession(session.saved, record) : record.host))
      return this.free(session, true);
    this.confirm(session, record);
    this.events.changed(session, before);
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
    if (record ?? session.saved) this.confirm(session, (record ?? session.saved) as SessionRecord);
    else session.state = before;
    await writing;
  }

  /** Whether the store has yet to hear of the session, or has not heard that it is in use for a while. */
  needsSaving({ isStored, saved, pending }: Session): boolean {
    return isStored && pending.length === 0 && (!saved || Date.now() - saved.usedAt > TOUCH_MS);
  }

  async free(session: Session, ended: boolean): Promise<void> {
    if (session.freed) return;
    session.freed = true;
    this.live.delete(session.address);
    if (!session.saved) this.census.unstored--;
    await this.events.freed(session, ended);
  }

  private admits(host: { readonly tokenHash: string }, token: string): boolean {
    const proven = this.proven.get(host);
    if (proven !== undefined) return sameHash(proven, token);
    if (!sameHash(host.tokenHash, sha256(token))) return false;
    this.proven.set(host, token);
    return true;
  }

  /** An expired record may hold secrets, so it does not wait for the sweep, unless it cannot be deleted now. */
  private async discard(address: string): Promise<void> {
    let deleted = false;
    const unlessExpired = (stored: SessionRecord | undefined): SessionRecord | undefined => {
      deleted = stored !== undefined && hasExpired(stored);
      return deleted ? undefined : stored;
    };
    await this.store.update(SESSIONS, address, unlessExpired).then(
      () => deleted && this.census.addStored(-1),
      () => {},
    );
  }

  private confirm(session: Session, record: SessionRecord): void {
    if (!session.saved && !session.freed) {
      this.census.unstored--;
      this.census.addStored(1);
    }
    session.adopt(record);
  }

  private revive(address: string, record: SessionRecord): Session {
    const session = new Session(record.host ? "pinned" : "named", address, true, record);
    session.adopt(record);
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
    await this.census.prepare(this.events.limit());
    const madeMeanwhile = this.live.get(address);
    if (madeMeanwhile?.kind === "pinned") throw takenByHost(id);
    if (madeMeanwhile) return madeMeanwhile;
    this.census.admit(this.events.limit());
    const session = new Session(kind, address, isStored, newRecord(id, profile));
    this.live.set(address, session);
    this.census.unstored++;
    return session;
  }
}

function takenByHost(name: string): Failure {
  return new Failure(
    "session_required",
    `Session '${name}' belongs to a host. Connect with its own token, or use another name.`,
  );
}
