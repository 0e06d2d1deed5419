// Carries events between nodes, encrypted. Approvals, sessions and rejected credentials reach every node's listeners. Calls
// are far more, so they travel only while another node has a reader of `/v1/events`, and reach only such readers.
import { randomUUID } from "node:crypto";
import PQueue from "p-queue";
import type { Services } from "../pipeline/services.js";
import { shownApproval } from "../policy/approvals.js";
import type { EventMap } from "../telemetry/event-types.js";
import type { EventName } from "../telemetry/events.js";
import type { Redis } from "./redis.js";
import type { Secrets } from "./secrets.js";

const EVENTS = "events";
const CALLS_WANTED = "calls-wanted";
const CALL_EVENTS: readonly EventName[] = ["callStart", "call"];
const ASK_INTERVAL_MS = 2000;
/** Redis disconnects a subscriber that it has much to send to. */
const MAX_BATCH_LENGTH = 256 << 10;
const MAX_WAITING_BATCHES = 1024;

export class SharedEvents {
  private readonly id = randomUUID();
  /** Events that came from another node, and must not go back. */
  private readonly received = new WeakSet<object>();
  private readonly inbox = new PQueue({ concurrency: 1 });
  private readonly asking = setInterval(() => this.askForCalls(), ASK_INTERVAL_MS).unref();
  private batch = "";
  /** Runs for as long as this node sends its calls. */
  private sendingCalls: NodeJS.Timeout | undefined;

  constructor(
    private readonly services: Services,
    private readonly redis: Redis,
    private readonly secrets: Secrets,
  ) {
    for (const name of ["approval", "session", "authRequired"] as const) this.share(name);
    services.events.elsewhere.on("newListener", () => queueMicrotask(() => this.askForCalls()));
    redis.follow(CALLS_WANTED, (id) => id !== this.id && this.sendCalls());
    redis.follow(EVENTS, (text) => {
      if (text.startsWith(this.id) || this.inbox.size >= MAX_WAITING_BATCHES) return;
      this.inbox.add(() => this.deliver(text.slice(this.id.length))).catch(() => {});
    });
  }

  close(): Promise<void> {
    clearInterval(this.asking);
    clearTimeout(this.sendingCalls);
    return this.flush();
  }

  private share(name: EventName): () => void {
    return this.services.events.on(name, (event) => {
      if (this.received.has(event)) return;
      const isLarge = "argumentsText" in event && event.argumentsText.length > MAX_BATCH_LENGTH;
      if (this.batch === "") setImmediate(() => void this.flush());
      this.batch += `${JSON.stringify([name, isLarge ? { ...event, arguments: {}, argumentsText: "" } : event])}\n`;
      if (this.batch.length > MAX_BATCH_LENGTH) void this.flush();
    });
  }

  private async flush(): Promise<void> {
    const { batch } = this;
    this.batch = "";
    if (batch !== "") await this.redis.announce(EVENTS, this.id + this.secrets.encrypt(EVENTS, batch));
  }

  private async deliver(encrypted: string): Promise<void> {
    const { events, approvals } = this.services;
    for (const line of this.secrets.decrypt(EVENTS, encrypted)?.trimEnd().split("\n") ?? []) {
      let [name, event] = JSON.parse(line) as [EventName, EventMap[EventName]];
      if ("argumentsText" in event && event.argumentsText === "" && event.state === "waiting") {
        const { id } = event;
        const held = (await approvals?.list())?.find((each) => each.id === id);
        if (held) event = { ...event, ...shownApproval(held) };
      }
      this.received.add(event);
      if (CALL_EVENTS.includes(name)) events.elsewhere.emit(name, event);
      else events.emit(name, event);
    }
  }

  private askForCalls(): void {
    if (this.services.events.elsewhere.listenerCount("call") > 0) void this.redis.announce(CALLS_WANTED, this.id);
  }

  private sendCalls(): void {
    if (this.sendingCalls) return void this.sendingCalls.refresh();
    const stops = CALL_EVENTS.map((name) => this.share(name));
    this.sendingCalls = setTimeout(() => {
      for (const stop of stops) stop();
      this.sendingCalls = undefined;
    }, 3 * ASK_INTERVAL_MS).unref();
  }
}
