import { Failure } from "../../errors.js";
import { Unreached } from "../channel.js";
import { cameBeforeSending, causeOf, discard, type HttpRequest, Network, Redirected, type Reply } from "./network.js";
import { Bearer } from "./oauth/bearer.js";
import { challengeOf } from "./oauth/challenge.js";
import { usesOAuth } from "./oauth/logins.js";
import type { RemoteOptions } from "./options.js";
import { configuredHeaders } from "./request-headers.js";

/** A remote server's address and credentials. Errors show its origin alone, since a path or query may hold a key. */
export class Endpoint {
  readonly url: URL;
  private readonly network = new Network();
  private readonly headers: Readonly<Record<string, string>>;
  private readonly bearer: Bearer | undefined;

  constructor(private readonly options: RemoteOptions) {
    const { server, launch, placement } = options;
    this.url = new URL(launch.url);
    this.headers = configuredHeaders(server.name, launch, placement);
    if (usesOAuth(launch) && !placement?.pinned) this.bearer = new Bearer(options);
  }

  /** Rejects with a `Failure` if there is no reply, or the reply turns our credentials down. */
  async send(request: HttpRequest, url = this.url): Promise<Reply> {
    const { bearer } = this;
    // Ending a session is not worth a refresh.
    const mayRefresh = request.method !== "DELETE";
    let token = await (mayRefresh ? bearer?.token() : bearer?.stored());
    for (let isFirst = true; ; isFirst = false) {
      const reply = await this.attempt(url, request, token);
      const challenge = challengeOf(reply);
      if (!challenge) return reply;
      discard(reply);
      if (!bearer) throw this.turnedDown(reply.statusCode);
      // A 401 means that the request was not let in, so it has not run, and may go once more.
      const isStale = reply.statusCode === 401 && isFirst && mayRefresh;
      const next = isStale && token !== undefined ? await bearer.replace(token) : undefined;
      if (next === undefined) throw await bearer.refusal(reply.statusCode, challenge, token);
      token = next;
    }
  }

  /** For a request that went out and will get no answer. `reason` completes "The server …". */
  unanswered(reason: string): Failure {
    return new Failure(
      "server_unavailable",
      `Server '${this.options.server.name}' ${this.options.surroundings.redact(reason)}. The call may or may not have run: check before you try again.`,
    );
  }

  async close(): Promise<void> {
    await Promise.all([this.network.close(), this.bearer?.close()]);
  }

  private turnedDown(statusCode: number): Unreached {
    const { server, launch } = this.options;
    const remedy = usesOAuth(launch)
      ? 'A session that a host made does not use the owner\'s login. The host can give it a token of its own through ${session:NAME} in headers, or share the login with "scope": "shared".'
      : "The user should check its headers and oauth in the configuration.";
    return new Unreached(
      `Server '${server.name}' wants other credentials (HTTP ${statusCode}). The call did not run. ${remedy}`,
    );
  }

  private async attempt(url: URL, request: HttpRequest, token: string | undefined): Promise<Reply> {
    const headers = {
      ...this.headers,
      ...request.headers,
      ...(token !== undefined && { authorization: `Bearer ${token}` }),
    };
    try {
      return await this.network.request(url, { ...request, headers });
    } catch (error) {
      const { server, surroundings } = this.options;
      if (error instanceof Redirected) {
        throw new Unreached(
          `Server '${server.name}' ${error.message}. If that is where it now lives, the user should change its url.`,
        );
      }
      if (!cameBeforeSending(error)) throw this.unanswered(`broke the connection (${causeOf(error)})`);
      throw new Unreached(
        `Server '${server.name}' cannot be reached at ${url.origin} (${surroundings.redact(causeOf(error))}). Nothing was sent. The user should check that it is running, and its url.`,
      );
    }
  }
}
