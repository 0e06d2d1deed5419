// Keeps web pages out: a page can reach a local port under a name of its own, but cannot choose Host or Origin.
import type { Config } from "../../config/config.js";
import { isLoopback } from "../../platform/loopback.js";
import { type Exchange, respondWithError } from "./exchange.js";

const HOST = /^(\[[\da-f:.]+\]|[\w.-]+)(?::\d{1,5})?$/;

/** Says whether the request may go on. If not, it has been answered. `listeningOn` are the hosts given to `listen`. */
export function passesGuard(
  exchange: Exchange,
  { allowedHosts, allowedOrigins }: Config["http"],
  listeningOn: ReadonlySet<string>,
): boolean {
  const isOurs = (host: string): boolean => {
    const name = HOST.exec(host)?.[1];
    if (name === undefined) return false;
    const address = name.startsWith("[") ? name.slice(1, -1) : name;
    return isLoopback(name) || listeningOn.has(address) || address === exchange.localAddress?.replace(/^::ffff:/, "");
  };
  const host = exchange.header("host")?.toLowerCase() ?? "";
  if (!isOurs(host) && !allowedHosts.some((allowed) => [host, HOST.exec(host)?.[1]].includes(allowed.toLowerCase()))) {
    respondWithError(exchange, 403, "forbidden", "This Host is not allowed. Add it to http.allowedHosts.");
    return false;
  }
  const origin = exchange.header("origin")?.toLowerCase();
  if (origin === undefined) return true;
  if (allowedOrigins.some((allowed) => allowed.toLowerCase().replace(/\/$/, "") === origin))
    return allowPage(exchange, origin);
  const originHost = /^https?:\/\/(.+)$/.exec(origin)?.[1] ?? "";
  if (originHost === host || isOurs(originHost)) return true;
  respondWithError(exchange, 403, "forbidden", "This Origin is not allowed. Add it to http.allowedOrigins.");
  return false;
}

/** Only a page that the configuration names may read the answers from another origin. */
function allowPage(exchange: Exchange, origin: string): boolean {
  exchange.setHeader("access-control-allow-origin", origin);
  exchange.setHeader("access-control-expose-headers", "mcp-session-id");
  exchange.setHeader("vary", "origin");
  if (exchange.method !== "OPTIONS") return true;
  exchange.setHeader("access-control-allow-methods", "GET, POST, PATCH, DELETE");
  exchange.setHeader("access-control-allow-headers", exchange.header("access-control-request-headers") ?? "");
  exchange.respond(200);
  return false;
}
