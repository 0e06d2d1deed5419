// undici is slow to load, so this file must only be reached through `await import(…)`.
import { setMaxListeners } from "node:events";
import { Agent, type buildConnector, type Dispatcher, EnvHttpProxyAgent } from "undici";
import { errnoOf, messageOf } from "../errors.js";
import { isLoopback } from "../platform/loopback.js";
import { VERSION } from "../version.js";
import type { Cookies } from "./cookies.js";

export type Reply = Dispatcher.ResponseData;

export interface HttpRequest {
  readonly method: string;
  /** Names in lower case. */
  readonly headers: Readonly<Record<string, string>>;
  readonly body?: string | undefined;
  readonly signal: AbortSignal;
}

const MAX_REDIRECTS = 5;
const UNSENT_CODES = /^UND_ERR_(CONNECT_TIMEOUT|INVALID_ARG|NOT_SUPPORTED|PRX)|^ERR_(INVALID_URL|SSL_WRONG_VERSION)/;
const CERTIFICATE_CODES = /CERT|^UNABLE_TO_/;

/** A redirect that was not followed. */
export class Redirected extends Error {}

export interface HttpClientOptions {
  /** Whether to ignore the proxies that the environment names. */
  readonly direct?: boolean;
  /** Keeps the cookies that `request` is sent, and sends them back. */
  readonly cookies?: Cookies;
  /** Opens each connection, in place of the usual way and of any proxy. */
  readonly connect?: buildConnector.connector | undefined;
}

/**
 * The HTTP connections of one user, such as a server's instance or a tool call. It obeys `http_proxy`, `https_proxy` and
 * `no_proxy`. Only a request's signal limits how long its answer may take.
 */
export class HttpClient {
  private readonly lifetime = new AbortController();
  private direct: Dispatcher | undefined;
  private proxied: Dispatcher | undefined;

  constructor(private readonly options: HttpClientOptions = {}) {
    setMaxListeners(0, this.lifetime.signal);
  }

  /** Follows redirects within the origin only, so that neither a credential nor a call reaches another. */
  async request(first: URL, request: HttpRequest): Promise<Reply> {
    const { cookies } = this.options;
    for (let url = first, redirects = 0; ; redirects++) {
      const cookie = [request.headers.cookie, cookies?.headerFor(url)].filter(Boolean).join("; ");
      const reply = await this.dispatcherFor(url).request({
        ...request,
        headers: { "user-agent": `workgate/${VERSION}`, ...request.headers, ...(cookie && { cookie }) },
        origin: url.origin,
        path: url.pathname + url.search,
        idempotent: false,
      });
      if (cookies && reply.headers["set-cookie"]) {
        // A body that breaks before anybody reads it would be an uncaught error.
        reply.body.on("error", () => {});
        await cookies.take(url, reply.headers["set-cookie"]);
      }
      const location = headerOf(reply, "location");
      if (![301, 302, 303, 307, 308].includes(reply.statusCode) || location === undefined) return reply;
      discard(reply);
      url = new URL(location, url);
      if (url.origin !== first.origin) throw new Redirected(`redirects to another origin, ${url.origin}`);
      // Statuses 301 to 303 tell a client to come back with GET, perhaps after the work was done.
      if (request.method !== "GET" && reply.statusCode < 307)
        throw new Redirected(`redirects with status ${reply.statusCode}, which a ${request.method} cannot follow`);
      if (redirects === MAX_REDIRECTS) throw new Redirected(`redirects more than ${MAX_REDIRECTS} times`);
    }
  }

  async close(): Promise<void> {
    const destroyed = [this.direct, this.proxied].map(async (dispatcher) => dispatcher?.destroy());
    this.lifetime.abort();
    await Promise.allSettled(destroyed);
  }

  /** For undici's `fetch`, which also decompresses. Ask again for each redirect. */
  dispatcherFor(url: URL): Dispatcher {
    const { signal } = this.lifetime;
    signal.throwIfAborted();
    const { direct, connect } = this.options;
    // The signal reaches sockets that are still connecting, which `destroy` leaves open.
    const options = { headersTimeout: 0, bodyTimeout: 0, connect: connect ?? { signal } };
    // A proxy would take a loopback address to mean its own machine.
    if (direct || connect || isLoopback(url.hostname)) return (this.direct ??= new Agent(options));
    return (this.proxied ??= new EnvHttpProxyAgent({
      ...options,
      httpProxy: proxyIn("http_proxy"),
      httpsProxy: proxyIn("https_proxy"),
      proxyTunnel: false,
    }));
  }
}

/** Like curl, this accepts a bare `host:port`. */
function proxyIn(variable: string): string {
  const proxy = process.env[variable] || process.env[variable.toUpperCase()] || "";
  return proxy === "" || proxy.includes("://") ? proxy : `http://${proxy}`;
}

export function headerOf({ headers }: Reply, name: string): string | undefined {
  const value = headers[name];
  return Array.isArray(value) ? value.join(", ") : value;
}

/** How long a `Retry-After` header, in either of its forms, asks a client to wait. */
export function retryAfterMs(reply: Reply): number | undefined {
  const value = headerOf(reply, "retry-after")?.trim() ?? "";
  const ms = /^\d+(\.\d+)?$/.test(value) ? Number(value) * 1000 : Date.parse(value) - Date.now();
  return Number.isNaN(ms) ? undefined : Math.max(0, ms);
}

export function isEventStream(reply: Reply): boolean {
  return reply.statusCode === 200 && /^text\/event-stream\b/i.test(headerOf(reply, "content-type") ?? "");
}

/** Drops a body. A short one is read to its end, so that its connection can be used again. */
export function discard({ body }: Reply): void {
  body.dump({ limit: 65_536, signal: AbortSignal.timeout(1000) }).catch(() => {});
}

/** Whether the error came before any of the request can have left. */
export function cameBeforeSending(error: unknown): boolean {
  if (error instanceof AggregateError) return error.errors.every(cameBeforeSending);
  const { syscall } = error as { syscall?: unknown };
  const code = errnoOf(error) ?? "";
  return syscall === "connect" || syscall === "getaddrinfo" || UNSENT_CODES.test(code) || CERTIFICATE_CODES.test(code);
}

/** Why a request failed, as a clause for a message. */
export function causeOf(error: unknown): string {
  if (error instanceof AggregateError) return causeOf(error.errors[0]);
  // `fetch` says only "fetch failed", and keeps the reason a level or two down.
  if (error instanceof TypeError && error.cause instanceof Error) return causeOf(error.cause);
  const hint = CERTIFICATE_CODES.test(errnoOf(error) ?? "") ? "; NODE_EXTRA_CA_CERTS can name a private authority" : "";
  return messageOf(error).trim() + hint;
}
