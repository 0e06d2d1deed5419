import type {
  AuthorizationServerMetadata,
  OAuthClientInformationMixed,
  OAuthTokens,
} from "@modelcontextprotocol/client";
import { z } from "zod";
import type { RemoteLaunch } from "../../../config/config.js";
import { digestOf } from "../../../digest.js";
import { isRecord } from "../../../protocol/members.js";
import type { Format } from "../../../store/store.js";

const text = z.string().optional();

/** Who issued the tokens, and to whom. A refresh goes there and nowhere else, whatever the server says later. */
const consent = z.object({
  issuer: z.string(),
  metadata: z.custom<AuthorizationServerMetadata>(isRecord).optional(),
  resource: z.string(),
  /** A secret from the configuration is not copied here. */
  client: z.custom<OAuthClientInformationMixed>(isRecord),
  scope: text,
});

const tokens = z.object({
  access: z.string(),
  refresh: text,
  /** Shortly before the access token expires, in milliseconds since 1970. */
  refreshAt: z.number().optional(),
});

/** What is kept about the owner's login to one server. */
const login = z
  .object({
    version: z.literal(1),
    /** What the server has asked for since the last login, for the next one. */
    wanted: z.object({ scope: text, resourceMetadataUrl: text }).optional(),
    consent: consent.optional(),
    tokens: tokens.optional(),
  })
  .refine((stored) => !stored.tokens || stored.consent);

export type Consent = z.infer<typeof consent>;
export type Tokens = z.infer<typeof tokens>;
export type Login = z.infer<typeof login>;

export const LOGINS: Format<Login> = { collection: "logins", version: 1, schema: login };

const MARGIN_SECONDS = 60;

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
