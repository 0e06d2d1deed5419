// The fourth phase: writes the session into the request, sends it, and sees the server's questions answered.
import { setTimeout as sleep } from "node:timers/promises";
import { Failure } from "../errors.js";
import type { Downstream } from "../outbound/downstream.js";
import type { Permit } from "../outbound/link.js";
import { mappedPath, paramsForServer } from "../outbound/path-map.js";
import { type CallContext, usableDirectory } from "../policy/context.js";
import type { Member } from "../protocol/json.js";
import { foldKey, member, memberNamed, objectText, rawMember, replacing, without } from "../protocol/members.js";
import { INVALID_PARAMS, MISSING_CAPABILITY, type Outcome, RpcError, rpcErrorOf } from "../protocol/message.js";
import { SESSION_ID_KEY, WORKING_DIR_KEY } from "../protocol/params.js";
import {
  LIST_ROOTS,
  MAX_QUESTIONS,
  missingCapability,
  needsInput,
  type Question,
  questionsOf,
} from "../protocol/questions.js";
import { checkStillThere } from "../session/directory.js";
import type { AuditFacts } from "../telemetry/audit-entry.js";
import type { Agent, AgentRequest } from "./request.js";
import type { Services } from "./services.js";
import { inClientSpan } from "./spans.js";

const MAX_ROUNDS = 100;
const EMPTY_ROUND_PAUSE_MS = 100;

/** What goes to a server. Only a tool call has the optional fields. */
export interface Parcel {
  readonly server: Downstream;
  /** The request's own parameters, less `_meta`, in the server's spelling. */
  readonly params: readonly Member[];
  readonly definition?: string | undefined;
  readonly permit?: Permit | undefined;
  readonly report?: ((facts: AuditFacts) => void) | undefined;
  /** A middleware waits for the result, so the server's questions are answered here and not by the agent's retry. */
  readonly isAwaited?: boolean | undefined;
}

/** The one way to a server. */
export function deliver(
  services: Pick<Services, "redactor">,
  request: AgentRequest,
  context: CallContext,
  parcel: Parcel,
): Promise<Outcome> {
  const { span, params, continues } = request;
  const fault = parcel.server.faultOfDirectory(context);
  if (fault) throw fault;
  if (continues && continues.workingDir !== usableDirectory(context)) {
    const text = "The session has moved since this requestState was given. Send the call afresh, without it.";
    throw new RpcError(INVALID_PARAMS, text);
  }
  if (!span || parcel.server.config.internal) return send(request, context, parcel, params.meta);
  const traced = (traceContext: readonly Member[]): Promise<Outcome> =>
    send(request, context, parcel, traceContext.reduce(replacing, params.meta));
  return inClientSpan(services, request.method, span, parcel, traced);
}

/** The `_meta` that a server gets: the agent's, with the session and its directory written in. */
export function metaFor(server: Downstream, context: CallContext, agentsMeta: readonly Member[]): Member[] {
  const meta = [
    ...(context.meta ? withHostKeys(agentsMeta, context.meta) : agentsMeta),
    member(SESSION_ID_KEY, context.sessionId),
  ];
  const directory = usableDirectory(context);
  // The client's roots may name another directory than a lower source does, so none is better than that one.
  if (directory !== undefined && !context.tentative)
    meta.push(member(WORKING_DIR_KEY, mappedPath(server.config, context, directory)));
  return meta;
}

async function send(
  request: AgentRequest,
  context: CallContext,
  { server, params: given, definition, permit, report, isAwaited }: Parcel,
  agentsMeta: readonly Member[],
): Promise<Outcome> {
  const { method, agent, cancellation } = request;
  const { name } = server.config;
  const meta = metaFor(server, context, agentsMeta);
  const caller = { session: context.sessionKey, agent, context, permit, report };
  // The agent is offered no tasks. The link makes one where a tool needs it.
  let params = memberNamed(given, "task") ? without(given, "task") : given;
  if (permit && server.config.pathMap.length > 0) params = paramsForServer(server.config, context, params);
  for (let round = 0; round < MAX_ROUNDS; round++) {
    const outgoing = { method, params, meta, caller, cancellation, definition };
    const outcome = await server.pool.instanceFor(context).call(outgoing);
    if (!needsInput(outcome)) return outcome;
    const questions = questionsOf(outcome);
    if (questions.length > MAX_QUESTIONS)
      throw new Failure("too_large", `Server '${name}' asked more than ${MAX_QUESTIONS} questions at once.`);
    const roots = server.rootsFor(context);
    const forAgent = questions.filter((question) => !(roots && question.method === LIST_ROOTS));
    checkCapabilities(agent, name, forAgent);
    // An approval is for one sending, so an approved call is carried through here.
    if (agent.retries && !isAwaited && !permit?.wasApproved && forAgent.length === questions.length) return outcome;
    if (questions.length === 0) await sleep(EMPTY_ROUND_PAUSE_MS);
    const answers = await answersTo(request, forAgent);
    checkStillThere(context);
    const responses = questions.flatMap((question) => {
      const answer = answers[forAgent.indexOf(question)] ?? roots;
      return answer ? rawMember(question.key, answer.text) : [];
    });
    const state = memberNamed(outcome.members, "requestState");
    params = [
      ...without(params, "inputResponses", "requestState"),
      ...(responses.length > 0 ? [rawMember("inputResponses", objectText(responses))] : []),
      ...(state ? [state] : []),
    ];
  }
  throw new Failure("server_unavailable", `Server '${name}' asked for input ${MAX_ROUNDS} times without finishing.`);
}

/** The agent's copies go in any letter case, since some servers read keys so. */
function withHostKeys(agentsMeta: readonly Member[], hostsMeta: readonly Member[]): Member[] {
  const taken = new Set(hostsMeta.map(({ key }) => foldKey(key)));
  return [...agentsMeta.filter(({ key }) => !taken.has(foldKey(key))), ...hostsMeta];
}

function checkCapabilities(agent: Agent, server: string, questions: readonly Question[]): void {
  for (const question of questions) {
    const requiredCapabilities = missingCapability(agent.capabilities, question);
    if (!requiredCapabilities) continue;
    const text = `Server '${server}' needs ${question.method} for this call, and this agent does not offer it.`;
    throw agent.modern
      ? new RpcError(MISSING_CAPABILITY, text, { requiredCapabilities })
      : new Failure("server_unavailable", text);
  }
}

async function answersTo({ agent, cancellation }: AgentRequest, questions: readonly Question[]): Promise<Outcome[]> {
  const answers = questions.length === 0 ? [] : await agent.ask(questions, cancellation);
  const refusal = answers.find(({ kind }) => kind === "error");
  if (!refusal) return answers;
  const text = `The server needs input, which the agent did not give: ${rpcErrorOf(refusal).message}`;
  throw new Failure("server_unavailable", text);
}
