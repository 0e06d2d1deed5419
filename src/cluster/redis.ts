import { EventEmitter } from "node:events";
import { isIP } from "node:net";
import { createClient, ErrorReply, type RedisClientType, RESP_TYPES } from "redis";
import { messageOf, StatusFailure, UsageError } from "../errors.js";
import type { Log } from "../telemetry/log.js";

/** Begins every key and channel. The number is the version of their layout. */
export const PREFIX = "workgate:1:";
/** Carries `TOPIC:TEXT`. The topic is a collection when a document changes, with the document's key as the text. */
export const CHANGES_CHANNEL = `${PREFIX}news`;
const FINGERPRINT = `${PREFIX}owner-token`;

const TICK_MS = 250;
/** Silence is counted in ticks and not by the clock, so that this process's own pause is not held against Redis. */
const MAX_SILENT_TICKS = 8;
const MAX_QUEUED_COMMANDS = 100_000;
const AS_BYTES = { typeMapping: { [RESP_TYPES.BLOB_STRING]: Buffer } };

const SET_OR_GET = `
if redis.call('EXISTS', KEYS[1]) == 0 then redis.call('SET', KEYS[1], ARGV[1]) end
return redis.call('GET', KEYS[1])`;

interface Events {
  /** Changes that were announced before this may have been missed. */
  connected: [];
  change: [string];
}

/** One connection to Redis, which reconnects by itself. While it is down a command fails at once, so none waits or is sent twice. */
export class Redis extends EventEmitter<Events> {
  private client: RedisClientType | undefined;
  private isUsable = false;
  private pendingCommands = 0;
  private silentTicks = 0;
  private lastProblem: string | undefined;
  private timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly url: string,
    private readonly fingerprint: string,
    private readonly log: Log,
  ) {
    super();
  }

  /** Makes the first attempt. It throws only if retrying cannot help, as with a wrong password. */
  async open(): Promise<void> {
    this.timer = setInterval(() => this.tick(), TICK_MS).unref();
    try {
      await this.connect();
    } catch (error) {
      if (!(error instanceof UsageError)) return this.report(error);
      this.close();
      throw error;
    }
  }

  send<T>(command: readonly string[], options?: typeof AS_BYTES): Promise<T> {
    const { client } = this;
    if (!client || !this.isUsable) return Promise.reject(redisIsDown());
    this.pendingCommands++;
    return client.sendCommand<T>(command, options).then(this.answered, (error: unknown) => {
      if (this.client === client) this.answered(undefined);
      if (!(error instanceof ErrorReply))
        throw redisIsDown("A change that was under way may or may not have been made.");
      // After a failover, only a new connection finds the new primary.
      if (error.message.includes("READONLY")) this.drop(client, error);
      throw unavailable(`Redis refused a command (${error.message}). Try again later.`);
    });
  }

  /** The exact value, also where it is not UTF-8. */
  bytesOf(key: string): Promise<Buffer | null> {
    return this.send(["GET", key], AS_BYTES);
  }

  run<T>(script: string, keys: readonly string[], values: readonly string[]): Promise<T> {
    return this.send(["EVAL", script, String(keys.length), ...keys, ...values]);
  }

  /** Tells every node that is connected, this one too. Nothing is kept for the others. */
  async announce(topic: string, text: string): Promise<void> {
    await this.send(["PUBLISH", CHANGES_CHANNEL, `${topic}:${text}`]).catch(() => {});
  }

  follow(topic: string, listener: (text: string) => unknown): void {
    this.on("change", (change) => change.startsWith(`${topic}:`) && listener(change.slice(topic.length + 1)));
  }

  close(): void {
    clearInterval(this.timer);
    if (this.client) this.drop(this.client);
  }

  private readonly answered = <T>(reply: T): T => {
    this.pendingCommands = Math.max(0, this.pendingCommands - 1);
    this.silentTicks = 0;
    return reply;
  };

  private tick(): void {
    if (!this.client) this.connect().catch((error: unknown) => this.report(error));
    else if ((this.pendingCommands > 0 || !this.isUsable) && ++this.silentTicks > MAX_SILENT_TICKS)
      this.drop(this.client, new Error(`no answer for ${(MAX_SILENT_TICKS * TICK_MS) / 1000} s`));
  }

  private async connect(): Promise<void> {
    const client = this.newClient();
    this.client = client;
    this.pendingCommands = this.silentTicks = 0;
    client.on("error", (error: unknown) => this.isUsable && this.drop(client, error));
    try {
      await client.connect();
      if (
        (await client.sendCommand<string>(["EVAL", SET_OR_GET, "1", FINGERPRINT, this.fingerprint])) !==
        this.fingerprint
      )
        throw new UsageError(
          `This node's owner token is not the cluster's. Give every node the same WORKGATE_TOKEN. To change it, stop them all and delete ${FINGERPRINT} in Redis.`,
        );
      await client.subscribe(CHANGES_CHANNEL, (change) => this.emit("change", change));
    } catch (error) {
      this.drop(client);
      if (!/^(WRONGPASS|NOAUTH|NOPERM)/.test(messageOf(error))) throw error;
      throw new UsageError(
        `Redis refused this node (${messageOf(error)}). Check the user and password in cluster.redisUrl.`,
      );
    }
    if (this.client !== client) return;
    this.isUsable = true;
    if (this.lastProblem !== undefined) this.log.info("Redis is back");
    this.lastProblem = undefined;
    this.emit("connected");
  }

  private newClient(): RedisClientType {
    try {
      const { protocol, hostname } = new URL(this.url);
      const isName = !hostname.startsWith("[") && isIP(hostname) === 0;
      return createClient({
        url: this.url,
        // Node sends no server name by itself, and hosted services pick the certificate and the database by it.
        socket: {
          reconnectStrategy: false,
          ...(protocol === "rediss:" && isName && { tls: true, servername: hostname }),
        },
        disableOfflineQueue: true,
        commandsQueueMaxLength: MAX_QUEUED_COMMANDS,
        // `tick` times out all commands at once.
        commandOptions: { timeout: 0 },
        maintNotifications: "disabled",
      });
    } catch (error) {
      throw new UsageError(`cluster.redisUrl is not redis[s]://[USER:PASSWORD@]HOST[:PORT][/DB]: ${messageOf(error)}`);
    }
  }

  private drop(client: RedisClientType, cause?: unknown): void {
    if (this.client !== client) return;
    this.client = undefined;
    this.isUsable = false;
    if (client.isOpen) client.destroy();
    if (cause !== undefined) this.report(cause);
  }

  private report(cause: unknown): void {
    const reason = messageOf(cause);
    if (reason !== this.lastProblem) this.log.error("Redis cannot be used, so this node is not ready", { reason });
    this.lastProblem = reason;
  }
}

export function unavailable(message: string): StatusFailure {
  return new StatusFailure(503, "server_unavailable", message);
}

export function redisIsDown(outcome = "Nothing was done."): StatusFailure {
  return unavailable(`The gateway cannot reach Redis. ${outcome} Try again shortly.`);
}
