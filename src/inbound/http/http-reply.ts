import { type Cancellation, Withdrawn } from "../../async/cancellation.js";
import { onOneLine } from "../../protocol/message.js";
import { SlotList } from "../../async/slot-list.js";
import { SMALL_MESSAGE_LENGTH } from "../../protocol/framing.js";
import { Outbox } from "../outbox.js";
import type { Reply } from "../reply.js";
import type { Exchange } from "./exchange.js";

export const EVENT_STREAM = {
  "content-type": "text/event-stream",
  "cache-control": "no-cache, no-transform",
  "x-accel-buffering": "no",
};
export const KEEP_ALIVE_MS = 15_000;

/** Keeps waiting responses from looking dead: clients and proxies give up on a minute's silence. */
export class KeepAlive {
  readonly waiting = new SlotList<HttpReply>();
  private readonly timer = setInterval(() => {
    for (const reply of this.waiting) reply.tick();
  }, KEEP_ALIVE_MS).unref();

  stop(): void {
    clearInterval(this.timer);
  }
}

/** Plain JSON if the response is all there is to send, and an event stream from the first thing that comes before it. */
export class HttpReply implements Reply {
  private outbox: Outbox | undefined = undefined;
  private cancellation: Cancellation | undefined = undefined;
  private readonly slot: number;
  private done = false;
  private ticks = 0;

  constructor(
    private readonly exchange: Exchange,
    private readonly keepAlive: KeepAlive,
    private readonly stateDir: string,
    /** Whether the POST held a request, as opposed to notifications and responses only. */
    private readonly hasRequest = true,
  ) {
    this.slot = keepAlive.waiting.add(this);
    exchange.onClose(() => this.end() && this.cancellation?.cancel(new Withdrawn("The agent closed the request.")));
  }

  send(text: string, droppable = false): boolean {
    const outbox = this.stream();
    if (outbox && !(droppable && outbox.isBehind))
      outbox.writeBetween("event: message\ndata: ", onOneLine(text), "\n\n");
    return outbox !== undefined;
  }

  finish(text: string | undefined, status = 200): void {
    if (this.outbox && text !== undefined) this.send(text);
    // A cancelled request gets a stream with nothing in it.
    else if (text === undefined && this.hasRequest) this.stream();
    this.end();
    if (this.outbox) this.outbox.end();
    else if (text === undefined) this.exchange.respond(202);
    else if (text.length < SMALL_MESSAGE_LENGTH) this.exchange.respond(status, text);
    else {
      const outbox = new Outbox(this.exchange.open(status, { "content-type": "application/json" }), this.stateDir);
      outbox.write(text);
      outbox.end();
    }
  }

  isClosed(): boolean {
    return this.done;
  }

  /** Closing the response is how a modern agent cancels. */
  watch(cancellation: Cancellation): () => void {
    this.cancellation = cancellation;
    return () => (this.cancellation = undefined);
  }

  /** Opens the stream, if it is not open, and sends a comment down it. */
  ping(): void {
    const outbox = this.stream();
    if (outbox && !outbox.isBehind) outbox.write(":\n\n");
  }

  /** The first tick may come at once, so it opens no stream: until one is open, the reply can still have any status. */
  tick(): void {
    if (this.ticks++ > 0 || this.outbox) this.ping();
  }

  private stream(): Outbox | undefined {
    if (this.done) return undefined;
    if (this.outbox || !/text\/(event-stream|\*)|\*\/\*/.test(this.exchange.header("accept") ?? "*/*"))
      return this.outbox;
    this.outbox = new Outbox(this.exchange.open(200, EVENT_STREAM), this.stateDir);
    return this.outbox;
  }

  private end(): boolean {
    if (this.done) return false;
    this.done = true;
    this.keepAlive.waiting.remove(this.slot);
    return true;
  }
}
