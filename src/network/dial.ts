import { once } from "node:events";
import { type IncomingMessage, request } from "node:http";
import { connect, isIP, type OnReadOpts, type Socket } from "node:net";
import { connect as connectSecurely } from "node:tls";
import { errnoOf, messageOf } from "../errors.js";
import { formatTarget, type Target } from "../policy/network.js";
import type { Route } from "./route.js";
import type { UpstreamProxy } from "./upstream.js";

const READ_BUFFER_BYTES = 512 << 10;
const CONNECT_TIMEOUT_MS = 30_000;
/** Node's 250 ms gives up on a distant server's first address before it can answer. */
const ADDRESS_TIMEOUT_MS = 2000;

/**
 * Opens a connection that carries bytes to and from a route's target. Aborting `signal` destroys it at any time.
 * Pass `client` if the connection will only be piped to it. It is then read through one buffer, which is cheaper.
 */
export async function dial(route: Route, signal: AbortSignal, client?: Socket): Promise<Socket> {
  if (route.upstream) return tunnel(await dialProxy(route.upstream, signal), route.upstream, route.target);
  const all = route.addresses.map((address) => ({ address, family: isIP(address) }));
  const socket: Socket = connect({
    onread: client && throughOneBuffer(client, () => socket.resume()),
    // The name is never looked up again, so the answer cannot change between the judging and the dialling.
    host: "judged.invalid",
    lookup: (_name, _options, done) => process.nextTick(done, null, all),
    port: route.port,
    autoSelectFamily: true,
    autoSelectFamilyAttemptTimeout: ADDRESS_TIMEOUT_MS,
    allowHalfOpen: true,
    noDelay: true,
    signal,
  });
  if (client) socket.pause();
  await withConnectTimeout(socket, once(socket, "connect"));
  return socket;
}

/** A stream allocates 64 KiB for each read, which takes three times the processor time of refilling one large buffer. */
function throughOneBuffer(client: Socket, resume: () => void): OnReadOpts {
  const buffer = Buffer.allocUnsafeSlow(READ_BUFFER_BYTES);
  const callback = (length: number): boolean => {
    client.write(buffer.subarray(0, length), resume);
    return false;
  };
  return { buffer, callback };
}

export async function dialProxy({ host, port, isSecure }: UpstreamProxy, signal: AbortSignal): Promise<Socket> {
  const socket = connect({ host, port, allowHalfOpen: true, noDelay: true, signal });
  await withConnectTimeout(socket, once(socket, "connect"));
  return isSecure ? startTls(socket, host) : socket;
}

/** Starts TLS on a connection, and checks that the certificate is `host`'s. */
export async function startTls(socket: Socket, host: string): Promise<Socket> {
  const secured = connectSecurely({ socket, host, servername: isIP(host) ? undefined : host });
  await withConnectTimeout(secured, once(secured, "secureConnect"));
  return secured;
}

async function tunnel(socket: Socket, { headers }: UpstreamProxy, target: Target): Promise<Socket> {
  const path = formatTarget(target);
  const asking = request({
    method: "CONNECT",
    path,
    headers: { Host: path, Connection: "keep-alive", ...headers },
    createConnection: () => socket,
  });
  const answer = await withConnectTimeout(socket, once(asking.end(), "connect"));
  const [{ statusCode }, , early] = answer as [IncomingMessage, Socket, Buffer];
  if (statusCode !== 200) {
    socket.destroy();
    throw upstreamFailure(statusCode);
  }
  if (early.length > 0) socket.unshift(early);
  return socket;
}

/** Only the status is told, since a proxy's error page may quote the credentials. */
export function upstreamFailure(status: number | string = "none"): Error {
  return new Error(`the gateway's own proxy (HTTPS_PROXY or HTTP_PROXY) answered with status ${status}`);
}

/** Why a connection failed, in a word or a clause. */
export function reasonOf(error: unknown): string {
  return errnoOf(error) ?? messageOf(error);
}

async function withConnectTimeout<T>(socket: Socket, step: Promise<T>): Promise<T> {
  // A later error closes the socket, which is how its user learns of it.
  socket.on("error", () => {});
  const late = (): void => void socket.destroy(new Error(`no answer came within ${CONNECT_TIMEOUT_MS / 1000} s`));
  const timer = setTimeout(late, CONNECT_TIMEOUT_MS);
  return step.finally(() => clearTimeout(timer));
}
