import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer, type RequestListener, type Server } from "node:http";
import type { AddressInfo } from "node:net";
import type { OAuthSettings } from "../../../config/config.js";
import { sameHash, sha256 } from "../../../digest.js";
import { errnoOf, messageOf } from "../../../errors.js";

const DEFAULT_REDIRECT_URI = "http://127.0.0.1/callback";

export interface Callback {
  readonly url: string;
  readonly state: string;
  /** The query of the first visit that brings the right `state`. Other visits change nothing. */
  readonly answer: Promise<URLSearchParams>;
  close(): void;
}

/** Listens on loopback for the browser to come back from the authorization server. */
export async function listenForCallback({ redirectUri, callbackPort }: OAuthSettings): Promise<Callback> {
  const written = redirectUri ?? DEFAULT_REDIRECT_URI;
  const { hostname, pathname } = new URL(written);
  const [, start = "", writtenPort, rest = ""] = /^(http:\/\/(?:\[::1\]|[^:/?]+))(?::(\d+))?(.*)$/s.exec(written) ?? [];
  const state = randomBytes(32).toString("base64url");
  let onAnswer = (_query: URLSearchParams): void => {};
  const answer = new Promise<URLSearchParams>((resolve) => (onAnswer = resolve));
  const onRequest: RequestListener = ({ url = "" }, response) => {
    const query = new URLSearchParams(url.startsWith(`${pathname}?`) ? url.slice(pathname.length) : "");
    const isOurs = sameHash(sha256(query.get("state") ?? ""), sha256(state));
    if (isOurs) response.on("close", () => onAnswer(query));
    response.writeHead(isOurs ? 200 : 400, { "content-type": "text/plain", "cache-control": "no-store" });
    response.end(
      isOurs
        ? "workgate has the answer. Close this tab, and see the terminal for the result.\n"
        : "This is not the login that workgate is waiting for. Open the address that the terminal shows.\n",
    );
  };

  const servers: Server[] = [];
  const close = (): void => servers.forEach((server) => server.close().closeAllConnections());
  let port = Number(writtenPort ?? callbackPort ?? 0);
  // A browser may take `localhost` for either address, and another program must not get the answer on the other.
  for (const host of hostname === "localhost" ? ["127.0.0.1", "::1"] : [hostname.replace(/[[\]]/g, "")]) {
    const server = createServer(onRequest);
    try {
      await once(server.listen(port, host), "listening");
    } catch (error) {
      if (servers.length > 0 && errnoOf(error) !== "EADDRINUSE") break;
      close();
      const setting = writtenPort === undefined ? "callbackPort" : "redirectUri";
      throw new Error(`port ${port} cannot be used (${messageOf(error)}). Free it, or change oauth.${setting}`);
    }
    servers.push(server);
    port = (server.address() as AddressInfo).port;
  }
  // Providers compare it as text, so it is not normalized.
  return { url: `${start}:${port}${rest}`, state, answer, close };
}
