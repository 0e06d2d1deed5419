import { createHash } from "node:crypto";
import { isRecord } from "../protocol/members.js";
import { SESSIONS, type SessionRecord } from "../session/record.js";
import { inOrder } from "../store/order.js";
import { type Change, type Format, parseDocument, type Store, type Versioned } from "../store/store.js";
import type { Log } from "../telemetry/log.js";
import { NEWS, PREFIX, type Redis } from "./redis.js";
import type { Secrets } from "./secrets.js";

const KEYS_AT_ONCE = 5000;
const DAMAGED_SECONDS = 30 * 86_400;

/** Compare and set. KEYS: document, index. ARGV: its key, the digest of what was read, the new text, whether that was damaged. */
const REPLACE = `
local current = redis.call('GET', KEYS[1])
if (current and redis.sha1hex(current) or '') ~= ARGV[2] then return 0 end
if ARGV[4] == 'true' then redis.call('SET', KEYS[1] .. ':damaged', current, 'EX', ${DAMAGED_SECONDS}) end
if ARGV[3] == '' then
  redis.call('ZREM', KEYS[2], ARGV[1])
  redis.call('DEL', KEYS[1])
else
  redis.call('ZADD', KEYS[2], 0, ARGV[1])
  redis.call('SET', KEYS[1], ARGV[3])
end
if current then redis.call('PUBLISH', '${NEWS}', string.sub(KEYS[1], ${PREFIX.length + 1})) end
return 1`;

/** One string for each document, and a sorted set of the keys on each shelf. Every read goes to Redis. */
export class RedisStore implements Store {
  private readonly texts = new WeakMap<Versioned, string>();

  constructor(
    private readonly redis: Redis,
    private readonly secrets: Secrets,
    private readonly log: Log,
    private readonly isMember: () => Promise<boolean>,
  ) {}

  async get<T extends Versioned>(format: Format<T>, key: string, known?: T): Promise<T | undefined> {
    const name = `${PREFIX}${format.shelf}:${key}`;
    const text = await this.redis.send<string | null>(["GET", name]);
    if (text === null) return undefined;
    if (known && this.texts.get(known) === text) return known;
    return this.read(format, name, text) ?? this.update(format, key, (current) => current);
  }

  update<T extends Versioned>(format: Format<T>, key: string, change: Change<T>): Promise<T | undefined> {
    const name = `${PREFIX}${format.shelf}:${key}`;
    return inOrder(name, async () => {
      // A round is lost only to another node's write, so some node always gets on.
      for (;;) {
        const bytes = await this.redis.bytesOf(name);
        const current = bytes ? this.read(format, name, bytes.toString()) : undefined;
        const isDamaged = bytes !== null && !current;
        const next = change(current);
        if (next === current && !isDamaged) return current;
        const text = next ? this.write(format, name, next) : "";
        const digest = bytes ? createHash("sha1").update(bytes).digest("hex") : "";
        if (!(await this.redis.run(REPLACE, [name, indexOf(format)], [key, digest, text, String(isDamaged)]))) continue;
        if (isDamaged) this.log.error("A document in Redis is damaged, and was set aside", { key: `${name}:damaged` });
        return next;
      }
    });
  }

  async keys(format: Format<Versioned>): Promise<string[]> {
    const keys: string[] = [];
    for (;;) {
      const from = keys.length === 0 ? "-" : `(${keys.at(-1)}`;
      const page = await this.redis.send<string[]>([
        "ZRANGEBYLEX",
        indexOf(format),
        from,
        "+",
        "LIMIT",
        "0",
        `${KEYS_AT_ONCE}`,
      ]);
      keys.push(...page);
      if (page.length < KEYS_AT_ONCE) return keys;
    }
  }

  count(format: Format<Versioned>): Promise<number> {
    return this.redis.send(["ZCARD", indexOf(format)]);
  }

  ready(): Promise<boolean> {
    return this.redis.send(["PING"]).then(this.isMember, () => false);
  }

  /** The connection is the cluster's, which has a lease to give back on it. */
  async close(): Promise<void> {}

  private read<T extends Versioned>(format: Format<T>, name: string, text: string): T | undefined {
    let document = parseDocument(format, text, `${name} in Redis`);
    const host: unknown = document && isSession(format, document) ? document.host : undefined;
    if (document && isRecord(host) && "encryptedVars" in host) {
      const { encryptedVars, ...rest } = host;
      const vars = this.secrets.decrypt(name, String(encryptedVars));
      if (vars === undefined) return undefined;
      document = { ...document, host: { ...rest, vars: JSON.parse(vars) as unknown } };
    }
    if (document) this.texts.set(document, text);
    return document;
  }

  private write(format: Format<Versioned>, name: string, document: Versioned): string {
    let stored: object = document;
    if (isSession(format, document) && document.host?.vars) {
      const { vars, ...rest } = document.host;
      stored = { ...document, host: { ...rest, encryptedVars: this.secrets.encrypt(name, JSON.stringify(vars)) } };
    }
    const text = JSON.stringify(stored);
    this.texts.set(document, text);
    return text;
  }
}

function indexOf({ shelf }: Format<Versioned>): string {
  return `${PREFIX}${shelf}`;
}

function isSession(format: Format<Versioned>, _document: Versioned): _document is SessionRecord {
  return format === SESSIONS;
}
