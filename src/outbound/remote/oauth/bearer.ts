import path from "node:path";
import { HttpClient } from "../../../http/client.js";
import { loadModule } from "../../../platform/headroom.js";
import { withFileLock } from "../../../store/lock.js";
import { AuthRequired, Unreached } from "../../channel.js";
import { userCommand } from "../../user-command.js";
import type { RemoteSpec } from "../../server-deps.js";
import { type Challenge, unionOf } from "./challenge.js";
import { fetchOver } from "./fetch.js";
import { type Consent, type Login, LOGINS, loginKey, type Tokens, tokensOf, withSecret } from "./logins.js";

/** OAuth errors after which the refresh token will never work again. */
const FINAL = ["invalid_grant", "invalid_client", "unauthorized_client", "invalid_scope", "invalid_target"];
const underWay = new Map<string, Promise<string | undefined>>();

/** The owner's login, as one instance uses it. The store is consulted each time, so a new login holds at once. */
export class Bearer {
  private readonly key: string;
  private known: Login | undefined;
  private refreshing: Promise<unknown> | undefined;

  constructor(private readonly spec: RemoteSpec) {
    this.key = loginKey(spec.server.name, spec.launch);
  }

  async stored(): Promise<string | undefined> {
    const { files, redactor } = this.spec.deps;
    this.known = await files.get(LOGINS, this.key, this.known);
    const token = this.known?.tokens?.access;
    if (token !== undefined) redactor.add(token);
    return token;
  }

  /** A token that is about to expire is replaced first. If that fails, it may still serve. */
  async token(): Promise<string | undefined> {
    const token = await this.stored();
    const { refresh, refreshAt = Infinity } = this.known?.tokens ?? {};
    if (token === undefined || refresh === undefined || Date.now() < refreshAt) return token;
    return this.replace(token).catch(() => token);
  }

  /**
   * Gives the access token that replaces `stale`, or nothing if that takes a new login. A refresh token may work only once,
   * so callers in this process share one attempt, and other processes wait for it and read what it stored.
   */
  replace(stale: string): Promise<string | undefined> {
    const lock = path.join(this.spec.deps.stateDir, LOGINS.collection, `${this.key}.refresh`);
    const name = `${lock}\0${stale}`;
    const next =
      underWay.get(name) ?? withFileLock(lock, () => this.refresh(stale)).finally(() => underWay.delete(name));
    underWay.set(name, next);
    this.refreshing = next.then(() => this.stored()).catch(() => {});
    return next;
  }

  /** Notes what the server wants for the next login, and says what to run. */
  async refusal(statusCode: number, challenge: Challenge, sent: string | undefined): Promise<AuthRequired> {
    const { server, launch, deps } = this.spec;
    await deps.files.update(LOGINS, this.key, (login): Login | undefined => {
      const wanted = {
        scope: unionOf(login?.wanted?.scope, challenge.scope),
        resourceMetadataUrl: challenge.resourceMetadataUrl ?? login?.wanted?.resourceMetadataUrl,
      };
      return JSON.stringify(wanted) === JSON.stringify(login?.wanted ?? {}) ? login : { ...login, version: 1, wanted };
    });
    const command = userCommand("login", server.name, deps.configFile);
    const more = `needs more permission than its login has (scope: ${challenge.scope ?? "not named"})`;
    const need = statusCode === 403 ? more : sent === undefined ? "needs a login" : "no longer accepts its login";
    const first = statusCode === 403 && launch.oauth && launch.oauth.scopes ? "add that to its oauth.scopes and " : "";
    return new AuthRequired(
      server.name,
      `${need}. The call did not run. Ask the user to ${first}run \`${command}\` in a terminal, and then try again.`,
      async () => ![undefined, sent].includes(await this.stored()),
    );
  }

  /** A refresh that is cut short could lose the only refresh token that still works. */
  async close(): Promise<void> {
    await this.refreshing;
  }

  private async refresh(stale: string): Promise<string | undefined> {
    const { files } = this.spec.deps;
    const { consent, tokens } = (await files.get(LOGINS, this.key)) ?? {};
    if (tokens?.access !== stale) return tokens?.access;
    if (!consent || tokens.refresh === undefined) return undefined;
    const next = await this.exchange(consent, tokens.refresh);
    // The owner may have logged in again meanwhile.
    const change = (now?: Login): Login | undefined => (now?.tokens?.access === stale ? { ...now, tokens: next } : now);
    return (await files.update(LOGINS, this.key, change))?.tokens?.access;
  }

  private async exchange({ issuer, client, ...consent }: Consent, refreshToken: string): Promise<Tokens | undefined> {
    const { OAuthError, refreshAuthorization } = await loadModule(() => import("@modelcontextprotocol/client"));
    const http = new HttpClient();
    const request = { ...consent, clientInformation: withSecret(client, this.spec.launch), refreshToken };
    try {
      return tokensOf(await refreshAuthorization(issuer, { ...request, fetchFn: fetchOver(http) }));
    } catch (error) {
      if (error instanceof OAuthError && FINAL.includes(error.code)) return undefined;
      // The text of the authorization server's answer stays out, since it may repeat the token.
      const cause = error instanceof TypeError ? error.message : `${issuer} gave no new token`;
      throw new Unreached(
        `The login to server '${this.spec.server.name}' could not be refreshed: ${cause}. The call did not run. Try again later; if this lasts, the user should log in again.`,
      );
    } finally {
      await http.close();
    }
  }
}
