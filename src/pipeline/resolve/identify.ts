// Which session a request belongs to.
import path from "node:path";
import { StatusFailure } from "../../errors.js";
import type { Location } from "../../policy/context.js";
import type { Params } from "../../protocol/params.js";
import { UNREPORTED } from "../../session/cluster-ownership.js";
import { spelledPath, swapped } from "../../session/directory.js";
import type { Credential } from "../../session/origin.js";
import { statelessAddress } from "../../session/record.js";
import type { Session } from "../../session/session.js";
import type { Agent } from "../request.js";
import type { Services } from "../services.js";

const CREDENTIAL_VALID_MS = 1000;

/** The parts of a request that say which session it belongs to, and where. */
export interface Claimant {
  readonly agent: Pick<Agent, "origin" | "connection">;
  readonly params: Params;
}

/** Gives nothing for a stateless request, whose session follows from its directory. */
export async function identify(
  { sessions, policies }: Pick<Services, "sessions" | "policies">,
  { agent: { origin, connection }, params }: Claimant,
): Promise<Session | undefined> {
  const { pinned, session, profile, ephemeral } = origin;
  if (pinned)
    return isCurrent(pinned) ? pinned.session : ((await sessions.authenticate(pinned.proof))?.session ?? revoked());
  // An unknown profile is refused before a session is made for it.
  policies.checkProfile(profile);
  const name = params.sessionId ?? session ?? params.threadId;
  if (name !== undefined) {
    if (connection?.session) connection.session.hasNamedSibling = true;
    return ephemeral ? sessions.transient("named", `named ${name}`, profile, name) : sessions.named(name, profile);
  }
  if (!connection || connection.session) return connection?.session;
  const own = await sessions.transient("connection", connection.id, profile);
  connection.adopt(own);
  if (connection.closed) await sessions.free(own, true);
  return own;
}

/** The session that all stateless requests for one directory share. `reported` is how the request spelt it. */
export async function statelessSession(
  { sessions, ownership }: Pick<Services, "sessions" | "ownership">,
  { workingDir }: Location,
  reported: unknown,
  profile: string | undefined,
): Promise<Session> {
  if (workingDir !== undefined && reported !== undefined && reported !== workingDir) {
    // A session lives under its real path. If that path now leads elsewhere, its directory was swapped for a link.
    const named = path.resolve(spelledPath(reported));
    if (named !== workingDir && sessions.live.has(statelessAddress(profile, named))) throw swapped(named);
  }
  const address = statelessAddress(profile, workingDir ?? "");
  // A cluster picks the node before the client's roots are known, so such a session stays on this node, apart from the rest.
  const isApart = ownership && (reported === undefined || workingDir === undefined);
  const session = await sessions.transient("stateless", isApart ? UNREPORTED + address : address, profile);
  if (ownership) await ownership.hold(session);
  return session;
}

function isCurrent({ session, checkedAt }: Credential): boolean {
  return !session.freed && Date.now() - checkedAt < CREDENTIAL_VALID_MS;
}

function revoked(): never {
  throw new StatusFailure(
    401,
    "session_required",
    "This session has been deleted or has expired, or its token has been replaced.",
  );
}
