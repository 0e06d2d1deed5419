import { scan } from "../protocol/json.js";
import { isRecord, membersAt, NO_MEMBERS, stringAt, valueAt } from "../protocol/members.js";
import { notificationText, type Outcome, RpcError, rpcErrorOf, UNSUPPORTED_VERSION } from "../protocol/message.js";
import {
  CAPABILITIES_KEY,
  CLIENT_INFO_KEY,
  type Era,
  LEGACY_VERSIONS,
  MODERN_VERSION,
  NEWEST_LEGACY_VERSION,
  SERVER_INFO_KEY,
  VERSION_KEY,
} from "../protocol/versions.js";
import { within } from "../time.js";
import { IDENTITY } from "../version.js";
import { Rejected } from "./channel.js";
import type { Hello } from "./link.js";
import { DEEPEST_DEFINITION } from "./listing.js";
import type { Peer } from "./peer.js";

/** How long a server may ignore `server/discover` before it is sent `initialize` too. */
const PROBE_MS = 1000;
const REMOTE_PROBE_MS = 5000;

export const DISCOVERY = {
  _meta: { [VERSION_KEY]: MODERN_VERSION, [CAPABILITIES_KEY]: {}, [CLIENT_INFO_KEY]: IDENTITY },
};

export interface Opening {
  /** The era to try first. */
  readonly first: Era;
  readonly orTheOther: boolean;
  readonly offersRoots: boolean;
  readonly isRemote: boolean;
}

/** Finds an era that the server speaks. Rejects with `Rejected` if it refuses those that were tried. */
export async function greet(peer: Peer, { first, orTheOther, offersRoots, isRemote }: Opening): Promise<Hello> {
  if (first === "legacy") {
    const legacy = await initialize(peer, offersRoots);
    return chosen(legacy, legacy instanceof Rejected && orTheOther ? await discover(peer) : undefined);
  }
  const probe = discover(peer);
  const modern = await (orTheOther ? within(isRemote ? REMOTE_PROBE_MS : PROBE_MS, probe) : probe);
  if (!orTheOther || (modern && !(modern instanceof Rejected))) return chosen(await probe);
  const legacy = await initialize(peer, offersRoots);
  // A modern server that was only slow to start answers the probe after all.
  return chosen(legacy, legacy instanceof Rejected ? await within(PROBE_MS, probe) : undefined);
}

function chosen(first: Hello | Rejected, second?: Hello | Rejected): Hello {
  if (!(first instanceof Rejected)) return first;
  if (second && !(second instanceof Rejected)) return second;
  throw new Rejected(second ? `${first.message}, and ${second.message}` : first.message);
}

async function discover(peer: Peer): Promise<Hello | Rejected> {
  let answer = await open(peer, "server/discover", DISCOVERY);
  // Behind a load balancer, one node may refuse a version that the server as a whole says it supports.
  if (answer instanceof Rejected && invitesOurVersion(answer.cause))
    answer = await open(peer, "server/discover", DISCOVERY);
  if (answer instanceof Rejected) return answer;
  const versions = valueAt(answer.members, "supportedVersions");
  if (!Array.isArray(versions) || !versions.includes(MODERN_VERSION))
    return new Rejected(`does not speak MCP ${MODERN_VERSION}`);
  return helloOf(answer, "modern", MODERN_VERSION, valueAt(membersAt(answer.members, "_meta"), SERVER_INFO_KEY));
}

function invitesOurVersion(error: unknown): boolean {
  if (!(error instanceof RpcError) || error.code !== UNSUPPORTED_VERSION || !isRecord(error.data)) return false;
  return Array.isArray(error.data.supported) && error.data.supported.includes(MODERN_VERSION);
}

async function initialize(peer: Peer, offersRoots: boolean): Promise<Hello | Rejected> {
  const capabilities = { elicitation: { form: {}, url: {} }, sampling: {}, ...(offersRoots && { roots: {} }) };
  const answer = await open(peer, "initialize", {
    protocolVersion: NEWEST_LEGACY_VERSION,
    capabilities,
    clientInfo: IDENTITY,
  });
  if (answer instanceof Rejected) return answer;
  const version = stringAt(answer.members, "protocolVersion") ?? "(none)";
  if (!LEGACY_VERSIONS.includes(version))
    return new Rejected(`answered initialize with the unknown MCP version ${version}`);
  peer.channel?.negotiated?.(version);
  peer.post(notificationText("notifications/initialized"));
  return helloOf(answer, "legacy", version, valueAt(answer.members, "serverInfo"));
}

async function open(peer: Peer, method: string, params: object): Promise<Outcome | Rejected> {
  const refused = (error: Error): Rejected => new Rejected(`refused ${method} (${error.message})`, { cause: error });
  try {
    const paramsText = (): string => JSON.stringify(params);
    const answer = await peer.request({
      method,
      modern: method !== "initialize",
      params: NO_MEMBERS,
      definition: undefined,
      paramsText,
    });
    if (answer.kind === "error") return refused(rpcErrorOf(answer));
    return scan(answer.text).depth > DEEPEST_DEFINITION
      ? new Rejected(`answered ${method} with too deep a nesting`)
      : answer;
  } catch (error) {
    if (error instanceof Rejected) return refused(error);
    throw error;
  }
}

function helloOf({ members }: Outcome, era: Era, version: string, serverInfo: unknown): Hello {
  const capabilities = valueAt(members, "capabilities");
  return {
    era,
    version,
    capabilities: isRecord(capabilities) ? capabilities : {},
    serverInfo,
    instructions: stringAt(members, "instructions"),
  };
}
