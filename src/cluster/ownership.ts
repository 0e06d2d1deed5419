import { digestOf } from "../digest.js";
import { StatusFailure } from "../errors.js";
import type { Gateway } from "../gateway/gateway.js";
import { type Leases, UNREPORTED } from "../gateway/leases.js";
import type { Session } from "../session/session.js";
import { type Membership, NODE, WITH_LEASE } from "./membership.js";
import { PREFIX, type Redis } from "./redis.js";

const OWNERS = `${PREFIX}owners`;
const TIDY_MS = 5000;
const HAND_OVER_MS = 50;
const MOST_REMEMBERED = 200_000;
const AT_ONCE = 1000;

/** ARGV: the proof, a session, whether to take it if it is free. Gives its owner's term and, if that is ours, our claims. */
const CLAIM = `${WITH_LEASE}
local owner = redis.call('HGET', '${OWNERS}', ARGV[3])
if owner and owner ~= term and redis.call('EXISTS', '${NODE}' .. owner) == 1 then return {owner} end
if ARGV[4] ~= 'true' then return {} end
if not holds() then return {term, -1} end
redis.call('HSET', '${OWNERS}', ARGV[3], term)
return {term, redis.call('HINCRBY', lease, 'claims', 1)}`;

/** ARGV: a term, then sessions. */
const RELEASE = `
for i = 2, #ARGV do
  if redis.call('HGET', '${OWNERS}', ARGV[i]) == ARGV[1] then redis.call('HDEL', '${OWNERS}', ARGV[i]) end
end`;

/** Clears a few of the entries that ended terms left behind. ARGV: a cursor. Gives the next. */
const PRUNE = `
local page = redis.call('HSCAN', '${OWNERS}', ARGV[1], 'COUNT', 200)
for i = 1, #page[2], 2 do
  if redis.call('EXISTS', '${NODE}' .. page[2][i + 1]) == 0 then redis.call('HDEL', '${OWNERS}', page[2][i]) end
end
return page[1]`;

/** Which node has each session's live state. A session is claimed on its first request, and let go soon after it is freed. */
export class Ownership implements Leases {
  readonly checkClock: () => void;
  private isHandingOver = false;
  /** By address. The value says whether the last tidying found it without a session. */
  private readonly held = new Map<string, boolean>();
  /** Only a hint: the node that is sent a request checks for itself. */
  private readonly elsewhere = new Map<string, string>();
  private readonly claiming = new Map<string, Promise<string | undefined>>();
  private timer = setInterval(() => this.tidy(), TIDY_MS).unref();
  private cursor = "0";

  constructor(
    private readonly gateway: Gateway,
    private readonly redis: Redis,
    private readonly membership: Membership,
  ) {
    this.checkClock = membership.checkClock;
  }

  hold(session: Session): Promise<void> | undefined {
    const term = this.membership.current();
    if (term !== undefined && (!needsLease(session) || this.held.has(session.address))) return undefined;
    return this.take(session);
  }

  isHeld(address: string): boolean {
    return this.held.has(address);
  }

  /** The term of the other node that had the session when Redis was last asked, if that term still lasts. */
  remembered(address: string): string | undefined {
    const term = this.elsewhere.get(address);
    return term !== undefined && this.membership.nodes.has(term) ? term : undefined;
  }

  /** Asks Redis for the owner's term. With `takes`, a session that has none becomes this node's. */
  find(address: string, takes: boolean): Promise<string | undefined> {
    if (this.held.has(address)) return Promise.resolve(this.membership.term);
    if (!takes || this.isHandingOver) return this.claim(address, false);
    const claim = this.claiming.get(address) ?? this.claim(address, true).finally(() => this.claiming.delete(address));
    this.claiming.set(address, claim);
    return claim;
  }

  /** The term is over, and with it everything that pointed at it. */
  forget(): void {
    this.held.clear();
  }

