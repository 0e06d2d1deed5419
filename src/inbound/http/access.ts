import { timingSafeEqual } from "node:crypto";
import type { Services } from "../../pipeline/services.js";
import type { Credential } from "../../session/origin.js";

/** Who sent a request. It is `nobody` without a token, and `stranger` with one that is no good. */
type Identity = "owner" | "nobody" | "stranger" | Credential;

export class Access {
  private readonly ownerToken: Buffer;

  constructor(
    private readonly services: Services,
    ownerToken: string,
    /** `/mcp` is open to requests with no token, and there are no pinned sessions. */
    readonly noAuth: boolean,
  ) {
    this.ownerToken = Buffer.from(ownerToken);
  }

  /** `header` is the request's `Authorization`. */
  identify(header: string | undefined): Identity | Promise<Identity> {
    if (header === undefined) return "nobody";
    const token = /^bearer +(\S+)$/i.exec(header)?.[1];
    if (token === undefined) return "stranger";
    const given = Buffer.from(token);
    if (given.length === this.ownerToken.length && timingSafeEqual(given, this.ownerToken)) return "owner";
    return this.services.sessions.authenticate(token).then((credential) => credential ?? "stranger");
  }
}

export const NEEDS_TOKEN =
  "Send the owner token, or a session's, as Authorization: Bearer TOKEN. A deleted or expired session's token no longer works.";
export const NO_PINNED_SESSIONS = "With --no-auth there are no pinned sessions, since an agent could drop its token.";
