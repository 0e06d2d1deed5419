import type { Writable } from "node:stream";
import type { Dispatcher } from "undici";
import type { Cancellation } from "../cancellation.js";
import { type Exchange, type HeaderList, respondWithError } from "../frontend/http/exchange.js";
import type { Posted } from "../frontend/http/router.js";
import { SMALL } from "../frontend/outbox.js";
import { errorOf, INTERNAL_ERROR, responseText } from "../protocol/message.js";
import { ERRAND_HEADER, type Handler, PASS_HEADER, type Peer } from "./peers.js";

/** One node's word to another that it has not acted on a request, and will not. */
export const MISDIRECTED = 421;

/** These are about one hop. `Host` and `Origin` were checked where the request came in. */
const NOT_PASSED_ON = new Set([
  ..."connection keep-alive transfer-encoding te trailer upgrade expect content-length date host origin".split(" "),
  PASS_HEADER,
  ERRAND_HEADER,
]);
export const CUT_OFF =
  "The node that served this session was lost while the request ran. It may or may not have taken effect.";
const LINE_FEED = 0x0a;

/** Resolves once the exchange is over, or with nothing if it is certain that the peer did nothing. */
export function forward(
  exchange: Exchange,
  posted: Posted | undefined,
  peer: Peer,
  until: Cancellation,
): Promise<true | undefined> {
  const headers = [PASS_HEADER, peer.pass];
  for (const name of exchange.headerNames())
    if (!NOT_PASSED_ON.has(name)) headers.push(name, exchange.header(name) as string);
  const { method, query } = exchange;
  const path = query === "" ? peer.path : `${peer.path}?${query}`;
  const id = posted?.message.kind === "request" ? posted.message.id : undefined;
  return new Promise((resolve) => {
    const request = { method, path, headers, body: posted?.text ?? null, idempotent: false };
    peer.dispatch(request, until, new Relay(exchange, id, resolve));
  });
}

class Relay implements Handler {
  private isSent = false;
  private status = 0;
  /** A small JSON body is passed on whole, and anything else as it comes. */
  private readonly chunks: Buffer[] = [];
  private stream: Writable | undefined = undefined;
  private isEventStream = false;
  private isBetweenEvents = false;

  constructor(
    private readonly exchange: Exchange,
    private readonly id: string | undefined,
    private readonly resolve: (isOver: true | undefined) => void,
  ) {}

  onRequestStart(): void {
    this.isSent = true;
  }

  onResponseStart(controller: Dispatcher.DispatchController, status: number, given: Record<string, unknown>): void {
    this.status = status;
    if (status === MISDIRECTED) return;
    const headers: HeaderList = {};
    for (const name in given) if (!NOT_PASSED_ON.has(name)) headers[name] = String(given[name]);
    if (Number(given["content-length"]) < SMALL) {
      for (const name in headers) if (name !== "content-type") this.exchange.setHeader(name, headers[name] as string);
      return;
    }
    this.isEventStream = headers["content-type"] === "text/event-stream";
    this.stream = this.exchange.open(status, headers).on("drain", () => controller.resume());
  }

  onResponseData(controller: Dispatcher.DispatchController, chunk: Buffer): void {
    if (!this.stream) return void this.chunks.push(chunk);
    this.isBetweenEvents = this.isEventStream && chunk.at(-1) === LINE_FEED && chunk.at(-2) === LINE_FEED;
    if (!this.stream.write(chunk)) controller.pause();
  }

  onResponseEnd(): void {
    const { chunks, status } = this;
    if (this.stream) this.stream.end();
    else if (status !== MISDIRECTED)
      this.exchange.respond(status, chunks.length === 0 ? undefined : Buffer.concat(chunks).toString());
    this.resolve(status !== MISDIRECTED || undefined);
  }

  onResponseError(): void {
    const mayHaveRun = this.isSent && this.status !== MISDIRECTED;
    if (this.stream) this.cutOff(this.stream);
    else if (mayHaveRun) respondWithError(this.exchange, 503, "server_unavailable", CUT_OFF);
    this.resolve(mayHaveRun || undefined);
  }

  /** An agent whose stream merely ends may go on waiting for its answer. */
  private cutOff(stream: Writable): void {
    const data = { "workgate/error": { code: "server_unavailable" } };
    const failure = responseText(this.id, errorOf({ code: INTERNAL_ERROR, message: CUT_OFF, data }));
    if (!this.isBetweenEvents) stream.destroy();
    else stream.end(this.id === undefined ? undefined : `event: message\ndata: ${failure}\n\n`);
  }
}
