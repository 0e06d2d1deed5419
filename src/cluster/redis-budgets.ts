import { digestOf } from "../digest.js";
import { type Budget, BUDGET_WINDOW_MS, type CallBudgets } from "../session/call-budgets.js";
import { PREFIX, type Redis } from "./redis.js";

/** KEYS: each budget's list of times, the newest first. ARGV: each one's limit. It goes by Redis's clock, which all nodes share. */
const TAKE = `
local time = redis.call('TIME')
local now, wait = time[1] * 1000 + math.floor(time[2] / 1000), 0
for i, key in ipairs(KEYS) do
  local blocking = redis.call('LINDEX', key, ARGV[i] - 1)
  if blocking then wait = math.max(wait, blocking + ${BUDGET_WINDOW_MS} - now) end
end
if wait > 0 then return wait end
for _, key in ipairs(KEYS) do
  redis.call('LPUSH', key, now)
  while redis.call('LINDEX', key, -1) + ${BUDGET_WINDOW_MS} <= now do redis.call('RPOP', key) end
  redis.call('PEXPIRE', key, ${BUDGET_WINDOW_MS})
end
return 0`;

/** A parent's budget is shared by its children, and those may be on other nodes. */
export class RedisBudgets implements CallBudgets {
  constructor(private readonly redis: Redis) {}

  take(budgets: readonly Budget[]): Promise<number> {
    const keys = budgets.map(({ key }) => `${PREFIX}budget:${digestOf(key)}`);
    return this.redis.run(
      TAKE,
      keys,
      budgets.map(({ perMinute }) => String(perMinute)),
    );
  }
}
