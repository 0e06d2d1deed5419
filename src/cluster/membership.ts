import { randomBytes } from "node:crypto";
import type { Log } from "../telemetry/log.js";
import { PREFIX, type Redis, unavailable } from "./redis.js";

const BEAT_MS = 1000;
/** How long Redis keeps a lease after a renewal. With the next beat of another node, that is within the 10 s promised. */
export const LEASE_MS = 7000;
/** How long the node trusts it, from before it asked: it stops a second before any other node can start. */
const TRUSTED_MS = 6000;
export const NODE = `${PREFIX}node:`;
export const NODES = `${PREFIX}nodes`;
export const APPROVALS = `${PREFIX}approvals:`;

/** Begins a script whose first two values are `Membership.proof`. A Redis that has forgotten a claim has lost the lease. */
export const WITH_LEASE = `
local term, lease = ARGV[1], '${NODE}' .. ARGV[1]
local function holds() return tonumber(redis.call('HGET', lease, 'claims') or -1) >= tonumber(ARGV[2]) end`;

/** ARGV: the proof, whether the term is new, the node's id and URL. Gives the term, id and URL of each live node. */
const BEAT = `${WITH_LEASE}
if ARGV[3] == 'true' then redis.call('HSET', lease, 'claims', 0) elseif not holds() then return {} end
redis.call('HSET', lease, 'id', ARGV[4], 'url', ARGV[5])
redis.call('PEXPIRE', lease, ${LEASE_MS})
redis.call('PEXPIRE', '${APPROVALS}' .. term, ${LEASE_MS})
redis.call('SADD', '${NODES}', term)
local nodes = {}
for _, each in ipairs(redis.call('SMEMBERS', '${NODES}')) do
  local node = redis.call('HMGET', '${NODE}' .. each, 'id', 'url')
  if node[1] then table.insert(nodes, {each, node[1], node[2]}) else redis.call('SREM', '${NODES}', each) end
end
return nodes`;

interface Node {
  readonly id: string;
  /** Empty until it listens. */
  readonly url: string;
}

interface MembershipEvents {
  /** It cancels this node's calls before it returns, and resolves once their sessions' processes have ended. */
  lost(): Promise<unknown>;
  /** Another node's term is over. */
  gone(term: string): void;
}

/**
 * This node's one lease, at which all of its sessions point, and what it knows of the other nodes.
 * A *term* is a node's time under one unbroken lease. It has a random name, and never resumes.
 */
export class Membership {
  term: string | undefined;
  url = "";
  /** The number of claims that Redis has confirmed in this term. */
  claims = 0;
  nodes: ReadonlyMap<string, Node> = new Map();
  events: MembershipEvents | undefined;
  private trustedUntil = 0;
  /** Whether the last beat was answered. */
  private isInTouch = false;
  private lastBeat: Promise<void> = Promise.resolve();
  private nextBeat: Promise<void> | undefined;
  private deadline: NodeJS.Timeout | undefined;
  private timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly redis: Redis,
    private readonly id: string,
    private readonly log: Log,
  ) {}

  get proof(): string[] {
    return [this.term ?? "", String(this.claims)];
  }

  join(): Promise<void> {
    this.timer = setInterval(() => void this.beat(), BEAT_MS).unref();
    this.redis.on("connected", () => void this.beat());
    return this.beat();
  }

  readonly checkClock = (): void => {
    if (this.term !== undefined && performance.now() >= this.trustedUntil) this.lose("It was not renewed in time");
  };

  /** The term, if it holds at this moment. */
  current(): string | undefined {
    this.checkClock();
    return this.term;
  }

  /** Begins a new term if there is none, or fails with 503. */
  async require(): Promise<string> {
    if (this.current() === undefined) await this.beat();
    if (this.term === undefined) throw unavailable("Nothing was done.");
    return this.term;
  }

  /** Gives nothing if that term is over. */
  async nodeOf(term: string): Promise<Node | undefined> {
    if (!this.nodes.get(term)?.url) {
      await this.beat();
      if (!this.isInTouch) throw unavailable("Nothing was done.");
    }
    return this.nodes.get(term);
  }

  /** Renews the lease and reads the list of nodes, beginning no earlier than now. It never rejects. */
  beat(): Promise<void> {
    this.nextBeat ??= this.lastBeat.then(() => {
      this.nextBeat = undefined;
      return this.renew();
    });
    this.lastBeat = this.nextBeat;
    return this.lastBeat;
  }

  lose(reason: string): void {
    const { term } = this;
    if (term === undefined) return;
    this.term = undefined;
    this.log.error("This node has lost its lease, and ends what it ran for its sessions", { reason });
    void this.events?.lost().then(() => this.giveBack(term));
  }

  async leave(): Promise<void> {
    clearInterval(this.timer);
    this.timer = undefined;
    await this.lastBeat;
    clearTimeout(this.deadline);
    const { term } = this;
    this.term = undefined;
    if (term !== undefined) await this.giveBack(term);
  }

  private async renew(): Promise<void> {
    if (!this.timer) return;
    const held = this.current();
    const proof = held === undefined ? [randomBytes(8).toString("hex"), "0"] : this.proof;
    const askedAt = performance.now();
    const listed = await this.redis
      .run<[string, string, string][]>(BEAT, [], [...proof, String(held === undefined), this.id, this.url])
      .catch(() => undefined);
    this.isInTouch = listed !== undefined;
    if (!listed) return;
    if (listed.length === 0) this.lose("Redis no longer has it, or has forgotten part of it");
    if (this.term !== held) return this.renew();
    if (held === undefined) {
      this.claims = 0;
      this.log.info("Joined the cluster", { nodeId: this.id, term: proof[0], nodes: listed.length });
    }
    this.term = proof[0];
    this.trustedUntil = askedAt + TRUSTED_MS;
    clearTimeout(this.deadline);
    // A timer may fire a moment early by this clock.
    this.deadline = setTimeout(this.checkClock, this.trustedUntil - performance.now() + 20).unref();
    const before = this.nodes;
    this.nodes = new Map(listed.map(([term, id, url]) => [term, { id, url }]));
    for (const term of before.keys()) if (!this.nodes.has(term)) this.events?.gone(term);
  }

  /** If Redis is away, the lease runs out by itself. */
  private async giveBack(term: string): Promise<void> {
    await this.redis.send(["DEL", NODE + term, APPROVALS + term]).catch(() => {});
  }
}
