// Serves agents of MCP 2026-07-28, where each request says all there is to know about its agent.
import { LruMap } from "toad-cache";
import { greet } from "../pipeline/methods/instructions.js";
import { unknownRequestHandler } from "../pipeline/methods/unknown.js";
import type { AgentRequest } from "../pipeline/request.js";
import { HANDLERS, serve } from "../pipeline/serve.js";
import type { Handler, Services } from "../pipeline/services.js";
import { needsLegacyEra } from "../protocol/agent-habits.js";
import { memberNamed, rawMember, replacing, stringAt, without } from "../protocol/members.js";
import {
  errorOf,
  INVALID_PARAMS,
  METHOD_NOT_FOUND,
  type Request,
  responseText,
  resultOf,
  RpcError,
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
import { capabilitiesOf } from "./capabilities.js";
import { listen } from "./listen.js";
import { bindingOf, ModernAgent, type Round } from "./modern-agent.js";
import { presented } from "./presenting.js";
import { unseal } from "./seal.js";

const MODERN_TEXT = JSON.stringify(MODERN_VERSION);
const MAX_CACHED_LENGTH = 4096;
/** An agent sends the same capabilities with every request, so they are parsed once. */
const capabilitiesByText = new LruMap<Capabilities>(64);

type Arrival = Pick<Round, "origin" | "connection" | "reply" | "verify">;

export function isModern({ method }: Request, params: Params): boolean {
  return params.version !== undefined || params.capabilities !== undefined || method === "server/discover";
}

export function serveModern(services: Services, { id, method }: Request, params: Params, arrival: Arrival): void {
  let status = 400;
  try {
    const { origin, connection, reply, verify } = arrival;
    const [capabilities, logLevel] = [checkEnvelope(params), logLevelOf(params)];
    const round: Round = { id, method, params, capabilities, logLevel, origin, connection, reply, verify };
    if (method === "subscriptions/listen") return void listen(services, round);
    const handler =
      method === "server/discover" ? discover : (HANDLERS.get(method) ?? unknownRequestHandler(services, method));
    status = handler ? 200 : 404;
    if (!handler)
      throw new RpcError(METHOD_NOT_FOUND, `MCP ${MODERN_VERSION} has no method ${method.slice(0, 100)} here.`);
    if (handler === discover && needsLegacyEra(params, (origin.dir ?? origin.pinned) !== undefined))
      throw new RpcError(METHOD_NOT_FOUND, "Send initialize: this agent works fully only in the legacy era.");
    begin(services, round, handler);
  } catch (error) {
    if (!(error instanceof RpcError)) throw error;
    arrival.reply.finish(responseText(id, errorOf(error)), status);
  }
}

function begin(services: Services, round: Round, handler: Handler): void {
  let { params } = round;
  let continues: AgentRequest["continues"];
  if (memberNamed(params.members, "requestState")) {
    const { ticket, state, workingDir } = unseal(
      services.sealingKey,
      bindingOf(round),
      stringAt(params.members, "requestState"),
    );
    if (ticket !== undefined) return ModernAgent.resume(services, ticket, round);
    const members =
      state === undefined
        ? without(params.members, "requestState")
        : replacing(params.members, rawMember("requestState", state));
    params = { ...params, members };
    continues = { workingDir };
  }
  const agent = new ModernAgent(services, round);
  const { method, id } = round;
  const request = { method, params, agent, cancellation: agent.cancellation, id, version: MODERN_VERSION, continues };
  void serve(services, request, handler).then((response) =>
    agent.finish({ ...response, outcome: presented(request, response) }),
  );
}

const discover: Handler = (services, request) =>
  greet(services, request, (instructions, servers) =>
    resultOf({
      supportedVersions: SUPPORTED_VERSIONS,
      capabilities: capabilitiesOf(services, request.agent.capabilities, servers),
      instructions,
      _meta: { [SERVER_INFO_KEY]: IDENTITY },
    }),
  );

export function unsupportedVersion(requested: string): RpcError {
  return new RpcError(UNSUPPORTED_VERSION, "Unsupported protocol version", {
    supported: SUPPORTED_VERSIONS,
    requested,
  });
}

function checkEnvelope({ version, capabilities }: Params): Capabilities {
  if (!version?.startsWith('"') || !capabilities?.startsWith("{")) {
    throw new RpcError(INVALID_PARAMS, `_meta must hold ${VERSION_KEY} and ${CAPABILITIES_KEY}.`);
  }
  if (version !== MODERN_TEXT && JSON.parse(version) !== MODERN_VERSION)
    throw unsupportedVersion(JSON.parse(version) as string);
  const known = capabilitiesByText.get(capabilities);
  if (known) return known;
  const parsed = JSON.parse(capabilities) as Capabilities;
  // The key is copied, since a slice would keep its whole message alive.
  if (capabilities.length <= MAX_CACHED_LENGTH) capabilitiesByText.set(Buffer.from(capabilities).toString(), parsed);
  return parsed;
}

function logLevelOf({ logLevel }: Params): string | undefined {
  const level: unknown = logLevel === undefined ? undefined : JSON.parse(logLevel);
  if (level === undefined || level === null) return undefined;
  if (typeof level === "string" && LOG_LEVELS.includes(level)) return level;
  throw new RpcError(INVALID_PARAMS, `${LOG_LEVEL_KEY} must be one of ${LOG_LEVELS.join(", ")}.`);
}
