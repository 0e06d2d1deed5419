import { setTimeout as sleep } from "node:timers/promises";
import { Failure } from "../../errors.js";
import { KEEP_ALIVE_MS } from "../../inbound/http/http-reply.js";
import type { Services } from "../../pipeline/services.js";
import { EVENT_NAMES } from "../../telemetry/events.js";
import { VERSION } from "../../version.js";
import { shuttingDown } from "../sessions.js";
import { eventText, Reader } from "./reader.js";

const MAX_READERS = 64;
const SHORTEST_PAUSE_MS = 250;
const MAX_PAUSE_MS = 10_000;
/** Looking at a topic takes a fiftieth of the time, however many sessions there are. */
const PAUSE_PER_MS = 50;

/** Something whose changes are announced. It is looked at rather than hooked, since other processes change it too. */
export interface Topic {
  readonly name: string;
  /** An event is sent whenever `state` differs as JSON. It carries `data`. */
  look(): Promise<{ state: unknown; data?: object }>;
}

/** Feeds the readers of `/v1/events`. While there are none, it has no listener and no timer. */
export class Feed {
  private readonly readers = new Set<Reader>();
  /** The last event of each topic, which is the first that a new reader gets. */
  private readonly latest = new Map<string, string>();
  private watching: AbortController | undefined;

  constructor(
    private readonly services: Services,
    private readonly topics: readonly Topic[],
  ) {
    services.events.ended.addEventListener("abort", () => {
      this.watching?.abort();
      for (const reader of this.readers) reader.end();
    });
  }

  /** It joins at the first read, so a body that nobody reads, as after a HEAD, costs nothing. */
  open(gone: AbortSignal): ReadableStream<Uint8Array> {
    if (this.services.closing.aborted) throw shuttingDown();
    if (this.readers.size >= MAX_READERS)
      throw new Failure("busy", `${MAX_READERS} event streams are open already. Close one, such as a status page.`);
    const reader = new Reader(eventText("hello", { version: VERSION, time: new Date() }));
    let state: "new" | "joined" | "left" = "new";
    const leave = (): void => {
      state = "left";
      gone.removeEventListener("abort", leave);
      this.remove(reader);
    };
    const pull = async (controller: ReadableStreamDefaultController<Uint8Array>): Promise<void> => {
      if (state === "new") {
        state = "joined";
        gone.addEventListener("abort", leave);
        if (gone.aborted || this.services.closing.aborted || this.readers.size >= MAX_READERS) leave();
        else this.add(reader);
      }
      const text = await reader.next();
      if (text !== "") return controller.enqueue(Buffer.from(text));
      leave();
      controller.close();
    };
    return new ReadableStream({ pull, cancel: leave }, { highWaterMark: 0 });
  }

  private add(reader: Reader): void {
    this.readers.add(reader);
    for (const [topic, text] of this.latest) reader.change(topic, text);
    if (this.watching) return;
    const { signal } = (this.watching = new AbortController());
    const { events } = this.services;
    const stops = EVENT_NAMES.flatMap((name) => {
      const relay = (event: object): void => {
        const text = eventText(name, event);
        for (const reader of this.readers) reader.push(name, text);
      };
      events.elsewhere.on(name, relay);
      return [events.on(name, relay), () => events.elsewhere.off(name, relay)];
    });
    signal.addEventListener("abort", () => stops.forEach((stop) => stop()));
    for (const topic of this.topics) void this.watch(topic, signal);
    const timer = setInterval(() => this.announce("keep-alive", ":\n\n"), KEEP_ALIVE_MS).unref();
    signal.addEventListener("abort", () => clearInterval(timer));
  }

  private remove(reader: Reader): void {
    reader.end();
    if (!this.readers.delete(reader) || this.readers.size > 0) return;
    this.watching?.abort();
    this.watching = undefined;
    this.latest.clear();
  }

  private async watch(topic: Topic, signal: AbortSignal): Promise<void> {
    let before: string | undefined;
    while (!signal.aborted) {
      const began = performance.now();
      // That it cannot be looked at is a change too: the topic's own route will say why.
      const { state, data = {} } = await topic.look().catch(() => ({ state: null, data: undefined }));
      const now = JSON.stringify(state);
      if (now !== before && !signal.aborted) this.announce(topic.name, eventText(topic.name, data));
      before = now;
      const pause = Math.max(SHORTEST_PAUSE_MS, (performance.now() - began) * PAUSE_PER_MS);
      await sleep(Math.min(pause, MAX_PAUSE_MS), undefined, { signal, ref: false }).catch(() => {});
    }
  }

  private announce(topic: string, text: string): void {
    this.latest.set(topic, text);
    for (const reader of this.readers) reader.change(topic, text);
  }
}