  handOver(): void {
    const round = async (): Promise<void> => {
      const { sessions } = this.gateway;
      const busy = [...sessions.live.values()].filter(({ calls }) => calls.size > 0);
      const unreportedAreBusy = busy.some(({ address }) => address.startsWith(UNREPORTED));
      const resting = [...this.held.keys()].filter((address) =>
        address.startsWith(UNREPORTED) ? !unreportedAreBusy : !sessions.live.get(address)?.calls.size,
      );
      for (const address of resting) this.held.delete(address);
      const freed = resting.flatMap((address) => sessions.live.get(address) ?? []);
      await Promise.all(freed.map((session) => sessions.free(session, false)));
      await this.release(resting);
    };
    this.isHandingOver = true;
    clearInterval(this.timer);
    this.timer = setInterval(() => void round(), HAND_OVER_MS).unref();
    void round();
  }

  close(): void {
    clearInterval(this.timer);
  }

  private async take(session: Session): Promise<void> {
    const term = await this.membership.require();
    if (needsLease(session) && (await this.find(session.address, true)) !== term) throw movedAway();
  }

  private async claim(address: string, takes: boolean): Promise<string | undefined> {
    const { membership, elsewhere } = this;
    const term = await membership.require();
    const [owner, claims] = await this.redis.run<[string?, number?]>(
      CLAIM,
      [],
      [...membership.proof, fieldOf(address), String(takes)],
    );
    elsewhere.delete(address);
    if (owner === undefined) return undefined;
    if (claims === undefined) {
      if (elsewhere.size >= MOST_REMEMBERED) elsewhere.clear();
      elsewhere.set(address, owner);
      return owner;
    }
    if (membership.term === term && claims < 0) membership.lose("Redis no longer has it");
    if (membership.term === term) membership.claims = Math.max(membership.claims, claims);
    // The last owner may have moved the session since this node read it.
    if (this.gateway.sessions.live.get(address)?.isStored) await this.gateway.sessions.current(address);
    if (membership.current() !== term) throw movedAway();
    this.held.set(address, false);
    return term;
  }

  /** Letting go takes two rounds, by when a freed session's processes have ended. */
  private tidy(): void {
    const { sessions } = this.gateway;
    const unused: string[] = [];
    for (const [address, wasUnused] of this.held) {
      const isUnused = !sessions.live.has(address) && !address.startsWith(UNREPORTED);
      if (isUnused && wasUnused) unused.push(address);
      else if (isUnused !== wasUnused) this.held.set(address, isUnused);
    }
    for (const address of unused) this.held.delete(address);
    void this.release(unused);
    // Checking a token brings its session into memory, also on a node that only passes its calls on.
    for (const session of sessions.live.values())
      if (needsLease(session) && !this.held.has(session.address) && !this.claiming.has(session.address))
        void sessions.free(session, false);
    this.redis.run<string>(PRUNE, [], [this.cursor]).then(
      (cursor) => (this.cursor = cursor),
      () => {},
    );
  }

  /** A release that fails leaves the session pointing here, and its next request takes it up again. */
  private async release(addresses: readonly string[]): Promise<void> {
    const releases: Promise<unknown>[] = [];
    for (let from = 0; from < addresses.length; from += AT_ONCE) {
      const fields = addresses.slice(from, from + AT_ONCE).map(fieldOf);
      releases.push(this.redis.run(RELEASE, [], [this.membership.term ?? "", ...fields]));
    }
    await Promise.allSettled(releases);
  }
}

/** The others can be reached only through a connection or a claim that leads to this node. */
function needsLease({ kind, isStored, address }: Session): boolean {
  return isStored || (kind === "stateless" && !address.startsWith(UNREPORTED));
}

function fieldOf(address: string): string {
  return address.includes("\0") ? digestOf(address) : address;
}

export function movedAway(): StatusFailure {
  return new StatusFailure(
    503,
    "server_unavailable",
    "The session is on another node, which cannot take this request just now. It did not run. Send it again shortly, by itself.",
  );
}
