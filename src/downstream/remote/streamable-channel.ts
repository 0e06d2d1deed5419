import { setTimeout as sleep } from "node:timers/promises";
import type { Frame } from "../../protocol/framing.js";
import { faultOfMarks } from "../../protocol/param-headers.js";
import { delayOf, within } from "../../time.js";
import { Rejected, type SentRequest } from "../channel.js";
import { type Bookmark, readBody, readEvents } from "./bodies.js";
import { HttpChannel } from "./http-channel.js";
import { discard, headerOf, isEventStream, type Reply } from "./network.js";
import { modernHeaders, POST_HEADERS } from "./request-headers.js";

/** How long the first request waits for the GET stream, on which some servers put their questions about it. */
const LISTENING_MS = 1500;
/** How long a stream may stay open after its answer. One that ends by itself leaves its connection for the next call. */
const LINGERING_MS = 1000;
const FIRST_PAUSE_MS = 250;
const LONGEST_PAUSE_MS = 30_000;
const SHORTEST_PAUSE_MS = 20;
const MOST_FAILED_RESUMPTIONS = 4;

/** Streamable HTTP. A modern request stands alone; a legacy one belongs to the session that `initialize` began. */
export class StreamableChannel extends HttpChannel {
  private sessionId: string | undefined;

  faultOfTool(definition: string): string | undefined {
    return faultOfMarks(definition);
  }

  protected get hasSession(): boolean {
    return this.sessionId !== undefined;
  }

  protected post(body: string, signal: AbortSignal, request?: SentRequest): Promise<Reply> {
    const headers = request?.modern ? modernHeaders(request) : { ...POST_HEADERS, ...this.legacyHeaders() };
    return this.endpoint.send({ method: "POST", headers, body, signal });
  }

  protected async receive(reply: Reply, request: SentRequest, stop: AbortController): Promise<void> {
    const { id, method } = request;
    if (method === "initialize") this.sessionId = headerOf(reply, "mcp-session-id");
    if (isEventStream(reply)) await this.follow(reply, request, stop);
    else {
      const text = await readBody(reply, this.options.surroundings.messageBytes());
      if (text !== "") this.events.message(text ?? { id: String(id), isResponse: true }, id);
    }
    if (!this.events.awaits(id)) return;
    const what = isEventStream(reply) ? "a stream that ended early" : `HTTP ${reply.statusCode} and no MCP answer`;
    if (method === "initialize" || method === "server/discover") throw new Rejected(`${what}; check its url`);
    throw this.endpoint.unanswered(`replied with ${what}`);
  }

  protected override async initialized(): Promise<void> {
    await within(LISTENING_MS, new Promise<void>((resolve) => void this.listen(resolve).catch(resolve)));
  }

  protected override async farewell(signal: AbortSignal): Promise<void> {
    if (this.hasSession && !this.sessionIsLost)
      discard(await this.endpoint.send({ method: "DELETE", headers: this.legacyHeaders(), signal }));
  }

  /** Reads a request's stream to its answer. A legacy server may close it early, to be asked for the rest. */
  private async follow(first: Reply, { id, modern }: SentRequest, stop: AbortController): Promise<void> {
    const bookmark: Bookmark = {};
    let lingering: NodeJS.Timeout | undefined;
    const onMessage = (frame: Frame): void => {
      if (lingering) return this.events.message(frame);
      this.events.message(frame, id);
      if (!this.events.awaits(id)) lingering = setTimeout(() => stop.abort(), LINGERING_MS).unref();
    };
    let reply: Reply | undefined = first;
    for (let failures = 0; failures < MOST_FAILED_RESUMPTIONS; failures = reply ? 0 : failures + 1) {
      if (reply) await this.readMessages(reply, onMessage, bookmark);
      clearTimeout(lingering);
      if (modern || !bookmark.lastEventId || !this.events.awaits(id)) return;
      await pause(bookmark, failures, stop.signal);
      const next = await this.openStream(bookmark, stop.signal);
      // Not even a 404 lets the request go again, since the server had begun on it.
      if (next === "refused") return;
      reply = next;
    }
  }

  /** Keeps open the stream for what a legacy server says between calls, if it offers one. */
  private async listen(onFirstReply: () => void): Promise<void> {
    const { signal } = this.lifetime;
    const bookmark: Bookmark = {};
    let hasListened = false;
    for (let failures = 0; !signal.aborted; failures++) {
      const reply = await this.openStream(bookmark, signal);
      onFirstReply();
      const isResumed = Boolean(bookmark.lastEventId);
      // Reading the lists again also finds out whether the session is lost, and begins a new one.
      if (hasListened && (reply === "refused" || (reply && !isResumed))) this.events.resumed();
      if (reply === "refused") {
        if (!isResumed) return;
        bookmark.lastEventId = undefined;
      } else if (reply) {
        const openedAt = Date.now();
        await this.readMessages(reply, (frame) => this.events.message(frame), bookmark);
        hasListened = true;
        if (bookmark.retryMs !== undefined || Date.now() - openedAt > LINGERING_MS) failures = 0;
      }
      await pause(bookmark, failures, signal);
    }
  }

  /** Gives nothing for a fault that may pass. */
  private async openStream({ lastEventId }: Bookmark, signal: AbortSignal): Promise<Reply | "refused" | undefined> {
    const headers = {
      accept: "text/event-stream",
      ...this.legacyHeaders(),
      ...(lastEventId && { "last-event-id": lastEventId }),
    };
    const reply = await this.endpoint.send({ method: "GET", headers, signal }).catch(() => undefined);
    if (!reply || isEventStream(reply)) return reply;
    discard(reply);
    // 409: the server has not yet noticed that the last stream broke.
    return [408, 409, 429, 500, 502, 503, 504].includes(reply.statusCode) ? undefined : "refused";
  }

  private readMessages(reply: Reply, onMessage: (frame: Frame) => void, bookmark: Bookmark): Promise<void> {
    const onEvent = (type: string, data: Frame): void => {
      if (type === "message") onMessage(data);
    };
    return readEvents(reply, this.options.surroundings.messageBytes, onEvent, bookmark);
  }

  private legacyHeaders(): Record<string, string> {
    return {
      ...(this.sessionId !== undefined && { "mcp-session-id": this.sessionId }),
      ...(this.version !== undefined && { "mcp-protocol-version": this.version }),
    };
  }
}

/** As long as the server asked for, and longer after each failure. */
function pause({ retryMs }: Bookmark, failures: number, signal: AbortSignal): Promise<void> {
  const backoff = Math.min(LONGEST_PAUSE_MS, FIRST_PAUSE_MS * 2 ** failures);
  const least = retryMs === undefined || failures > 0 ? backoff : SHORTEST_PAUSE_MS;
  return sleep(delayOf(Math.max(least, retryMs ?? 0) / 1000), undefined, { signal });
}
