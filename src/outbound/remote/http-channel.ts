import { STATUS_CODES } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { backoffMs } from "../../async/backoff.js";
import { Failure } from "../../errors.js";
import { errorCodeOf, HEADER_MISMATCH, type Outcome, readMessage, responseText } from "../../protocol/message.js";
import { within } from "../../async/time.js";
import {
  type Channel,
  type ChannelEvents,
  Rejected,
  retryTimeAfter,
  type SentRequest,
  SessionLost,
} from "../channel.js";
import { readText } from "../../http/body.js";
import { Endpoint } from "./endpoint.js";
import { causeOf, discard, type Reply } from "../../http/client.js";
import type { RemoteSpec } from "../server-deps.js";

/** How long later messages wait for a server to take `notifications/initialized`. */
const INITIALIZED_MS = 5000;
const POSTING_MS = 30_000;
const CLOSE_TIMEOUT_MS = 1000;
const MAX_POSTING = 1024;
/** For a notification or a response that a busy server turns away. */
const MAX_DELIVERIES = 8;
const FIRST_REDELIVERY_MS = 250;
/** Many servers answer 400, not 404, for a session that they have forgotten. So does one that has changed era. */
const START_AGAIN =
  /session.?id|(invalid|unknown|no valid) session|session not found|not initialized|protocol version/i;

/** What the HTTP transports share: each message is a POST of its own, and no request is sent twice. */
export abstract class HttpChannel implements Channel {
  protected readonly endpoint: Endpoint;
  protected readonly lifetime = new AbortController();
  /** Once a legacy handshake has agreed on one. */
  private version: string | undefined;
  protected sessionId: string | undefined;
  protected sessionIsLost = false;
  private readonly exchanges = new Map<number, { stop: AbortController; closingCancels: boolean }>();
  private readonly posting = new Set<Promise<void>>();
  /** POSTs overtake each other, so while this is set the later ones wait for it. */
  private gate: Promise<unknown> | undefined;
  private initializedIsNext = false;

  constructor(
    protected readonly spec: RemoteSpec,
    protected readonly events: ChannelEvents,
  ) {
    this.endpoint = new Endpoint(spec);
  }

  send(text: string, request?: SentRequest): void {
    if (request) return void this.run(text, request);
    if (this.posting.size >= MAX_POSTING) throw new Failure("busy", "The server is not taking what it is sent.");
    const posted = this.deliver(text).finally(() => this.posting.delete(posted));
    this.posting.add(posted);
    if (!this.initializedIsNext) return;
    this.initializedIsNext = false;
    this.gate = within(INITIALIZED_MS, posted)
      .then(() => this.initialized?.())
      .then(() => (this.gate = undefined));
  }

  abandon(id: number): boolean {
    const exchange = this.exchanges.get(id);
    exchange?.stop.abort();
    return exchange?.closingCancels ?? false;
  }

  negotiated(version: string): void {
    this.version = version;
    this.initializedIsNext = true;
  }

  diagnosis(): string {
    return `\nAddress: ${this.endpoint.url.origin}`;
  }

  async close(): Promise<void> {
    // Cancellations that are on their way should arrive while the session still stands.
    await within(CLOSE_TIMEOUT_MS, Promise.all(this.posting));
    this.lifetime.abort();
    for (const { stop } of this.exchanges.values()) stop.abort();
    await this.endSession?.(AbortSignal.timeout(CLOSE_TIMEOUT_MS)).catch(() => {});
    await this.endpoint.close();
  }

  protected abstract post(text: string, signal: AbortSignal, request?: SentRequest): Promise<Reply>;
  /** Deals with a successful reply to a request. Rejects if that means that no answer will come. */
  protected abstract receive(reply: Reply, request: SentRequest, stop: AbortController): Promise<void>;
  /** The handshake is over. Requests wait for this. */
  protected initialized?(): Promise<void>;
  protected endSession?(signal: AbortSignal): Promise<void>;

  protected legacyHeaders(): Record<string, string> {
    return {
      ...(this.sessionId !== undefined && { "mcp-session-id": this.sessionId }),
      ...(this.version !== undefined && { "mcp-protocol-version": this.version }),
    };
  }

