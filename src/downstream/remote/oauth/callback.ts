import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { sameHash, sha256 } from "../../../digest.js";
import { messageOf } from "../../../errors.js";

const HOST = "127.0.0.1";
const PATH = "/callback";

export interface Callback {
  readonly url: string;
  readonly state: string;
  /** The query of the first visit that brings the right `state`. Other visits change nothing. */
  readonly answer: Promise<URLSearchParams>;
  close(): void;
}

/** Listens on loopback for the browser to come back from the authorization server. */
export async function listenForCallback(port = 0): Promise<Callback> {
  const state = randomBytes(32).toString("base64url");
  const server = createServer();
  const answer = new Promise<URLSearchParams>((resolve) => {
    server.on("request", ({ url = "" }, response) => {
      const query = new URLSearchParams(url.startsWith(`${PATH}?`) ? url.slice(PATH.length) : "");
      const isOurs = sameHash(sha256(query.get("state") ?? ""), sha256(state));
      if (isOurs) response.on("close", () => resolve(query));
      response.writeHead(isOurs ? 200 : 400, { "content-type": "text/plain", "cache-control": "no-store" });
      response.end(
        isOurs
          ? "workgate has the answer. Close this tab, and see the terminal for the result.\n"
          : "This is not the login that workgate is waiting for. Open the address that the terminal shows.\n",
      );
    });
  });
  await once(server.listen(port, HOST), "listening").catch((error: unknown) => {
    throw new Error(`port ${port} cannot be used (${messageOf(error)}). Free it, or change oauth.callbackPort`);
  });
  return {
    url: `http://${HOST}:${(server.address() as AddressInfo).port}${PATH}`,
    state,
    answer,
    close: () => server.close().closeAllConnections(),
  };
}
