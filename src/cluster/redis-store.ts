import { createHash } from "node:crypto";
import { KeyedMutex } from "../async/keyed-mutex.js";
import { SESSIONS, type SessionRecord } from "../session/record.js";
import { type Change, type Format, parseDocument, type Store, type Versioned } from "../store/store.js";
import type { Log } from "../telemetry/log.js";
import { CHANGES_CHANNEL, PREFIX, type Redis } from "./redis.js";
import type { Secrets } from "./secrets.js";

const KEYS_PER_PAGE = 5000;
/** The topic under which a session with children is announced a second time, so that nodes look for those. */
export const PARENT_CHANGED = "parent";
/** A host's settings that may hold secrets, with the keys under which they are stored encrypted. */
const ENCRYPTED = [
  ["vars", "encryptedVars"],
  ["env", "encryptedEnv"],
  ["mcpServers", "encryptedMcpServers"],
] as const;
const DAMAGED_TTL_SECONDS = 30 * 86_400;

/** Compare and set. KEYS: document, index. ARGV: its key, the digest of what was read, the new text, whether that was damaged. */
const REPLACE = `
local current = redis.call('GET', KEYS[1])
if (current and redis.sha1hex(current) or '') ~= ARGV[2] then return 0 end
if ARGV[4] == 'true' then redis.call('SET', KEYS[1] .. ':damaged', current, 'EX', ${DAMAGED_TTL_SECONDS}) end
if ARGV[3] == '' then
  redis.call('ZREM', KEYS[2], ARGV[1])
  redis.call('DEL', KEYS[1])
else
  redis.call('ZADD', KEYS[2], 0, ARGV[1])
  redis.call('SET', KEYS[1], ARGV[3])
end
if current then redis.call('PUBLISH', '${CHANGES_CHANNEL}', string.sub(KEYS[1], ${PREFIX.length + 1})) end
return 1`;

/** One string for each document, and a sorted set of the keys in each collection. Every read goes to Redis. */
export class RedisStore implements Store {
  private readonly texts = new WeakMap<Versioned, string>();
  private readonly writes = new KeyedMutex();

  constructor(
    private readonly redis: Redis,
    private readonly secrets: Secrets,
    private readonly log: Log,
    private readonly isMember: () => Promise<boolean>,
  ) {}

  async get<T extends Versioned>(format: Format<T>, key: string, known?: T): Promise<T | undefined> {
    const name = `${PREFIX}${format.collection}:${key}`;
    const text = await this.redis.send<string | null>(["GET", name]);
    if (text === null) return undefined;
    if (known && this.texts.get(known) === text) return known;
    return this.read(format, name, text) ?? this.update(format, key, (current) => current);
  }

  update<T extends Versioned>(format: Format<T>, key: string, change: Change<T>): Promise<T | undefined> {
    const name = `${PREFIX}${format.collection}:${key}`;
    return this.writes.run(name, async () => {
      // This retries only after another node's write, so some node always makes progress.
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
        if (current && isSession(format, current) && current.children) void this.redis.announce(PARENT_CHANGED, key);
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
        `${KEYS_PER_PAGE}`,
      ]);
      keys.push(...page);
      if (page.length < KEYS_PER_PAGE) return keys;
    }
  }

  count(format: Format<Versioned>): Promise<number> {
    return this.redis.send(["ZCARD", indexOf(format)]);
  }

  ready(): Promise<boolean> {
    return this.redis.send(["PING"]).then(this.isMember, () => false);
  }

  /** The cluster closes the connection, after it has used it to leave. */
  async close(): Promise<void> {}

  private read<T extends Versioned>(format: Format<T>, name: string, text: string): T | undefined {
    let document = parseDocument(format, text, `${name} in Redis`);
    if (document && isSession(format, document) && document.host) {
      const host: Record<string, unknown> = { ...document.host };
      for (const [field, storedAs] of ENCRYPTED.filter(([, key]) => key in host)) {
        const value = this.secrets.decrypt(placeOf(name, field), String(host[storedAs]));
        if (value === undefined) return undefined;
        [host[field], host[storedAs]] = [JSON.parse(value) as unknown, undefined];
      }
      document = { ...document, host };
    }
    if (document) this.texts.set(document, text);
    return document;
  }

  private write(format: Format<Versioned>, name: string, document: Versioned): string {
    let stored: object = document;
    if (isSession(format, document) && document.host) {
      const host: Record<string, unknown> = { ...document.host };
      for (const [field, storedAs] of ENCRYPTED.filter(([key]) => host[key]))
        [host[field], host[storedAs]] = [
          undefined,
          this.secrets.encrypt(placeOf(name, field), JSON.stringify(host[field])),
        ];
      stored = { ...document, host };
    }
    const text = JSON.stringify(stored);
    this.texts.set(document, text);
    return text;
  }
}

/** What a value is encrypted for, so that it cannot be copied to another session or field. */
function placeOf(name: string, field: string): string {
  return field === "vars" ? name : `${name}:${field}`;
}

function indexOf({ collection }: Format<Versioned>): string {
  return `${PREFIX}${collection}`;
}

function isSession(format: Format<Versioned>, _document: Versioned): _document is SessionRecord {
  return format === SESSIONS;
}
