import {
  type AuthorizationServerMetadata,
  checkResourceAllowed,
  discoverOAuthServerInfo,
  type OAuthServerInfo,
} from "@modelcontextprotocol/client";
import type { OAuthSettings, RemoteLaunch } from "../../../config/config.js";
import { isLoopback } from "../../../platform/loopback.js";
import type { HttpClient } from "../../../http/client.js";
import { type Challenge, unionOf } from "./challenge.js";
import { fetchOver } from "./fetch.js";
import { probe } from "./probe.js";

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
  http: HttpClient,
  earlier: Challenge | undefined,
): Promise<Authority> {
  const challenge = await probe(server, launch, http);
  const { origin, pathname } = new URL(launch.url);
  const named = challenge?.resourceMetadataUrl ?? earlier?.resourceMetadataUrl;
  const found = await discoverOAuthServerInfo(launch.url, {
    resourceMetadataUrl: named === undefined ? undefined : new URL(named, origin),
    fetchFn: fetchOver(http),
    skipIssuerMetadataValidation: true,
  });
  const { authorizationServerMetadata: metadata, resourceMetadata } = found;
  if (!challenge && !metadata) throw new Error("it asks for no login, and names no authorization server");
  checkAuthority(found, launch.oauth || {});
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

/** MCP forbids going on in these cases, so only a setting for this server allows it. */
function checkAuthority(
  { authorizationServerUrl: address, authorizationServerMetadata: metadata, resourceMetadata }: OAuthServerInfo,
  { issuer, assumePkce }: OAuthSettings,
): void {
  // A server of 2025-03-26 has no metadata of either kind.
  if (!metadata && !resourceMetadata?.authorization_servers?.length) return;
  checkSecure("authorization server", address);
  if (metadata && ![address, address.replace(/\/$/, ""), issuer].includes(metadata.issuer)) {
    throw new Error(
      `its authorization server is at ${address}, but names ${metadata.issuer} as its issuer. If you know that both are the same provider, set "oauth": { "issuer": ${JSON.stringify(metadata.issuer)} } for this server`,
    );
  }
  const methods = metadata?.code_challenge_methods_supported;
  if (methods ? methods.includes("S256") : assumePkce) return;
  const remedy = methods
    ? "Give it a token in headers instead"
    : 'If you know that it supports PKCE, as Microsoft Entra ID does, set "oauth": { "assumePkce": true } for this server';
  throw new Error(`its authorization server does not advertise PKCE with S256, which MCP requires. ${remedy}`);
}

export function checkSecure(what: string, address: string): void {
  const { protocol, hostname, host } = new URL(address);
  if (protocol !== "https:" && !(protocol === "http:" && isLoopback(hostname)))
    throw new Error(`its ${what} is not on HTTPS (${protocol}//${host})`);
}
