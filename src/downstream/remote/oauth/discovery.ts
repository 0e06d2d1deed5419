import {
  type AuthorizationServerMetadata,
  checkResourceAllowed,
  discoverOAuthServerInfo,
} from "@modelcontextprotocol/client";
import type { RemoteLaunch } from "../../../config/config.js";
import { requestText } from "../../../protocol/message.js";
import { DISCOVERY } from "../../handshake.js";
import { causeOf, discard, type Network, Redirected } from "../network.js";
import { configuredHeaders, modernHeaders } from "../request-headers.js";
import { type Challenge, challengeOf, unionOf } from "./challenge.js";
import { fetchOver } from "./fetch.js";

const PROBE_MS = 20_000;

/** Where to log in for a server, and what it would have us ask for. */
export interface Authority {
  readonly issuer: string;
  /** Absent for a server of 2025-03-26 that has its endpoints at their default paths. */
  readonly metadata: AuthorizationServerMetadata | undefined;
  readonly resource: string;
  /** From the server's challenges. */
  readonly wantedScope: string | undefined;
  /** From its resource metadata. */
  readonly supportedScope: string | undefined;
}

/** `earlier` is what the server has told a gateway. Some ask for a token only once a tool is called. */
export async function discover(
  server: string,
  launch: RemoteLaunch,
  network: Network,
  earlier: Challenge | undefined,
): Promise<Authority> {
  const challenge = await probe(server, launch, network);
  const { origin, pathname } = new URL(launch.url);
  const named = challenge?.resourceMetadataUrl ?? earlier?.resourceMetadataUrl;
  const found = await discoverOAuthServerInfo(launch.url, {
    resourceMetadataUrl: named === undefined ? undefined : new URL(named, origin),
    fetchFn: fetchOver(network),
  });
  const { authorizationServerMetadata: metadata, resourceMetadata } = found;
  if (!challenge && !metadata) throw new Error("it asks for no login, and names no authorization server");
  if (metadata && !metadata.code_challenge_methods_supported?.includes("S256"))
    throw new Error(
      "its authorization server does not advertise PKCE with S256, which MCP requires. Give it a token in headers instead",
    );
  // The query is left out, since it may hold a key.
  const own = origin + pathname.replace(/^\/$/, "");
  const resource = resourceMetadata?.resource ?? own;
  if (!checkResourceAllowed({ requestedResource: launch.url, configuredResource: resource }))
    throw new Error(`it asks for a token that is meant for another server, ${resource}. Check its url`);
  return {
    issuer: metadata?.issuer ?? found.authorizationServerUrl,
    metadata,
    resource,
    wantedScope: unionOf(challenge?.scope, earlier?.scope),
    supportedScope: unionOf(resourceMetadata?.scopes_supported?.join(" ")),
  };
}

/** Knocks without a token, to hear what the server wants. */
async function probe(server: string, launch: RemoteLaunch, network: Network): Promise<Challenge | undefined> {
  const url = new URL(launch.url);
  const method = "server/discover";
  const request =
    launch.kind === "sse"
      ? { method: "GET", headers: { accept: "text/event-stream" } }
      : {
          method: "POST",
          headers: modernHeaders({ method, params: [], definition: undefined }),
          body: requestText("1", method, JSON.stringify(DISCOVERY)),
        };
  const headers = { ...configuredHeaders(server, launch, undefined), ...request.headers };
  const reply = await network
    .request(url, { ...request, headers, signal: AbortSignal.timeout(PROBE_MS) })
    .catch((error: unknown) => {
      const what = error instanceof Redirected ? error.message : `gave no answer at ${url.origin} (${causeOf(error)})`;
      throw new Error(`it ${what}. Check its url`);
    });
  discard(reply);
  return challengeOf(reply);
}
