import { FifoMap } from "toad-cache";
import { digestOf } from "../digest.js";
import type { StatusFailure } from "../errors.js";
import type { Services } from "../pipeline/services.js";
import { UNREPORTED } from "../session/cluster-ownership.js";
import type { Session } from "../session/session.js";
import { type Membership, NODE, CHECK_MEMBERSHIP } from "./membership.js";
import { PREFIX, type Redis, unavailable } from "./redis.js";

const CLAIMS = `${PREFIX}owners`;
const CLEANUP_INTERVAL_MS = 5000;
const HAND_OVER_INTERVAL_MS = 50;
const MAX_CACHED_CLAIMS = 200_000;
const RELEASES_PER_BATCH = 1000;

/** ARGV: the node's credentials, a session, whether to claim it if it is free. Gives its node's epoch and, for this node, its count of claims. */
const CLAIM = `${CHECK_MEMBERSHIP}
local claimant = redis.call('HGET', '${CLAIMS}', ARGV[3])
if claimant and claimant ~= epoch and redis.call('EXISTS', '${NODE}' .. claimant) == 1 then return {claimant} end
if ARGV[4] ~= 'true' then return {} end
if not isMember() then return {epoch, -1} end
redis.call('HSET', '${CLAIMS}', ARGV[3], epoch)
return {epoch, redis.call('HINCRBY', entry, 'claims', 1)}`;

/** ARGV: an epoch, then sessions. */
const RELEASE = `
for i = 2, #ARGV do
  if redis.call('HGET', '${CLAIMS}', ARGV[i]) == ARGV[1] then redis.call('HDEL', '${CLAIMS}', ARGV[i]) end
end`;

/** Clears a few of the entries that ended epochs left behind. ARGV: a cursor. Gives the next. */
const PRUNE = `
local page = redis.call('HSCAN', '${CLAIMS}', ARGV[1], 'COUNT', 200)
for i = 1, #page[2], 2 do
  if redis.call('EXISTS', '${NODE}' .. page[2][i + 1]) == 0 then redis.call('HDEL', '${CLAIMS}', page[2][i]) end
end
return page[1]`;

/** Which node has each session's live state. A session is claimed on its first request, and released soon after it is freed. */
export class SessionClaims {
  private isHandingOver = false;
  /** By address. The value says whether the last clean-up found it unused. */
  private readonly held = new Map<string, boolean>();
  /** Other nodes' claims, as last seen. They may be stale, since the node that is sent a request checks for itself. */
  private readonly elsewhere = new FifoMap<string>(MAX_CACHED_CLAIMS);
  private readonly claiming = new Map<string, Promise<string | undefined>>();
  private timer = setInterval(() => this.cleanUp(), CLEANUP_INTERVAL_MS).unref();
  private cursor = "0";

  constructor(
    private readonly services: Services,
    private readonly redis: Redis,
    private readonly membership: Membership,
  ) {}

  hold(session: Session): Promise<void> | undefined {
    const epoch = this.membership.current();
    if (epoch !== undefined && (!needsClaim(session) || this.held.has(session.address))) return undefined;
    return this.take(session);
  }

  isHeld(address: string): boolean {
    return this.held.has(address);
  }

  /** The epoch of the other node that had the session when Redis was last asked, if that epoch still lasts. */
  cachedEpoch(address: string): string | undefined {
    const epoch = this.elsewhere.get(address);
    return epoch !== undefined && this.membership.nodes.has(epoch) ? epoch : undefined;
  }

  /** Asks Redis for the epoch of the node that has the session. */
  find(address: string, claimIfFree: boolean): Promise<string | undefined> {
    if (this.held.has(address)) return Promise.resolve(this.membership.epoch);
    if (!claimIfFree || this.isHandingOver) return this.claim(address, false);
    const claim = this.claiming.get(address) ?? this.claim(address, true).finally(() => this.claiming.delete(address));
    this.claiming.set(address, claim);
    return claim;
  }

  /** For when the membership is lost, which ends every claim. */
  forget(): void {
    this.held.clear();
  }

