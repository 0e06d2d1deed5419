import { setMaxListeners } from "node:events";
import { Agent, type Dispatcher, EnvHttpProxyAgent } from "undici";
import { errnoOf, messageOf } from "../../errors.js";
import { isLoopback } from "../../platform/loopback.js";
import { VERSION } from "../../version.js";

export type Reply = Dispatcher.ResponseData;

export interface HttpRequest {
  readonly method: string;
  /** Names in lower case. */
  readonly headers: Readonly<Record<string, string>>;
  readonly body?: string | undefined;
  readonly signal: AbortSignal;
}

const MOST_REDIRECTS = 5;
const UNSENT_CODES = /^UND_ERR_(CONNECT_TIMEOUT|INVALID_ARG|NOT_SUPPORTED|PRX)|^ERR_(INVALID_URL|SSL_WRONG_VERSION)/;
const CERTIFICATE_CODES = /CERT|^UNABLE_TO_/;

/** A redirect that was not followed. */
export class Redirected extends Error {}

/** One user's HTTP connections. Nothing here limits how long an answer may take. */
export class Network {
  private readonly lifetime = new AbortController();
  private direct: Dispatcher | undefined;
  private proxied: Dispatcher | undefined;

  /** Follows redirects within the origin only, so that neither a credential nor a call reaches another. */
  async request(first: URL, request: HttpRequest): Promise<Reply> {
    for (let url = first, redirects = 0; ; redirects++) {
      const reply = await this.dispatcherFor(url).request({
        ...request,
        headers: { "user-agent": `workgate/${VERSION}`, ...request.headers },
        origin: url.origin,
        path: url.pathname + url.search,
        idempotent: false,
      });
      const location = headerOf(reply, "location");
      if (![301, 302, 303, 307, 308].includes(reply.statusCode) || location === undefined) return reply;
      discard(reply);
      url = new URL(location, url);
      if (url.origin !== first.origin) throw new Redirected(`redirects to another origin, ${url.origin}`);
      // The others tell a client to come back with GET, perhaps after the work was done.
      if (request.method !== "GET" && reply.statusCode < 307)
        throw new Redirected(`redirects with status ${reply.statusCode}, which a ${request.method} cannot follow`);
      if (redirects === MOST_REDIRECTS) throw new Redirected(`redirects more than ${MOST_REDIRECTS} times`);
    }
  }

  async close(): Promise<void> {
    const destroyed = [this.direct, this.proxied].map(async (dispatcher) => dispatcher?.destroy());
    this.lifetime.abort();
    await Promise.allSettled(destroyed);
  }

  private dispatcherFor(url: URL): Dispatcher {
    const { signal } = this.lifetime;
    signal.throwIfAborted();
    setMaxListeners(0, signal);
    // The signal reaches sockets that are still connecting, which `destroy` leaves.
    const options = { headersTimeout: 0, bodyTimeout: 0, connect: { signal } };
    // A proxy's loopback is not ours.
    if (isLoopback(url.hostname)) return (this.direct ??= new Agent(options));
    return (this.proxied ??= new EnvHttpProxyAgent({
      ...options,
      httpProxy: proxyIn("http_proxy"),
      httpsProxy: proxyIn("https_proxy"),
      proxyTunnel: false,
    }));
  }
}

/** As for curl, `host:port` will do. */
function proxyIn(variable: string): string {
  const proxy = process.env[variable] || process.env[variable.toUpperCase()] || "";
  return proxy === "" || proxy.includes("://") ? proxy : `http://${proxy}`;
}

export function headerOf({ headers }: Reply, name: string): string | undefined {
  const value = headers[name];
  return Array.isArray(value) ? value.join(", ") : value;
}

export function isEventStream(reply: Reply): boolean {
  return reply.statusCode === 200 && /^text\/event-stream\b/i.test(headerOf(reply, "content-type") ?? "");
}

/** Lets go of a body. A short one is read, which keeps its connection. */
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

export function causeOf(error: unknown): string {
  if (error instanceof AggregateError) return causeOf(error.errors[0]);
  const hint = CERTIFICATE_CODES.test(errnoOf(error) ?? "") ? "; NODE_EXTRA_CA_CERTS can name a private authority" : "";
  return messageOf(error).trim() + hint;
}