  /** Nobody can be told to try a notification or a response again, and a call may hang without it, so a busy server is waited for. */
  private async deliver(text: string): Promise<void> {
    const { signal } = this.lifetime;
    if (this.gate) await this.gate;
    for (let tries = 0; tries < MAX_DELIVERIES && !signal.aborted; tries++) {
      let busy: Failure | undefined;
      try {
        const reply = await this.post(text, AbortSignal.timeout(POSTING_MS));
        discard(reply);
        if (reply.statusCode !== 429) return;
      } catch (error) {
        // The next request will meet the same fault, and report it.
        if (!(error instanceof Failure) || error.code !== "busy") return;
        busy = error;
      }
      const retryAt = retryTimeAfter(busy, backoffMs(tries, FIRST_REDELIVERY_MS, POSTING_MS));
      await sleep(retryAt - Date.now(), undefined, { signal, ref: false }).catch(() => {});
    }
  }

  private async run(text: string, request: SentRequest): Promise<void> {
    const { id, method, modern } = request;
    const exchange = { stop: new AbortController(), closingCancels: true };
    const { signal } = exchange.stop;
    this.exchanges.set(id, exchange);
    try {
      if (this.gate) await this.gate;
      signal.throwIfAborted();
      exchange.closingCancels = modern;
      const reply = await this.post(text, signal, request);
      await (reply.statusCode < 300 ? this.receive(reply, request, exchange.stop) : this.refused(reply, request));
    } catch (error) {
      if (signal.aborted) return;
      const isKnown = error instanceof Failure || error instanceof Rejected || error instanceof SessionLost;
      this.events.failed(id, isKnown ? error : this.endpoint.unanswered(`broke off ${method} (${causeOf(error)})`));
    } finally {
      this.exchanges.delete(id);
    }
  }

  private async refused(reply: Reply, { id, method, modern }: SentRequest): Promise<void> {
    const { statusCode } = reply;
    const isOpening = opensConnection(method);
    const hasSession = this.sessionId !== undefined || this.spec.launch.kind === "sse";
    if (statusCode === 404 && hasSession && !isOpening) {
      discard(reply);
      this.sessionIsLost = true;
      throw new SessionLost();
    }
    const body = (await readText(reply.body, this.spec.deps.messageBytes())) ?? "";
    const answer = errorIn(body);
    const isAboutTheCall = modern && answer?.id === String(id);
    if (statusCode === 400 && !isOpening && !isAboutTheCall && START_AGAIN.test(body))
      return this.events.closed("no longer knows this connection (HTTP 400)");
    // The tool's marks may have changed since it was listed.
    if (answer && method === "tools/call" && errorCodeOf(answer.outcome) === HEADER_MISMATCH) this.events.resumed();
    // A server that turns a request away unread cannot know its id.
    if (answer) return this.events.message(responseText(String(id), answer.outcome), id);
    throw this.rejection(statusCode, isOpening);
  }

  protected rejection(statusCode: number, isOpening: boolean): Error {
    const status = `HTTP ${statusCode} ${STATUS_CODES[statusCode] ?? ""}`.trim();
    if (statusCode >= 500 && !isOpening) return this.endpoint.unanswered(`answered ${status}`);
    if (statusCode === 403 && isOpening)
      return Object.assign(this.endpoint.turnedDown(statusCode), { mayBeOnSse: true });
    if (statusCode === 403) return new Rejected(`${status}; check its headers, and what the account may do`);
    if (statusCode === 429) return new Rejected(`${status}; try again later`);
    if (!isOpening || ![400, 404, 405].includes(statusCode)) return new Rejected(status);
    const advice = this.spec.server.findsTransport ? "" : ', or take its "type" out so that both transports are tried';
    return new Rejected(`${status}; check its url${advice}`);
  }
}

export function opensConnection(method: string): boolean {
  return method === "initialize" || method === "server/discover";
}

function errorIn(body: string): { id: string; outcome: Outcome } | undefined {
  const message = readMessage(body);
  return message.kind === "response" && message.outcome.kind === "error" ? message : undefined;
}
