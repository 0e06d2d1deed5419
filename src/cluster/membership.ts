import { randomBytes } from "node:crypto";
import { EventEmitter } from "node:events";
import type { Log } from "../telemetry/log.js";
import { PREFIX, type Redis, redisIsDown } from "./redis.js";

const HEARTBEAT_INTERVAL_MS = 1000;
/** How long Redis keeps a node's entry after a heartbeat. Other nodes notice a second later, within the 10 s promised. */
export const MEMBERSHIP_TTL_MS = 7000;
/** How long a node counts itself a member, from when it sent a heartbeat. It stops a second before another can take over. */
const TRUSTED_MS = 6000;
export const NODE = `${PREFIX}node:`;
export const NODES = `${PREFIX}nodes`;
export const APPROVALS = `${PREFIX}approvals:`;

/** Begins a script whose first two values are `Membership.credentials`. If Redis has forgotten a claim, the membership is void. */
export const CHECK_MEMBERSHIP = `
local epoch, entry = ARGV[1], '${NODE}' .. ARGV[1]
local function isMember() return tonumber(redis.call('HGET', entry, 'claims') or -1) >= tonumber(ARGV[2]) end`;

/** ARGV: the node's credentials, whether the epoch is new, its id and its URL. Gives the epoch, id and URL of each live node. */
const HEARTBEAT = `${CHECK_MEMBERSHIP}
if ARGV[3] == 'true' then redis.call('HSET', entry, 'claims', 0) elseif not isMember() then return {} end
redis.call('HSET', entry, 'id', ARGV[4], 'url', ARGV[5])
redis.call('PEXPIRE', entry, ${MEMBERSHIP_TTL_MS})
redis.call('PEXPIRE', '${APPROVALS}' .. epoch, ${MEMBERSHIP_TTL_MS})
redis.call('SADD', '${NODES}', epoch)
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

/** Cancels this node's calls before it returns, and resolves once their sessions' processes have ended. */
type StopWork = () => Promise<unknown>;

/**
 * This node's entry in Redis, which heartbeats keep alive, and what it knows of the other nodes. An *epoch* is the random
 * name of one unbroken membership. Claims on sessions point at it, so they all end with it. A node that rejoins gets a new one.
 */
export class Membership extends EventEmitter<{ nodeLeft: [epoch: string] }> {
  #epoch: string | undefined;
  #nodes: ReadonlyMap<string, Node> = new Map();
  /** The number of claims that Redis has confirmed in this epoch. */
  private claims = 0;
  private stopWork: StopWork | undefined;
  private trustedUntil = 0;
  /** Whether Redis answered the last heartbeat. */
  private wasAnswered = false;
  private lastHeartbeat: Promise<void> = Promise.resolve();
  private nextHeartbeat: Promise<void> | undefined;
  private deadline: NodeJS.Timeout | undefined;
  private timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly redis: Redis,
    private readonly id: string,
    private url: string,
    private readonly log: Log,
  ) {
    super();
  }

  /** Unlike `current`, this does not check the clock. */
  get epoch(): string | undefined {
    return this.#epoch;
  }

  /** The live nodes by epoch, as of the last heartbeat. */
  get nodes(): ReadonlyMap<string, Node> {
    return this.#nodes;
  }

  get credentials(): string[] {
    return [this.epoch ?? "", String(this.claims)];
  }

  /** `stopWork` is called whenever the membership is lost. */
  join(stopWork: StopWork): Promise<void> {
    this.stopWork = stopWork;
    this.timer = setInterval(() => void this.heartbeat(), HEARTBEAT_INTERVAL_MS).unref();
    this.redis.on("connected", () => void this.heartbeat());
    return this.heartbeat();
  }

  /** Tells the other nodes where to reach this one. */
  advertise(url: string): Promise<void> {
    this.url = url;
    return this.heartbeat();
  }

  /** Takes Redis's count of this node's claims after a new one. It is negative if Redis no longer knows the node. */
  confirmClaims(epoch: string, count: number): void {
    if (this.epoch !== epoch) return;
    if (count < 0) this.lose("Redis no longer has it");
    else this.claims = Math.max(this.claims, count);
  }

  readonly checkClock = (): void => {
    if (this.epoch !== undefined && performance.now() >= this.trustedUntil) this.lose("It was not renewed in time");
  };

  /** The epoch, unless the membership has expired by now. */
  current(): string | undefined {
    this.checkClock();
    return this.epoch;
  }

  /** Begins a new epoch if there is none, or fails with 503. */
  async require(): Promise<string> {
    if (this.current() === undefined) await this.heartbeat();
    if (this.epoch === undefined) throw redisIsDown();
    return this.epoch;
  }

  /** Gives nothing if that epoch is over. */
  async nodeOf(epoch: string): Promise<Node | undefined> {
    if (!this.nodes.get(epoch)?.url) {
      await this.heartbeat();
      if (!this.wasAnswered) throw redisIsDown();
    }
    return this.nodes.get(epoch);
  }

  /** Unlike `nodes`, this has a node that joined a moment ago. */
  async liveEpochs(): Promise<string[]> {
    await this.heartbeat();
    return [...this.nodes.keys()];
  }

  /** Renews the membership and reads the list of nodes, with a request that is sent after this call. It never rejects. */
  private heartbeat(): Promise<void> {
    this.nextHeartbeat ??= this.lastHeartbeat.then(() => {
      this.nextHeartbeat = undefined;
      return this.renew();
    });
    this.lastHeartbeat = this.nextHeartbeat;
    return this.lastHeartbeat;
  }

  private lose(reason: string): void {
    const { epoch } = this;
    if (epoch === undefined) return;
    this.#epoch = undefined;
    this.log.error("This node has lost its membership of the cluster, and ends what it ran for its sessions", {
      reason,
    });
    void this.stopWork?.().then(() => this.deregister(epoch));
  }

  async leave(): Promise<void> {
    clearInterval(this.timer);
    this.timer = undefined;
    await this.lastHeartbeat;
    clearTimeout(this.deadline);
    const { epoch } = this;
    this.#epoch = undefined;
    if (epoch !== undefined) await this.deregister(epoch);
  }

  private async renew(): Promise<void> {
    if (!this.timer) return;
    const held = this.current();
    const credentials = held === undefined ? [randomBytes(8).toString("hex"), "0"] : this.credentials;
    const askedAt = performance.now();
    const listed = await this.redis
      .run<[string, string, string][]>(HEARTBEAT, [], [...credentials, String(held === undefined), this.id, this.url])
      .catch(() => undefined);
    this.wasAnswered = listed !== undefined;
    if (!listed) return;
    if (listed.length === 0) this.lose("Redis no longer has it, or has forgotten part of it");
    if (this.epoch !== held) return this.renew();
    if (held === undefined) {
      this.claims = 0;
      this.log.info("Joined the cluster", { nodeId: this.id, epoch: credentials[0], nodes: listed.length });
    }
    this.#epoch = credentials[0];
    this.trustedUntil = askedAt + TRUSTED_MS;
    clearTimeout(this.deadline);
    // A timer may fire a moment early by this clock.
    this.deadline = setTimeout(this.checkClock, this.trustedUntil - performance.now() + 20).unref();
    const before = this.nodes;
    this.#nodes = new Map(listed.map(([epoch, id, url]) => [epoch, { id, url }]));
    for (const epoch of before.keys()) if (!this.nodes.has(epoch)) this.emit("nodeLeft", epoch);
  }

  /** If Redis is away, the entry expires by itself. */
  private async deregister(epoch: string): Promise<void> {
    await this.redis.send(["DEL", NODE + epoch, APPROVALS + epoch]).catch(() => {});
  }
}
