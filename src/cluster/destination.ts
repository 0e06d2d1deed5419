// What a request needs, told from the request alone, so that any node can send it straight to the right one.
import { randomUUID } from "node:crypto";
import path from "node:path";
import { Failure } from "../errors.js";
import type { Exchange } from "../frontend/http/exchange.js";
import { isModern } from "../frontend/modern.js";
import { UNREPORTED } from "../gateway/leases.js";
import type { Batch, Message, Request } from "../protocol/message.js";
import { type Params, readParams } from "../protocol/params.js";
import { realDirectory, spelledPath } from "../session/directory.js";
import type { Origin } from "../session/origin.js";
import { addressOf, statelessAddress } from "../session/record.js";

const CONNECTION_ID = /^([\da-f]{16})\.[\da-f-]{36}(?:\.([\w-]*)\.([\da-f]{32})?)?$/;
/** These concern the connection, and no session. */
const OF_THE_CONNECTION = new Set(["ping", "logging/setLevel"]);

/** A legacy connection, as its `Mcp-Session-Id` describes it. */
export interface Home {
  readonly id: string;
  /** Of the node that has it. */
  readonly term: string;
  readonly profile: string | undefined;
  /** Of the session that its first URL named. */
  readonly address: string | undefined;
}

export interface Destination {
  readonly home?: Home | undefined;
  /** The session whose owner must serve the request. Without one it goes home, or is served anywhere. */
  readonly address?: string | undefined;
  /** For a directory named through a link: the session that it would have if it were no link. */
  readonly unresolved?: string | undefined;
}

export function connectionIdOf(term: string, { profile, session }: Origin): string {
  const id = `${term}.${randomUUID()}`;
  if (profile === undefined && session === undefined) return id;
  const address = session === undefined ? "" : addressOf(session, profile);
  return `${id}.${Buffer.from(profile ?? "").toString("base64url")}.${address}`;
}

function homeOf(id: string | undefined): Home | undefined {
  const [whole, term, profile, address] = (id === undefined ? null : CONNECTION_ID.exec(id)) ?? [];
  if (whole === undefined || term === undefined) return undefined;
  return { id: whole, term, profile: profile ? Buffer.from(profile, "base64url").toString() : undefined, address };
}

/** It follows the rules by which a call is seated. If the two ever disagreed, the call would fail for want of a lease. */
export function destinationOf(exchange: Exchange, origin: Origin, message: Message | Batch | undefined): Destination {
  const home = homeOf(exchange.header("mcp-session-id"));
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
  return { home, address: home && !OF_THE_CONNECTION.has(message.method) ? namedBy(params, origin, home) : undefined };
}

/** A request that cannot be read is refused by whichever node gets it. */
function addressIn({ method, params }: Request, origin: Origin, home: Home | undefined): string | undefined {
  try {
    return OF_THE_CONNECTION.has(method) ? undefined : namedBy(readParams(params), origin, home);
  } catch {
    return undefined;
  }
}

function namedBy({ sessionId, threadId }: Params, origin: Origin, home: Home | undefined): string | undefined {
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
        unresolved: named === real ? undefined : statelessAddress(profile, named),
      };
    }
  } catch (error) {
    if (!(error instanceof Failure)) throw error;
  }
  // Every round of a call that asks for roots must reach the same node.
  return { address: UNREPORTED + statelessAddress(profile, "") };
}
