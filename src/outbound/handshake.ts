import { scan } from "../protocol/json.js";
import { isRecord, membersAt, stringAt, valueAt } from "../protocol/members.js";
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
import { within } from "../async/time.js";
import type { Capabilities } from "../protocol/questions.js";
import { IDENTITY } from "../version.js";
import { AuthRequired, Rejected, Unreached } from "./channel.js";
import type { Hello } from "./link.js";
import { MAX_DEPTH } from "./listing.js";
import type { Peer } from "./peer.js";
import { offersRoots } from "./roots.js";
import { isRemote } from "./scope.js";
import type { InstanceSpec } from "./server-deps.js";

/** How long a server may ignore `server/discover` before it is sent `initialize` too. */
const PROBE_MS = 1000;
const REMOTE_PROBE_MS = 5000;

export function discovery(capabilities: Capabilities): object {
  return { _meta: { [VERSION_KEY]: MODERN_VERSION, [CAPABILITIES_KEY]: capabilities, [CLIENT_INFO_KEY]: IDENTITY } };
}

/** Tries the era `first`, and then the other unless `isFixed`. It rejects with `Rejected` if the server refuses them. */
export async function greet(
  peer: Peer,
  { server, context, offer }: InstanceSpec,
  first: Era,
  isFixed: boolean,
): Promise<Hello> {
  const capabilities = { ...offer.capabilities, ...(offersRoots(server, context) && { roots: {} }) };
  const legacy = (): Promise<Hello | Rejected> => initialize(peer, capabilities);
  if (isFixed) return chosen(await (first === "legacy" ? legacy() : discover(peer, capabilities)));
  const probe = first === "modern" ? discover(peer, capabilities).catch(asRejection) : undefined;
  const modern = probe && (await within(isRemote(server.launch) ? REMOTE_PROBE_MS : PROBE_MS, probe));
  if (modern && !(modern instanceof Rejected)) return modern;
  const answer = await legacy().catch((error: unknown) => {
    // The first refusal knows more, since a login that no longer works is dropped with it.
    throw error instanceof AuthRequired && modern?.cause instanceof AuthRequired ? modern.cause : error;
  });
  if (!(answer instanceof Rejected)) return answer;
  // A modern server that was only slow to start answers the probe after all.
  return chosen(answer, await (probe ? within(PROBE_MS, probe) : discover(peer, capabilities)));
}

/** Proxies and middleware turn a method that they do not know away with any status, even 401 or a redirect. */
function asRejection(error: unknown): Rejected {
  if (!(error instanceof Unreached)) throw error;
  return new Rejected(`refused server/discover (${error.message})`, { cause: error });
}

function chosen(first: Hello | Rejected, second?: Hello | Rejected): Hello {
  if (!(first instanceof Rejected)) return first;
  if (second && !(second instanceof Rejected)) return second;
  throw new Rejected(second ? `${first.message}, and ${second.message}` : first.message);
}

async function discover(peer: Peer, capabilities: Capabilities): Promise<Hello | Rejected> {
  let answer = await open(peer, "server/discover", discovery(capabilities));
  // Behind a load balancer, one node may refuse a version that the server as a whole says it supports.
  if (answer instanceof Rejected && invitesOurVersion(answer.cause))
    answer = await open(peer, "server/discover", discovery(capabilities));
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

async function initialize(peer: Peer, capabilities: Capabilities): Promise<Hello | Rejected> {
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
    const answer = await peer.request({ method, params: [] }, method !== "initialize", () => JSON.stringify(params));
    if (answer.kind === "error") return refused(rpcErrorOf(answer));
    return scan(answer.text).depth > MAX_DEPTH ? new Rejected(`answered ${method} with too deep a nesting`) : answer;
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
