// The last phase: writes the session into the request, sends it, and sees the server's questions answered.
import { setTimeout as sleep } from "node:timers/promises";
import type { Downstream } from "../downstream/downstream.js";
import { mappedPath, needsDirectory, rootsOf } from "../downstream/placement.js";
import { Failure } from "../errors.js";
import type { Member } from "../protocol/json.js";
import { member, memberNamed, objectText, rawMember, replacing, without } from "../protocol/members.js";
import {
  INVALID_PARAMS,
  MISSING_CAPABILITY,
  type Outcome,
  RpcError,
  resultOf,
  rpcErrorOf,
} from "../protocol/message.js";
import { SESSION_ID_KEY, WORKING_DIR_KEY } from "../protocol/params.js";
import {
  LIST_ROOTS,
  MOST_QUESTIONS,
  missingCapability,
  needsInput,
  type Question,
  questionsOf,
} from "../protocol/questions.js";
import type { Grant } from "../servers/grant.js";
import { destinationOf } from "../session/move.js";
import { addProject, projectsOf } from "../session/notes.js";
import { approve } from "./approval.js";
import type { Call } from "./call.js";
import type { Gateway } from "./gateway.js";
import type { Seat } from "./seat.js";
import { traceSending } from "./spans.js";

const MOST_ROUNDS = 100;
const EMPTY_ROUND_MS = 100;

/** Throws unless the server can take a call from this seat. */
export function checkSeat(seat: Seat, { config }: Downstream): void {
  if (seat.place.broken) throw seat.place.broken;
  if (seat.workingDir === undefined && needsDirectory(config)) throw seat.notSet();
}

/** The one way to a server. `params` are the request's own, less `_meta`, in the server's spelling. */
export async function deliver(
  gateway: Gateway,
  call: Call,
  server: Downstream,
  given: readonly Member[],
): Promise<Outcome> {
  const { method, agent, cancellation } = call;
  const seat = call.seat as Seat;
  checkSeat(seat, server);
  if (call.continues && call.continues.workingDir !== seat.workingDir)
    throw new RpcError(
      INVALID_PARAMS,
      "The session has moved since this requestState was given. Send the call afresh, without it.",
    );
  if (call.span) traceSending(call, call.span, server, given);
  const meta = metaOf(call, seat, server);
  const caller = { session: seat.sessionKey, agent };
  const grant = server.config.launch.kind === "builtin" ? grantOf(gateway, call, seat) : undefined;
  // Tasks are not relayed, so no server is asked for one.
  let params = memberNamed(given, "task") ? without(given, "task") : given;
  for (let round = 0; round < MOST_ROUNDS; round++) {
    const outcome = await server.pool
      .instanceFor(seat)
      .call({ method, params, meta, caller, cancellation, grant, definition: call.route?.entry?.text }, seat);
    if (!needsInput(outcome)) return outcome;
    const questions = questionsOf(outcome);
    if (questions.length > MOST_QUESTIONS)
      throw new Failure(
        "too_large",
        `Server '${server.config.name}' asked more than ${MOST_QUESTIONS} questions at once.`,
      );
    const roots = ownRoots(seat, server);
    const forAgent = questions.filter((question) => !(roots && question.method === LIST_ROOTS));
    checkCapabilities(call, server, forAgent);
    // An approval is for one sending, so an approved call is carried through here.
    if (agent.retries && !call.approved && forAgent.length === questions.length) return outcome;
    if (questions.length === 0) await sleep(EMPTY_ROUND_MS);
    const answers = await answersTo(call, forAgent);
    seat.checkAfterWait();
    const responses = questions.map((question) =>
      rawMember(question.key, (answers[forAgent.indexOf(question)] ?? (roots as Outcome)).text),
    );
    const state = memberNamed(outcome.members, "requestState");
    params = [
      ...without(params, "inputResponses", "requestState"),
      ...(responses.length > 0 ? [rawMember("inputResponses", objectText(responses))] : []),
      ...(state ? [state] : []),
    ];
  }
  throw new Failure(
    "server_unavailable",
    `Server '${server.config.name}' asked for input ${MOST_ROUNDS} times without finishing.`,
  );
}

function metaOf({ params, extraMeta }: Call, seat: Seat, { config }: Downstream): Member[] {
  const meta = [...(extraMeta?.reduce(replacing, params.meta) ?? params.meta), member(SESSION_ID_KEY, seat.sessionId)];
  if (seat.workingDir !== undefined) meta.push(member(WORKING_DIR_KEY, mappedPath(config, seat.workingDir)));
  return meta;
}

/** The gateway answers for roots, unless a server of one session's own has no directory to be told. */
function ownRoots(seat: Seat, { config }: Downstream): Outcome | undefined {
  if (config.scope === "shared") return resultOf({ roots: [] });
  return seat.workingDir === undefined ? undefined : resultOf(rootsOf(config, seat.workingDir));
}

function checkCapabilities({ agent }: Call, { config }: Downstream, questions: readonly Question[]): void {
  for (const question of questions) {
    const requiredCapabilities = missingCapability(agent.capabilities, question);
    if (!requiredCapabilities) continue;
    const text = `Server '${config.name}' needs ${question.method} for this call, and this agent does not offer it.`;
    throw agent.modern
      ? new RpcError(MISSING_CAPABILITY, text, { requiredCapabilities })
      : new Failure("server_unavailable", text);
  }
}

async function answersTo({ agent, cancellation }: Call, questions: readonly Question[]): Promise<Outcome[]> {
  const answers = questions.length === 0 ? [] : await agent.ask(questions, cancellation);
  const refusal = answers.find(({ kind }) => kind === "error");
  if (refusal)
    throw new Failure(
      "server_unavailable",
      `The server needs input, which the agent did not give: ${rpcErrorOf(refusal).message}`,
    );
  return answers;
}

function grantOf(gateway: Gateway, call: Call, seat: Seat): Grant {
  const { config, store } = gateway;
  const { confinement } = seat;
  return {
    owner: seat.owner,
    confinement,
    environment: seat.environment ?? process.env,
    commandBytes: config.limits.commandBytes,
    projects: {
      commands: config.workspace.projectCommands,
      list: (root) => projectsOf(store, root),
      add: (root, project) => addProject(store, root, project),
    },
    visit: (directory) => ({ ...confinement, ...destinationOf(confinement, config.workspace, directory) }),
    approve: (rule) => approve(gateway, call, rule),
  };
}
