import { TICKET_MS, type Tickets } from "../store/tickets.js";
import { PREFIX, type Redis } from "./redis.js";
import type { Secrets } from "./secrets.js";

const TICKET = `${PREFIX}ticket:`;

const TAKE = `
local entry = redis.call('GET', KEYS[1])
redis.call('DEL', KEYS[1])
return entry`;

/** A load balancer sends the browser to any node, and seldom to the one that made its link. */
export class RedisTickets implements Tickets {
  constructor(
    private readonly redis: Redis,
    private readonly secrets: Secrets,
  ) {}

  async keep(key: string, token: string): Promise<void> {
    await this.redis.send(["SET", TICKET + key, this.secrets.encrypt(TICKET + key, token), "PX", String(TICKET_MS)]);
  }

  async take(key: string): Promise<string | undefined> {
    const entry = await this.redis.run<string | null>(TAKE, [TICKET + key], []);
    return entry === null ? undefined : this.secrets.decrypt(TICKET + key, entry);
  }
}
