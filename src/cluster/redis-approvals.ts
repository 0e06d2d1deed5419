import { randomUUID } from "node:crypto";
import type { Cancellation } from "../async/cancellation.js";
import { type Answer, type Approval, type ApprovalQueue, checkRoom, type HeldCall } from "../policy/approvals.js";
import { APPROVALS, MEMBERSHIP_TTL_MS, type Membership, NODE, NODES, CHECK_MEMBERSHIP } from "./membership.js";
import { sessionIsElsewhere } from "./session-claims.js";
import { CHANGES_CHANNEL, PREFIX, type Redis } from "./redis.js";
import type { Secrets } from "./secrets.js";

const ANSWER = `${PREFIX}answer:`;
/** A node that has not fetched its answer by then has lost its membership, and the call with it. */
const ANSWER_TTL_MS = 10 * MEMBERSHIP_TTL_MS;

/** ARGV: the node's credentials, an id, the call. */
const HOLD = `${CHECK_MEMBERSHIP}
if not isMember() then return 0 end
redis.call('HSET', '${APPROVALS}' .. epoch, ARGV[3], ARGV[4])
return redis.call('PEXPIRE', '${APPROVALS}' .. epoch, ${MEMBERSHIP_TTL_MS})`;

const EACH_QUEUE = `
local queues = {}
for _, epoch in ipairs(redis.call('SMEMBERS', '${NODES}')) do
  if redis.call('EXISTS', '${NODE}' .. epoch) == 1 then table.insert(queues, '${APPROVALS}' .. epoch) end
end`;

/** ARGV: an id, the call. */
const REPLACE = `${EACH_QUEUE}
for _, queue in ipairs(queues) do
  if redis.call('HEXISTS', queue, ARGV[1]) == 1 then redis.call('HSET', queue, ARGV[1], ARGV[2]) end
end
return 0`;

/** ARGV: an id, the answer. Only the first answer finds the call. */
const DECIDE = `${EACH_QUEUE}
for _, queue in ipairs(queues) do
  if redis.call('HDEL', queue, ARGV[1]) == 1 then
    redis.call('SET', '${ANSWER}' .. ARGV[1], ARGV[2], 'PX', ${ANSWER_TTL_MS})
    redis.call('PUBLISH', '${CHANGES_CHANNEL}', 'answer:' .. ARGV[1])
    return 1
  end
end
return 0`;

/** Each node's held calls are in a hash that expires with its membership. They are encrypted, since arguments hold files' contents. */
export class RedisApprovals implements ApprovalQueue {
  private readonly waiting = new Map<string, (answer: Answer) => void>();
  /** Calls that have ended while Redis was away, with the queues that still list them. */
  private readonly leftBehind = new Map<string, string>();

  constructor(
    private readonly redis: Redis,
    private readonly secrets: Secrets,
    private readonly membership: Membership,
  ) {
    redis.follow("answer", (id) => this.fetchAnswer(id));
    redis.on("connected", () => {
      for (const id of this.waiting.keys()) this.fetchAnswer(id);
      for (const [id, queue] of this.leftBehind) void this.remove(id, queue);
    });
  }

  async hold(call: HeldCall, until: Cancellation, onQueued?: (approval: Approval) => void): Promise<Answer> {
    const queue = APPROVALS + (await this.membership.require());
    checkRoom(this.waiting.size);
    const id = randomUUID();
    const answered = new Promise<Answer>((answer) => this.waiting.set(id, answer));
    const approval = { id, ...call, createdAt: Date.now() };
    const entry = this.secrets.encrypt(id, JSON.stringify(approval));
    try {
      if (!(await this.redis.run(HOLD, [], [...this.membership.credentials, id, entry]))) throw sessionIsElsewhere();
      onQueued?.(approval);
      return await until.race(answered);
    } finally {
      this.waiting.delete(id);
      await this.remove(id, queue);
    }
  }

  async noteAgentGone(approval: Approval): Promise<void> {
    const entry = this.secrets.encrypt(approval.id, JSON.stringify({ ...approval, agentGone: true }));
    await this.redis.run(REPLACE, [], [approval.id, entry]);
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

  async decide(id: string, answer: Answer): Promise<boolean> {
    return (await this.redis.run(DECIDE, [], [id, this.secrets.encrypt(ANSWER + id, JSON.stringify(answer))])) === 1;
  }

  /** If this fails the connection is gone, and the next one asks again. */
  private fetchAnswer(id: string): void {
    if (!this.waiting.has(id)) return;
    this.redis.send<string | null>(["GET", ANSWER + id]).then(
      (entry) => {
        const text = entry && this.secrets.decrypt(ANSWER + id, entry);
        if (text) this.waiting.get(id)?.(JSON.parse(text) as Answer);
      },
      () => {},
    );
  }

  private async remove(id: string, queue: string): Promise<void> {
    this.leftBehind.delete(id);
    await this.redis.send(["HDEL", queue, id]).catch(() => this.leftBehind.set(id, queue));
  }
}
