// The HTTP side of a session's proxy: tunnels for CONNECT, and plain requests. What may be reached is decided elsewhere.
import { once } from "node:events";
import { createServer, type IncomingMessage, STATUS_CODES } from "node:http";
import type { Socket } from "node:net";
import { Transform } from "node:stream";
import { formatTarget, parseTarget, type Target } from "../policy/network.js";
import { passOn, splice, untilClosed } from "./connections.js";
import { dial, dialProxy, startTls, upstreamFailure } from "./dial.js";
import { HostRefused, type Route } from "./route.js";

const MAX_HEADER_BYTES = 64 << 10;
/** These concern one connection only. `Max-Forwards` would have a company's proxy answer with the request itself. */
const DROPPED_HEADERS = /^(?:connection|keep-alive|proxy-.*|te|upgrade|host|expect|max-forwards)$/i;
const ABSOLUTE_URL = /^(https?):\/\/(?:[^/?#@]*@)?([^/?#]*)\/?([^#]*)/i;
const USAGE = "This is workgate's proxy. Send it CONNECT host:port, or a request for a whole http:// URL.";

export interface ProxyPolicy {
  /** Throws `HostRefused`. If the target is forbidden later, `client` is closed. */
  route(client: Socket, target: Target, scheme: "http" | "https"): Promise<Route>;
  reached(target: Target): void;
  /** Records the failure, and returns a sentence for the program that made the request. */
  failed(target: Target, error: unknown): string;
}

/**
 * Returns the function that serves one connection. A connection carries one request, whose answer is passed on as bytes up
 * to its end. Parsing answers would cost three times as much, and could only change them.
 */
export function createProxy(policy: ProxyPolicy): (client: Socket) => void {
  const server = createServer({ maxHeaderSize: MAX_HEADER_BYTES, requestTimeout: 0, requireHostHeader: false });
  server.maxRequestsPerSocket = 1;
  server.on("request", (request) => void forward(policy, request));
  server.on("connect", (request, client: Socket, early) => void tunnel(policy, request, client, early));
  // A second request on a connection is not served. Closing the connection makes the client send it again on a new one.
  server.on("dropRequest", (_request, client: Socket) => {
    if (client.bytesWritten > 0) client.destroySoon();
  });
  return (client) => void server.emit("connection", client.setNoDelay(true));
}

async function tunnel(
  policy: ProxyPolicy,
  { url = "" }: IncomingMessage,
  client: Socket,
  early: Buffer,
): Promise<void> {
  const target = parseTarget(url);
  if (!target) return refuse(client, 400, USAGE);
  await reach(policy, client, target, async (signal) => {
    const server = await dial(await policy.route(client, target, "https"), signal, client);
    client.write("HTTP/1.1 200 Connection established\r\n\r\n");
    if (early.length > 0) server.write(early);
    splice(client, server);
  });
}

async function forward(policy: ProxyPolicy, request: IncomingMessage): Promise<void> {
  const { socket: client, method, url = "" } = request;
  const [, written = "", authority = "", path = ""] = ABSOLUTE_URL.exec(url) ?? [];
  // Some libraries send an https:// URL in this way, and leave TLS to the proxy.
  const scheme = written.toLowerCase() === "https" ? "https" : "http";
  const target = parseTarget(authority, scheme === "https" ? 443 : 80);
  if (!target) return refuse(client, 400, USAGE);
  // The answer to TRACE quotes the request, with the credentials for a company's proxy.
  if (method === "TRACE") return refuse(client, 405, "This proxy does not pass TRACE on.");
  await reach(policy, client, target, async (signal) => {
    const route = await policy.route(client, target, scheme);
    const upstream = scheme === "http" ? route.upstream : undefined;
    const server = upstream
      ? await dialProxy(upstream, signal)
      : scheme === "https"
        ? await startTls(await dial(route, signal), target.host)
        : await dial(route, signal, client);
    client.once("close", () => server.destroy());
    const { host } = new URL(`${scheme}://${formatTarget(target)}`);
    const own = { Host: host, Connection: "close", ...upstream?.headers };
    send(request, `${upstream ? `http://${host}` : ""}/${path}`, own, server);
    if (upstream) await checkUpstreamAnswer(server);
    passOn(server, client);
  });
}

async function reach(
  policy: ProxyPolicy,
  client: Socket,
  target: Target,
  connect: (signal: AbortSignal) => Promise<void>,
): Promise<void> {
  try {
    await untilClosed(client, connect);
    policy.reached(target);
  } catch (error) {
    if (!client.destroyed) refuse(client, error instanceof HostRefused ? 403 : 502, policy.failed(target, error));
  }
}

/** Node's parser has checked the request, so no part of it can hold a line break. */
function send(request: IncomingMessage, url: string, own: Record<string, string>, server: Socket): void {
  const { method, rawHeaders, headers } = request;
  const given = rawHeaders.flatMap((name, index) =>
    index % 2 === 0 && !DROPPED_HEADERS.test(name) ? [[name, rawHeaders[index + 1]]] : [],
  );
  const lines = [...Object.entries(own), ...given].map(([name, value]) => `${name}: ${value}\r\n`);
  server.write(`${method} ${url} HTTP/${request.httpVersion}\r\n${lines.join("")}\r\n`, "latin1");
  (headers["transfer-encoding"] ? request.pipe(inChunks()) : request).pipe(server, { end: false });
}

function inChunks(): Transform {
  const framed = (chunk: Buffer): Buffer =>
    Buffer.concat([Buffer.from(`${chunk.length.toString(16)}\r\n`), chunk, Buffer.from("\r\n")]);
  return new Transform({
    transform: (chunk: Buffer, _encoding, done) => done(null, framed(chunk)),
    flush: (done) => done(null, framed(Buffer.alloc(0))),
  });
}

/** Throws if the answer is a company's proxy's own complaint, which the session must not see. */
async function checkUpstreamAnswer(server: Socket): Promise<void> {
  await once(server, "readable");
  const first = (server.read() as Buffer | null) ?? Buffer.alloc(0);
  const [head = ""] = first.toString("latin1").split("\r\n\r\n", 1);
  const status = /^HTTP\/1\.\d (\d{3})/.exec(head)?.[1];
  if (status === undefined || status === "407" || /^x-squid-error:/im.test(head)) throw upstreamFailure(status);
  server.unshift(first);
}

function refuse(client: Socket, status: number, sentence: string): void {
  const head = `HTTP/1.1 ${status} ${STATUS_CODES[status]}\r\nContent-Type: text/plain\r\nConnection: close`;
  client.resume().write(`${head}\r\nContent-Length: ${Buffer.byteLength(sentence) + 1}\r\n\r\n${sentence}\n`);
  client.destroySoon();
}
