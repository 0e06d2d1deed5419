// The edge for MCP 2026-07-28, where each request says all there is to know about its agent.
import { Call } from "../gateway/call.js";
import type { Gateway } from "../gateway/gateway.js";
import { instructionsFor } from "../gateway/instructions.js";
import { HANDLERS, type Handler, serve } from "../gateway/requests.js";
import { isRecord, memberNamed, rawMember, replacing, stringAt, without } from "../protocol/members.js";
import {
  errorOf,
  INVALID_PARAMS,
  METHOD_NOT_FOUND,
  type Request,
  RpcError,
  responseText,
  resultOf,
  UNSUPPORTED_VERSION,
} from "../protocol/message.js";
import type { Params } from "../protocol/params.js";
import type { Capabilities } from "../protocol/questions.js";
import {
  CAPABILITIES_KEY,
  LOG_LEVEL_KEY,
  LOG_LEVELS,
  MODERN_VERSION,
  SERVER_INFO_KEY,
  SUPPORTED_VERSIONS,
  VERSION_KEY,
} from "../protocol/versions.js";
import { IDENTITY } from "../version.js";
import { capabilitiesOf } from "./greeting.js";
import { listen } from "./listen.js";
import { bindingOf, ModernAgent, type Round } from "./modern-agent.js";
import { unseal } from "./seal.js";

const MODERN_TEXT = JSON.stringify(MODERN_VERSION);
const MOST_REMEMBERED = 64;
const LONGEST_REMEMBERED = 4096;
/** An agent sends the same capabilities with every request. */
const remembered = new Map<string, Capabilities>();

type Arrival = Pick<Round, "origin" | "line" | "reply" | "verify">;

export function isModern({ method }: Request, params: Params): boolean {
  return params.version !== undefined || params.capabilities !== undefined || method === "server/discover";
}

export function serveModern(
  gateway: Gateway,
  { id, method }: Request,
  params: Params,
  { origin, line, reply, verify }: Arrival,
): void {
  let status = 400;
  try {
    const round: Round = {
      id,
      method,
      params,
      capabilities: checkEnvelope(params),
      logLevel: logLevelOf(params),
      origin,
      line,
      reply,
      verify,
    };
    if (method === "subscriptions/listen") return void listen(gateway, round);
    const handler = method === "server/discover" ? discover : HANDLERS.get(method);
    status = handler ? 200 : 404;
    if (!handler)
      throw new RpcError(METHOD_NOT_FOUND, `MCP ${MODERN_VERSION} has no method ${method.slice(0, 100)} here.`);
    begin(gateway, round, handler);
  } catch (error) {
    if (!(error instanceof RpcError)) throw error;
    reply.finish(responseText(id, errorOf(error)), status);
  }
}

function begin(gateway: Gateway, round: Round, handler: Handler): void {
  let { params } = round;
  let continues: Call["continues"];
  if (memberNamed(params.members, "requestState")) {
    const { ticket, state, workingDir } = unseal(
      gateway.sealingKey,
      bindingOf(round),
      stringAt(params.members, "requestState"),
    );
    if (ticket !== undefined) return ModernAgent.resume(gateway, ticket, round);
    const members =
      state === undefined
        ? without(params.members, "requestState")
        : replacing(params.members, rawMember("requestState", state));
    params = { ...params, members };
    continues = { workingDir };
  }
  const agent = new ModernAgent(gateway, round);
  const call = new Call(round.method, params, agent, agent.cancellation, round.id, MODERN_VERSION);
  call.continues = continues;
  void serve(gateway, call, handler).then((outcome) => agent.finish(outcome, call));
}

const discover: Handler = async (gateway, call) =>
  resultOf({
    supportedVersions: SUPPORTED_VERSIONS,
    capabilities: capabilitiesOf(gateway),
    instructions: await instructionsFor(gateway, call),
    _meta: { [SERVER_INFO_KEY]: IDENTITY },
  });

function checkEnvelope({ version, capabilities }: Params): Capabilities {
  if (!version?.startsWith('"') || !capabilities?.startsWith("{")) {
    throw new RpcError(INVALID_PARAMS, `_meta must hold ${VERSION_KEY} and ${CAPABILITIES_KEY}.`);
  }
  if (version !== MODERN_TEXT && JSON.parse(version) !== MODERN_VERSION) {
    throw new RpcError(UNSUPPORTED_VERSION, "Unsupported protocol version", {
      supported: SUPPORTED_VERSIONS,
      requested: JSON.parse(version) as string,
    });
  }
  const known = remembered.get(capabilities);
  if (known) return known;
  const parsed: unknown = JSON.parse(capabilities);
  if (remembered.size >= MOST_REMEMBERED) remembered.clear();
  // The key is copied, since a slice would keep its whole message alive.
  if (isRecord(parsed) && capabilities.length <= LONGEST_REMEMBERED)
    remembered.set(Buffer.from(capabilities).toString(), parsed);
  return parsed as Capabilities;
}

function logLevelOf({ logLevel }: Params): string | undefined {
  const level: unknown = logLevel === undefined ? undefined : JSON.parse(logLevel);
  if (level === undefined || level === null) return undefined;
  if (typeof level === "string" && LOG_LEVELS.includes(level)) return level;
  throw new RpcError(INVALID_PARAMS, `${LOG_LEVEL_KEY} must be one of ${LOG_LEVELS.join(", ")}.`);
}
