import {
  exchangeAuthorization,
  type FetchLike,
  registerClient,
  startAuthorization,
  validateAuthorizationResponseIssuer,
  validateClientMetadataUrl,
} from "@modelcontextprotocol/client";
import type { OAuthSettings, RemoteLaunch } from "../../../config/config.js";
import { within } from "../../../async/time.js";
import { VERSION } from "../../../version.js";
import { HttpClient } from "../../../http/client.js";
import { type Callback, listenForCallback } from "./callback.js";
import { unionOf } from "./challenge.js";
import { type Authority, checkSecure, discover } from "./discovery.js";
import { fetchOver } from "./fetch.js";
import { type Consent, type Login, tokensOf, withSecret } from "./logins.js";

const WAIT_MINUTES = 10;
const OFFLINE = "offline_access";

export interface Attempt {
  readonly server: string;
  readonly launch: RemoteLaunch;
  readonly earlier: Login | undefined;
  /** Where `earlier` is stored, for a message. */
  readonly file: string;
  /** Sends the user to this page. */
  readonly visit: (url: URL) => void;
}

/** The authorization code flow with PKCE. An error's message completes "Could not log in: …". */
export async function authorize(attempt: Attempt): Promise<Login> {
  const settings = attempt.launch.oauth || {};
  const http = new HttpClient();
  const callback = await listenForCallback(settings);
  try {
    return await runFlow(attempt, settings, http, callback);
  } finally {
    callback.close();
    await http.close();
  }
}

async function runFlow(
  { server, launch, earlier, file, visit }: Attempt,
  settings: OAuthSettings,
  http: HttpClient,
  callback: Callback,
): Promise<Login> {
  const fetchFn = fetchOver(http);
  const authority = await discover(server, launch, http, earlier?.wanted);
  const { issuer, metadata, resource } = authority;
  const before = earlier?.consent;
  if (before && before.issuer !== issuer && before.client.client_id === settings.clientId) {
    throw new Error(
      `oauth.clientId belongs to ${before.issuer}, but the server now names ${issuer}. Configure a client of that one or, if the client has moved too, delete ${file}`,
    );
  }
  const scope = scopeFor(authority, settings, before?.issuer === issuer ? before.scope : undefined);
  const client = await clientFor(authority, settings, callback.url, scope, fetchFn);
  const shared = { metadata, clientInformation: withSecret(client, launch), resource };
  const { authorizationUrl: page, codeVerifier } = await startAuthorization(issuer, {
    ...shared,
    redirectUrl: callback.url,
    state: callback.state,
    scope,
  });
  checkSecure("login page", page.href);
  visit(page);

  const answer = await within(WAIT_MINUTES * 60_000, callback.answer);
  if (!answer) throw new Error(`the browser did not come back within ${WAIT_MINUTES} minutes. Run this again`);
  const iss = answer.get("iss") ?? undefined;
  // The issuer is checked before anything else is believed, even an error.
  validateAuthorizationResponseIssuer({
    iss,
    expectedIssuer: issuer,
    issParameterSupported: metadata?.authorization_response_iss_parameter_supported === true,
  });
  const authorizationCode = answer.get("code");
  if (!authorizationCode) {
    const reason = [answer.get("error") ?? "no code", answer.get("error_description")].filter(Boolean).join(": ");
    const remedy = answer.get("error") === "invalid_scope" ? ". Choose the scopes with oauth.scopes" : "";
    throw new Error(`${issuer} refused (${reason})${remedy}`);
  }
  const exchange = { ...shared, authorizationCode, iss, codeVerifier, redirectUri: callback.url, fetchFn };
  const tokens = tokensOf(await exchangeAuthorization(issuer, exchange));
  return { version: 1, consent: { issuer, metadata, resource, client, scope }, tokens };
}

/** Configured scopes are never exceeded. Otherwise a login keeps what the last one had, and adds what is wanted now. */
function scopeFor(
  { metadata, wantedScope, supportedScope }: Authority,
  { scopes }: OAuthSettings,
  granted: string | undefined,
): string | undefined {
  if (scopes) return unionOf(...scopes);
  const scope = unionOf(granted, wantedScope) ?? supportedScope;
  return scope !== undefined && metadata?.scopes_supported?.includes(OFFLINE) ? unionOf(scope, OFFLINE) : scope;
}

/** Each login registers afresh: an earlier client has another port and other scopes, and may have been forgotten. */
async function clientFor(
  { issuer, metadata }: Authority,
  { clientId, clientMetadataUrl }: OAuthSettings,
  redirectUrl: string,
  scope: string | undefined,
  fetchFn: FetchLike,
): Promise<Consent["client"]> {
  if (clientId !== undefined) return { client_id: clientId };
  validateClientMetadataUrl(clientMetadataUrl);
  if (clientMetadataUrl && metadata?.client_id_metadata_document_supported) return { client_id: clientMetadataUrl };
  if (metadata && !metadata.registration_endpoint) {
    throw new Error(
      `${issuer} does not let clients register themselves. Register one with the redirect URI ${redirectUrl}, and set oauth.clientId and oauth.redirectUri`,
    );
  }
  checkSecure("registration endpoint", metadata?.registration_endpoint ?? issuer);
  const methods = metadata?.token_endpoint_auth_methods_supported ?? ["none"];
  const method = ["none", "client_secret_basic", "client_secret_post"].find((each) => methods.includes(each));
  const clientMetadata = {
    client_name: "workgate",
    software_version: VERSION,
    application_type: "native",
    redirect_uris: [redirectUrl],
    grant_types: ["authorization_code", "refresh_token"],
    response_types: ["code"],
    token_endpoint_auth_method: method,
  };
  return registerClient(issuer, { metadata, clientMetadata, scope, fetchFn });
}
