// Works out from a request alone which connection and session it needs, so that any node can send it straight to the right one.
import { randomUUID } from "node:crypto";
import path from "node:path";
import { Failure } from "../errors.js";
import type { Exchange } from "../inbound/http/exchange.js";
import { isModern } from "../inbound/modern.js";
import { UNREPORTED } from "../session/cluster-ownership.js";
import type { Batch, Message, Request } from "../protocol/message.js";
import { type Params, readParams } from "../protocol/params.js";
import { realDirectory, spelledPath } from "../session/directory.js";
import type { Origin } from "../session/origin.js";
import { addressOf, statelessAddress } from "../session/record.js";

const CONNECTION_ID = /^([\da-f]{16})\.[\da-f-]{36}(?:\.([\w-]*)\.([\da-f]{32})?)?$/;
/** These methods concern only the connection, and no session. */
const CONNECTION_METHODS = new Set(["ping", "logging/setLevel"]);

/** A legacy connection lives on the node that opened it, its *home*. Its `Mcp-Session-Id` holds these facts. */
export interface ConnectionHome {
  readonly id: string;
  /** The home node's epoch. */
  readonly epoch: string;
  readonly profile: string | undefined;
  /** The address of the session that the connection's first URL named. */
  readonly address: string | undefined;
}

export interface Destination {
  readonly home?: ConnectionHome | undefined;
  /** The session whose node must serve the request. Without one, the home serves it, or else any node. */
  readonly address?: string | undefined;
  /** For a directory named through a link: the address that its session would have if the link were a directory. */
  readonly addressOfLink?: string | undefined;
}

export function connectionIdOf(epoch: string, { profile, session }: Origin): string {
  const id = `${epoch}.${randomUUID()}`;
  if (profile === undefined && session === undefined) return id;
  const address = session === undefined ? "" : addressOf(session, profile);
  return `${id}.${Buffer.from(profile ?? "").toString("base64url")}.${address}`;
}

function homeOf(id: string | undefined): ConnectionHome | undefined {
  const [whole, epoch, profile, address] = (id === undefined ? null : CONNECTION_ID.exec(id)) ?? [];
  if (whole === undefined || epoch === undefined) return undefined;
  return { id: whole, epoch, profile: profile ? Buffer.from(profile, "base64url").toString() : undefined, address };
}

/** This mirrors pipeline/resolve/identify.ts. If the two disagreed, the call would be refused by a node that lacks the claim. */
export function destinationOf(exchange: Exchange, origin: Origin, message: Message | Batch | undefined): Destination {
  const home = homeOf(exchange.header("mcp-session-id"));
  // A pinned session's connection has no home. Whichever node has the session opens it from its id.
  if (origin.pinned && !home) return { address: origin.pinned.session.address };
  if (message?.kind === "batch") {
    const each = message.messages.map((one) => (one.kind === "request" ? addressIn(one, origin, home) : undefined));
    return { home, address: home && each.every((address) => address === each[0]) ? each[0] : undefined };
  }
  if (message?.kind !== "request") return { home };
  const params = readParams(message.params);
  if (isModern(message, params)) {
    const address = namedBy(params, origin, undefined);
    return address === undefined ? stateless(params.directory ?? origin.dir, origin.profile) : { address };
  }
  if (message.method === "initialize") return { address: namedBy(params, origin, undefined) };
  return { home, address: home && !CONNECTION_METHODS.has(message.method) ? namedBy(params, origin, home) : undefined };
}

/** A request that cannot be read is refused by whichever node gets it. */
function addressIn({ method, params }: Request, origin: Origin, home: ConnectionHome | undefined): string | undefined {
  try {
    return CONNECTION_METHODS.has(method) ? undefined : namedBy(readParams(params), origin, home);
  } catch {
    return undefined;
  }
}

function namedBy(
  { sessionId, threadId }: Params,
  origin: Origin,
  home: ConnectionHome | undefined,
): string | undefined {
  if (origin.pinned) return origin.pinned.session.address;
  const name = sessionId ?? origin.session;
  if (name === undefined && home?.address !== undefined) return home.address;
  const given = name ?? threadId;
  return given === undefined ? undefined : addressOf(given, home ? home.profile : origin.profile);
}

function stateless(reported: unknown, profile: string | undefined): Destination {
  try {
    if (reported !== undefined) {
      const spelled = spelledPath(reported);
      const [real, named] = [realDirectory(spelled), path.resolve(spelled)];
      return {
        address: statelessAddress(profile, real),
        addressOfLink: named === real ? undefined : statelessAddress(profile, named),
      };
    }
  } catch (error) {
    if (!(error instanceof Failure)) throw error;
  }
  // Every round of a call that asks for roots must reach the same node.
  return { address: UNREPORTED + statelessAddress(profile, "") };
}
