import { LoginNeeded } from "../../channel.js";
import { userCommand } from "../../user-command.js";
import type { RemoteOptions } from "../options.js";
import { type Challenge, unionOf } from "./challenge.js";
import { type Login, LOGINS, loginKey } from "./logins.js";
import { refreshed } from "./refresh.js";

/** The owner's login, as one instance uses it. The store is consulted each time, so a new login holds at once. */
export class Bearer {
  private readonly key: string;
  private known: Login | undefined;
  private refreshing: Promise<unknown> | undefined;

  constructor(private readonly options: RemoteOptions) {
    this.key = loginKey(options.server.name, options.launch);
  }

  async stored(): Promise<string | undefined> {
    const { files, redactor } = this.options.surroundings;
    this.known = await files.get(LOGINS, this.key, this.known);
    const token = this.known?.tokens?.access;
    if (token !== undefined) redactor.add(token);
    return token;
  }

  /** A token that is about to expire is replaced first. If that fails, it may still serve. */
  async token(): Promise<string | undefined> {
    const token = await this.stored();
    const { refresh, refreshAt = Number.POSITIVE_INFINITY } = this.known?.tokens ?? {};
    if (token === undefined || refresh === undefined || Date.now() < refreshAt) return token;
    return this.replace(token).catch(() => token);
  }

  replace(stale: string): Promise<string | undefined> {
    const next = refreshed(this.options, stale);
    this.refreshing = next.then(() => this.stored()).catch(() => {});
    return next;
  }

  /** Notes what the server wants for the next login, and says what to run. */
  async refusal(statusCode: number, challenge: Challenge, sent: string | undefined): Promise<LoginNeeded> {
    const { server, launch, surroundings } = this.options;
    await surroundings.files.update(LOGINS, this.key, (login): Login | undefined => {
      const wanted = {
        scope: unionOf(login?.wanted?.scope, challenge.scope),
        resourceMetadataUrl: challenge.resourceMetadataUrl ?? login?.wanted?.resourceMetadataUrl,
      };
      return JSON.stringify(wanted) === JSON.stringify(login?.wanted ?? {}) ? login : { ...login, version: 1, wanted };
    });
    const command = userCommand("login", server.name, surroundings.configFile);
    const more = `needs more permission than its login has (scope: ${challenge.scope ?? "not named"})`;
    const need = statusCode === 403 ? more : sent === undefined ? "needs a login" : "no longer accepts its login";
    const first = statusCode === 403 && launch.oauth && launch.oauth.scopes ? "add that to its oauth.scopes and " : "";
    return new LoginNeeded(
      `Server '${server.name}' ${need}. The call did not run. Ask the user to ${first}run \`${command}\` in a terminal, and then try again.`,
      async () => ![undefined, sent].includes(await this.stored()),
    );
  }

  /** A refresh that is cut short could lose the only refresh token that still works. */
  async close(): Promise<void> {
    await this.refreshing;
  }
}