  /** From now on, this node claims nothing, and releases each session as soon as it has no call in flight. */
  handOver(): void {
    const round = async (): Promise<void> => {
      const { sessions } = this.services;
      const busy = [...sessions.live.values()].filter(({ calls }) => calls.size > 0);
      const unreportedAreBusy = busy.some(({ address }) => address.startsWith(UNREPORTED));
      const idle = [...this.held.keys()].filter((address) =>
        address.startsWith(UNREPORTED) ? !unreportedAreBusy : !sessions.live.get(address)?.calls.size,
      );
      for (const address of idle) this.held.delete(address);
      const freed = idle.flatMap((address) => sessions.live.get(address) ?? []);
      await Promise.all(freed.map((session) => sessions.free(session, false)));
      await this.release(idle);
    };
    this.isHandingOver = true;
    clearInterval(this.timer);
    this.timer = setInterval(() => void round(), HAND_OVER_INTERVAL_MS).unref();
    void round();
  }

  close(): void {
    clearInterval(this.timer);
  }

  private async take(session: Session): Promise<void> {
    const epoch = await this.membership.require();
    if (needsClaim(session) && (await this.find(session.address, true)) !== epoch) throw sessionIsElsewhere();
  }

  private async claim(address: string, claimIfFree: boolean): Promise<string | undefined> {
    const { membership, elsewhere } = this;
    const epoch = await membership.require();
    const [claimant, claims] = await this.redis.run<[string?, number?]>(
      CLAIM,
      [],
      [...membership.credentials, fieldOf(address), String(claimIfFree)],
    );
    elsewhere.delete(address);
    if (claimant === undefined) return undefined;
    if (claims === undefined) {
      elsewhere.set(address, claimant);
      return claimant;
    }
    membership.confirmClaims(epoch, claims);
    // The node that had it before may have moved the session since this node read it.
    if (this.services.sessions.live.get(address)?.isStored) await this.services.sessions.current(address);
    if (membership.current() !== epoch) throw sessionIsElsewhere();
    this.held.set(address, false);
    return epoch;
  }

  /** A claim is released in the second round that finds it unused, by when the freed session's processes have ended. */
  private cleanUp(): void {
    const { sessions } = this.services;
    const unused: string[] = [];
    for (const [address, wasUnused] of this.held) {
      const isUnused = !sessions.live.has(address) && !address.startsWith(UNREPORTED);
      if (isUnused && wasUnused) unused.push(address);
      else if (isUnused !== wasUnused) this.held.set(address, isUnused);
    }
    for (const address of unused) this.held.delete(address);
    void this.release(unused);
    // Checking a token brings its session into memory, also on a node that only forwards its calls.
    for (const session of sessions.live.values())
      if (needsClaim(session) && !this.held.has(session.address) && !this.claiming.has(session.address))
        void sessions.free(session, false);
    this.redis.run<string>(PRUNE, [], [this.cursor]).then(
      (cursor) => (this.cursor = cursor),
      () => {},
    );
  }

  /** A release that fails leaves the session pointing here, and its next request claims it again. */
  private async release(addresses: readonly string[]): Promise<void> {
    const releases: Promise<unknown>[] = [];
    for (let from = 0; from < addresses.length; from += RELEASES_PER_BATCH) {
      const fields = addresses.slice(from, from + RELEASES_PER_BATCH).map(fieldOf);
      releases.push(this.redis.run(RELEASE, [], [this.membership.epoch ?? "", ...fields]));
    }
    await Promise.allSettled(releases);
  }
}

/** Any other session can be reached only through a connection, or through another claim, that leads to this node. */
function needsClaim({ kind, isStored, address }: Session): boolean {
  return isStored || (kind === "stateless" && !address.startsWith(UNREPORTED));
}

function fieldOf(address: string): string {
  return address.includes("\0") ? digestOf(address) : address;
}

export function sessionIsElsewhere(): StatusFailure {
  return unavailable(
    "The session is on another node, which cannot take this request just now. It did not run. Send it again shortly, by itself.",
  );
}
