import { setTimeout as sleep } from "node:timers/promises";
import { backoffMs } from "../../async/backoff.js";
import { delayOf, within } from "../../async/time.js";
import type { Frame } from "../../protocol/framing.js";
import { Rejected, retryTimeAfter, type SentRequest } from "../channel.js";
import { readText } from "../../http/body.js";
import { type StreamPosition, readEvents } from "./events.js";
import { HttpChannel, opensConnection } from "./http-channel.js";
import { discard, headerOf, isEventStream, type Reply } from "../../http/client.js";
import { mirroredHeaders, modernHeaders, POST_HEADERS } from "./request-headers.js";

/** How long the first request waits for the GET stream, on which some servers put their questions about it. */
const LISTENING_MS = 1500;
/** How long a stream may stay open after its answer. One that ends by itself leaves its connection for the next call. */
const LINGERING_MS = 1000;
const FIRST_PAUSE_MS = 250;
const MAX_PAUSE_MS = 30_000;
/** A stream that ends sooner than this counts as a failure. */
const STEADY_MS = 5000;
/** A server that is polled, and has something to say each time, is asked again after a second: the pause after this many. */
const MAX_POLLED_FAILURES = 2;
const FIRST_POLL_PAUSE_MS = 50;
const MAX_POLL_PAUSE_MS = 2000;
const NOTIFICATION_METHOD = /^\{"jsonrpc":"2\.0","method":"([\w/]+)"/;
const MAX_FAILED_RESUMPTIONS = 4;

/** Streamable HTTP. A modern request stands alone; a legacy one belongs to the session that `initialize` began. */
export class StreamableChannel extends HttpChannel {
  protected post(body: string, signal: AbortSignal, request?: SentRequest): Promise<Reply> {
    const method = request?.method ?? NOTIFICATION_METHOD.exec(body)?.[1];
    const mirrored =
      method !== undefined &&
      !request?.modern &&
      mirroredHeaders(request ?? { method, params: [], definition: undefined });
    const headers = request?.modern
      ? modernHeaders(request)
      : { ...POST_HEADERS, ...mirrored, ...this.legacyHeaders() };
    return this.endpoint.send({ method: "POST", headers, body, signal });
  }

  protected async receive(reply: Reply, request: SentRequest, stop: AbortController): Promise<void> {
    const { id, method } = request;
    if (method === "initialize") this.sessionId = headerOf(reply, "mcp-session-id");
    if (isEventStream(reply)) await this.follow(reply, request, stop);
    else {
      const text = await readText(reply.body, this.spec.deps.messageBytes());
      if (text !== "") this.events.message(text ?? { id: String(id), isResponse: true }, id);
    }
    if (!this.events.awaits(id)) return;
    const what = isEventStream(reply) ? "a stream that ended early" : `HTTP ${reply.statusCode} and no MCP answer`;
    if (opensConnection(method)) throw new Rejected(`${what}; check its url`);
    throw this.endpoint.unanswered(`replied with ${what}`);
  }

  protected override async initialized(): Promise<void> {
    await within(LISTENING_MS, new Promise<void>((resolve) => void this.listen(resolve).catch(resolve)));
  }

  protected override async endSession(signal: AbortSignal): Promise<void> {
    if (this.sessionId !== undefined && !this.sessionIsLost)
      discard(await this.endpoint.send({ method: "DELETE", headers: this.legacyHeaders(), signal }));
  }

  /** Reads a request's stream to its answer. A legacy server may close it early, to be asked for the rest. */
  private async follow(first: Reply, { id, method, modern }: SentRequest, stop: AbortController): Promise<void> {
    const position: StreamPosition = {};
    let emptyRounds = 0;
    let lingering: NodeJS.Timeout | undefined;
    const onMessage = (frame: Frame): void => {
      emptyRounds = 0;
      if (lingering) return this.events.message(frame);
      this.events.message(frame, id);
      if (!this.events.awaits(id)) lingering = setTimeout(() => stop.abort(), LINGERING_MS).unref();
    };
    // An HTTP+SSE server that routes by path alone opens its stream for a POST too, and would never answer on it.
    let givingUp: NodeJS.Timeout | undefined;
    const onEndpoint = (): void => {
      if (this.spec.server.findsTransport && opensConnection(method))
        givingUp ??= setTimeout(() => first.body.destroy(), LINGERING_MS).unref();
    };
    let reply: Reply | undefined = first;
    for (let failures = 0; failures < MAX_FAILED_RESUMPTIONS; failures = reply ? 0 : failures + 1) {
      if (reply) await readEvents(reply, this.spec, position, onMessage, onEndpoint);
      clearTimeout(lingering);
      if (modern || !position.lastEventId || !this.events.awaits(id)) return;
      const least = reply
        ? backoffMs(emptyRounds++, FIRST_POLL_PAUSE_MS, MAX_POLL_PAUSE_MS)
        : backoffMs(failures, FIRST_PAUSE_MS, MAX_PAUSE_MS);
      await pause(position, least, stop.signal);
      const next = await this.openStream(position, stop.signal);
      // Not even a 404 lets the request go again, since the server had begun on it.
      if (next === "refused") return;
      reply = next;
    }
  }

  /** Keeps open the stream for what a legacy server says between calls, if it offers one. */
  private async listen(onFirstReply: () => void): Promise<void> {
    const { signal } = this.lifetime;
    const position: StreamPosition = {};
    for (let failures = 0, isFirst = true; !signal.aborted; failures++, isFirst = false) {
      const reply = await this.openStream(position, signal);
      onFirstReply();
      const isResumed = Boolean(position.lastEventId);
      // Reading the lists again also finds out whether the session is lost, and begins a new one.
      if (!isFirst && (reply === "refused" || (reply && !isResumed))) this.events.resumed();
      if (reply === "refused") {
        if (!isResumed) return;
        position.lastEventId = undefined;
      } else if (reply) {
        const openedAt = Date.now();
        let hasSpoken = false;
        await readEvents(reply, this.spec, position, (frame) => {
          hasSpoken = true;
          this.events.message(frame);
        });
        if (Date.now() - openedAt > STEADY_MS) failures = 0;
        else if (hasSpoken && position.lastEventId) failures = Math.min(failures, MAX_POLLED_FAILURES);
      }
      await pause(position, backoffMs(failures, FIRST_PAUSE_MS, MAX_PAUSE_MS), signal);
    }
  }

  /** Gives nothing for a fault that may pass. */
  private async openStream(
    { lastEventId }: StreamPosition,
    signal: AbortSignal,
  ): Promise<Reply | "refused" | undefined> {
    const headers = {
      accept: "text/event-stream",
      ...this.legacyHeaders(),
      ...(lastEventId && { "last-event-id": lastEventId }),
    };
    const reply = await this.endpoint.send({ method: "GET", headers, signal }).catch(async (error: unknown) => {
      await sleep(retryTimeAfter(error, 0) - Date.now(), undefined, { signal, ref: false });
      return undefined;
    });
    if (!reply || isEventStream(reply)) return reply;
    discard(reply);
    // 409: the server has not yet noticed that the last stream broke.
    return [408, 409, 429, 500, 502, 503, 504].includes(reply.statusCode) ? undefined : "refused";
  }
}

/** Waits as long as the server has asked, but never so briefly that a stream is reopened in a tight loop. */
function pause({ retryMs = 0 }: StreamPosition, leastMs: number, signal: AbortSignal): Promise<void> {
  return sleep(delayOf(Math.max(leastMs, retryMs) / 1000), undefined, { signal });
}
