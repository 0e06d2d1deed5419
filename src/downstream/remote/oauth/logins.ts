import type {
  AuthorizationServerMetadata,
  OAuthClientInformationMixed,
  OAuthTokens,
} from "@modelcontextprotocol/client";
import type { RemoteLaunch } from "../../../config/config.js";
import { digestOf } from "../../../digest.js";
import { isRecord } from "../../../protocol/members.js";
import type { Format } from "../../../store/store.js";
import type { Challenge } from "./challenge.js";

/** What is kept about the owner's login to one server. */
export interface Login {
  readonly version: 1;
  /** What the server has asked for since the last login, for the next one. */
  readonly wanted?: Challenge | undefined;
  readonly consent?: Consent | undefined;
  readonly tokens?: Tokens | undefined;
}

/** Who issued the tokens, and to whom. A refresh goes there and nowhere else, whatever the server says later. */
export interface Consent {
  readonly issuer: string;
  readonly metadata?: AuthorizationServerMetadata | undefined;
  readonly resource: string;
  /** A secret from the configuration is not copied here. */
  readonly client: OAuthClientInformationMixed;
  readonly scope?: string | undefined;
}

export interface Tokens {
  readonly access: string;
  readonly refresh?: string | undefined;
  /** Shortly before the access token expires, in milliseconds since 1970. */
  readonly refreshAt?: number | undefined;
}

const MARGIN_SECONDS = 60;

export const LOGINS: Format<Login> = {
  shelf: "logins",
  version: 1,
  accepts: ({ wanted, consent, tokens }) =>
    (wanted === undefined || isRecord(wanted)) &&
    (consent === undefined || (isRecord(consent) && typeof consent.issuer === "string" && isRecord(consent.client))) &&
    (tokens === undefined || (consent !== undefined && isRecord(tokens) && typeof tokens.access === "string")),
};

/** The URL keeps tokens from any other server, and the name lets two entries use two accounts of one. */
export function loginKey(name: string, { url }: RemoteLaunch): string {
  return digestOf([name, url]);
}

/** An `Authorization` header in the configuration takes the place of OAuth. */
export function usesOAuth({ oauth, headers }: RemoteLaunch): boolean {
  return oauth !== false && !Object.keys(headers).some((name) => name.toLowerCase() === "authorization");
}

export function tokensOf({ access_token, refresh_token, expires_in }: OAuthTokens): Tokens {
  const seconds = expires_in && expires_in - Math.min(MARGIN_SECONDS, expires_in / 2);
  return { access: access_token, refresh: refresh_token, refreshAt: seconds ? Date.now() + seconds * 1000 : undefined };
}

/** The client as the token endpoint knows it. */
export function withSecret(client: Consent["client"], { oauth }: RemoteLaunch): Consent["client"] {
  return oauth && oauth.clientId === client.client_id ? { ...client, client_secret: oauth.clientSecret } : client;
}
