import path from "node:path";
import { withFileLock } from "../../../store/lock.js";
import { Unreached } from "../../channel.js";
import { Network } from "../network.js";
import type { RemoteOptions } from "../options.js";
import { fetchOver } from "./fetch.js";
import { type Consent, LOGINS, loginKey, type Tokens, tokensOf, withSecret } from "./logins.js";

/** OAuth errors after which the refresh token will never work again. */
const FINAL = ["invalid_grant", "invalid_client", "unauthorized_client", "invalid_scope", "invalid_target"];
const underWay = new Map<string, Promise<string | undefined>>();

/**
 * Gives the access token that replaces `stale`, or nothing if that takes a new login. A refresh token may work only once,
 * so callers in this process share one attempt, and other processes wait for it and read what it stored.
 */
export function refreshed(options: RemoteOptions, stale: string): Promise<string | undefined> {
  const key = loginKey(options.server.name, options.launch);
  const lock = path.join(options.surroundings.stateDir, LOGINS.shelf, `${key}.refresh`);
  const name = `${lock}\0${stale}`;
  const attempt =
    underWay.get(name) ?? withFileLock(lock, () => replace(options, key, stale)).finally(() => underWay.delete(name));
  underWay.set(name, attempt);
  return attempt;
}

async function replace(options: RemoteOptions, key: string, stale: string): Promise<string | undefined> {
  const { files } = options.surroundings;
  const { consent, tokens } = (await files.get(LOGINS, key)) ?? {};
  if (tokens?.access !== stale) return tokens?.access;
  if (!consent || tokens.refresh === undefined) return undefined;
  const next = await exchange(options, consent, tokens.refresh);
  // The owner may have logged in again meanwhile.
  const stored = await files.update(LOGINS, key, (now) =>
    now?.tokens?.access === stale ? { ...now, tokens: next } : now,
  );
  return stored?.tokens?.access;
}

async function exchange(
  { server, launch }: RemoteOptions,
  { issuer, metadata, resource, client }: Consent,
  refreshToken: string,
): Promise<Tokens | undefined> {
  const { OAuthError, refreshAuthorization } = await import("@modelcontextprotocol/client");
  const network = new Network();
  try {
    const clientInformation = withSecret(client, launch);
    const fetchFn = fetchOver(network);
    return tokensOf(
      await refreshAuthorization(issuer, { metadata, clientInformation, refreshToken, resource, fetchFn }),
    );
  } catch (error) {
    if (error instanceof OAuthError && FINAL.includes(error.code)) return undefined;
    // The text of the authorization server's answer stays out, since it may repeat the token.
    const cause = error instanceof TypeError ? error.message : `${issuer} gave no new token`;
    throw new Unreached(
      `The login to server '${server.name}' could not be refreshed: ${cause}. The call did not run. Try again later; if this lasts, the user should log in again.`,
    );
  } finally {
    await network.close();
  }
}
