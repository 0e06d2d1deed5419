import { setTimeout as sleep } from "node:timers/promises";
import type { Failure } from "../../errors.js";
import { AuthRequired, unavailable, Unreached } from "../channel.js";
import {
  cameBeforeSending,
  causeOf,
  discard,
  type HttpRequest,
  HttpClient,
  Redirected,
  type Reply,
  retryAfterMs,
} from "../../http/client.js";
import { Cookies } from "../../http/cookies.js";
import { Bearer } from "./oauth/bearer.js";
import { challengeOf } from "./oauth/challenge.js";
import { usesOAuth } from "./oauth/logins.js";
import type { RemoteSpec } from "../server-deps.js";
import { configuredHeaders } from "./request-headers.js";

/** A request waits out a `Retry-After` that is this short, and fails at once under a longer one. */
const MAX_WAIT_MS = 5000;
const MAX_RETRY_AFTER_MS = 3600_000;
const OWNERS_LOGIN =
  'A session that a host made does not use the owner\'s login. The host can give it a token of its own through ${session:NAME} in headers, or share the login with "scope": "shared".';

/** A remote server's address and credentials. Errors show its origin alone, since a path or query may hold a key. */
export class Endpoint {
  readonly url: URL;
  private readonly http = new HttpClient({ cookies: new Cookies() });
  private readonly headers: Readonly<Record<string, string>>;
  private readonly bearer: Bearer | undefined;
  /** The server has asked not to be sent anything before this time. */
  private quietUntil = 0;

  constructor(private readonly spec: RemoteSpec) {
    const { server, launch, context } = spec;
    this.url = new URL(launch.url);
    this.headers = configuredHeaders(server.name, launch, context);
    if (usesOAuth(launch) && !context?.pinned) this.bearer = new Bearer(spec);
  }

  /** Rejects with a `Failure` if there is no reply, or the reply turns our credentials down. */
  async send(request: HttpRequest, url = this.url): Promise<Reply> {
    const { bearer } = this;
    for (let left = this.quietUntil - Date.now(); left > 0; left = this.quietUntil - Date.now()) {
      if (left > MAX_WAIT_MS) throw this.busy("has asked to be left alone for now. Nothing was sent.");
      await sleep(left, undefined, { signal: request.signal });
    }
    // Ending a session is not worth a refresh.
    const mayRefresh = request.method !== "DELETE";
    let token = await (mayRefresh ? bearer?.token() : bearer?.stored());
    for (let isFirst = true; ; isFirst = false) {
      const reply = await this.attempt(url, request, token);
      const waitMs = reply.statusCode === 429 || reply.statusCode === 503 ? retryAfterMs(reply) : undefined;
      if (waitMs !== undefined) {
        discard(reply);
        this.quietUntil = Math.max(this.quietUntil, Date.now() + Math.min(waitMs, MAX_RETRY_AFTER_MS));
        const fate = reply.statusCode === 429 ? "did not run" : "may or may not have run";
        throw this.busy(`is busy (HTTP ${reply.statusCode}). The call ${fate}.`);
      }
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
    const advice = "The call may or may not have run: check before you try again.";
    return unavailable(this.spec.server.name, `${this.spec.deps.redactor.redact(reason)}. ${advice}`);
  }

  async close(): Promise<void> {
    await Promise.all([this.http.close(), this.bearer?.close()]);
  }

  turnedDown(statusCode: number): AuthRequired {
    const { server, launch, context } = this.spec;
    let remedy = "The user should check its headers and oauth in the configuration, and what the account may do.";
    if (context?.pinned)
      remedy = usesOAuth(launch) ? OWNERS_LOGIN : "The host should give this session a new credential.";
    const clause = `wants other credentials (HTTP ${statusCode}). The call did not run. ${remedy}`;
    return new AuthRequired(server.name, clause);
  }

  private busy(clause: string): Unreached {
    const retryAfterSeconds = Math.ceil(Math.max(0, this.quietUntil - Date.now()) / 1000);
    const text = `Server '${this.spec.server.name}' ${clause} Try again in ${retryAfterSeconds} s (Retry-After).`;
    return new Unreached(text, "busy", { retryAfterSeconds });
  }

  private async attempt(url: URL, request: HttpRequest, token: string | undefined): Promise<Reply> {
    const headers = {
      ...this.headers,
      ...request.headers,
      ...(token !== undefined && { authorization: `Bearer ${token}` }),
    };
    try {
      return await this.http.request(url, { ...request, headers });
    } catch (error) {
      const { server, deps } = this.spec;
      const moved = "If that is where it now lives, the user should change its url.";
      if (error instanceof Redirected)
        throw Object.assign(new Unreached(`Server '${server.name}' ${error.message}. ${moved}`), { mayBeOnSse: true });
      if (!cameBeforeSending(error)) throw this.unanswered(`broke the connection (${causeOf(error)})`);
      throw new Unreached(
        `Server '${server.name}' cannot be reached at ${url.origin} (${deps.redactor.redact(causeOf(error))}). Nothing was sent. The user should check that it is running, and its url.`,
      );
    }
  }
}
