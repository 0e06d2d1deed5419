import { randomUUID } from "node:crypto";
import type { Cancellation } from "../cancellation.js";
import { type Approval, type ApprovalQueue, checkRoom } from "../policy/approvals.js";
import { APPROVALS, LEASE_MS, type Membership, NODE, NODES, WITH_LEASE } from "./membership.js";
import { movedAway } from "./ownership.js";
import { NEWS, PREFIX, type Redis } from "./redis.js";
import type { Secrets } from "./secrets.js";

const ANSWER = `${PREFIX}answer:`;
/** A node that has not fetched its answer by then has lost its lease, and the call with it. */
const ANSWER_MS = 10 * LEASE_MS;

/** ARGV: the proof, an id, the call. */
const HOLD = `${WITH_LEASE}
if not holds() then return 0 end
redis.call('HSET', '${APPROVALS}' .. term, ARGV[3], ARGV[4])
return redis.call('PEXPIRE', '${APPROVALS}' .. term, ${LEASE_MS})`;

const EACH_QUEUE = `
local queues = {}
for _, term in ipairs(redis.call('SMEMBERS', '${NODES}')) do
  if redis.call('EXISTS', '${NODE}' .. term) == 1 then table.insert(queues, '${APPROVALS}' .. term) end
end`;

/** ARGV: an id, the answer. Only the first answer finds the call. */
const DECIDE = `${EACH_QUEUE}
for _, queue in ipairs(queues) do
  if redis.call('HDEL', queue, ARGV[1]) == 1 then
    redis.call('SET', '${ANSWER}' .. ARGV[1], ARGV[2], 'PX', ${ANSWER_MS})
    redis.call('PUBLISH', '${NEWS}', 'answer:' .. ARGV[1])
    return 1
  end
end
return 0`;

/** Each node's held calls are in a hash that ends with its lease. They are encrypted, since arguments hold files' contents. */
export class RedisApprovals implements ApprovalQueue {
  private readonly waiting = new Map<string, (approve: boolean) => void>();
  /** Calls that have ended while Redis was away, with the queues that still list them. */
  private readonly leftBehind = new Map<string, string>();

  constructor(
    private readonly redis: Redis,
    private readonly secrets: Secrets,
    private readonly membership: Membership,
  ) {
    redis.on("news", (news) => news.startsWith("answer:") && this.fetchAnswer(news.slice("answer:".length)));
    redis.on("connected", () => {
      for (const id of this.waiting.keys()) this.fetchAnswer(id);
      for (const [id, queue] of this.leftBehind) void this.remove(id, queue);
    });
  }

  async hold(call: Omit<Approval, "id" | "createdAt">, until: Cancellation): Promise<boolean> {
    const queue = APPROVALS + (await this.membership.require());
    checkRoom(this.waiting.size);
    const id = randomUUID();
    const answered = new Promise<boolean>((answer) => this.waiting.set(id, answer));
    const entry = this.secrets.encrypt(id, JSON.stringify({ id, ...call, createdAt: Date.now() }));
    try {
      if (!(await this.redis.run(HOLD, [], [...this.membership.proof, id, entry]))) throw movedAway();
      return await until.race(answered);
    } finally {
      this.waiting.delete(id);
      await this.remove(id, queue);
    }
  }

  async list(): Promise<Approval[]> {
    const queues = await this.redis.run<string[]>(`${EACH_QUEUE} return queues`, [], []);
    const hashes = await Promise.all(
      queues.map((queue) => this.redis.send<Record<string, string>>(["HGETALL", queue])),
    );
    return hashes
      .flatMap((hash) => Object.entries(hash))
      .flatMap(([id, entry]) => this.secrets.decrypt(id, entry) ?? [])
      .map((text) => JSON.parse(text) as Approval)
      .sort((one, other) => one.createdAt - other.createdAt);
  }

  async decide(id: string, approve: boolean): Promise<boolean> {
    return (await this.redis.run(DECIDE, [], [id, String(approve)])) === 1;
  }

  /** If this fails the connection is gone, and the next one asks again. */
  private fetchAnswer(id: string): void {
    if (!this.waiting.has(id)) return;
    this.redis.send<string | null>(["GET", ANSWER + id]).then(
      (answer) => answer !== null && this.waiting.get(id)?.(answer === "true"),
      () => {},
    );
  }

  private async remove(id: string, queue: string): Promise<void> {
    this.leftBehind.delete(id);
    await this.redis.send(["HDEL", queue, id]).catch(() => this.leftBehind.set(id, queue));
  }
}
