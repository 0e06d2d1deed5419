import { isDeepStrictEqual } from "node:util";
import { Cancellation, Withdrawn } from "../../async/cancellation.js";
import { habitsOf } from "../../protocol/agent-habits.js";
import { NAMED_BY } from "../../protocol/headers.js";
import { isRecord, NO_MEMBERS, valueAt } from "../../protocol/members.js";
import type { Outcome } from "../../protocol/message.js";
import { LIST_ROOTS } from "../../protocol/questions.js";
import { type ConnectionState, NO_ROOTS } from "../../session/origin.js";
import type { Agent, AgentRequest } from "../request.js";

/** How long a call waits for a legacy client's roots, and how long a late answer is still taken for later calls. */
const ROOTS_TIMEOUT_MS = 2000;
const LATE_ROOTS_TIMEOUT_MS = 300_000;
const MAX_ROOTS = 16;
const QUESTION = [{ key: "roots", method: LIST_ROOTS, params: NO_MEMBERS }];
/**
 * A modern client cannot be asked during a list, a completion or a subscription. While every answer on its connection
 * has been the same, those go by that answer. `null` marks a connection whose answers have differed.
 */
const habitualRoots = new WeakMap<ConnectionState, { caller: string; roots: readonly string[] } | null>();

/** A legacy client is believed until it announces a change, unless it is known not to announce them. */
function isAskedEachTime({ modern, clientInfo }: Agent): boolean {
  return modern || habitsOf(clientInfo, NO_MEMBERS).changesRootsSilently === true;
}

export function knownRoots(request: AgentRequest): readonly string[] | undefined {
  const { capabilities, origin, connection } = request.agent;
  if (!isRecord(capabilities.roots) || origin.ephemeral) return NO_ROOTS;
  if (!isAskedEachTime(request.agent)) return connection?.roots;
  const habit = connection && !canBeAskedForRoots(request) ? habitualRoots.get(connection) : undefined;
  return habit?.caller === callerOf(request) ? habit.roots : undefined;
}

/** Notes a modern client's answer, and says whether that changes what its lists go by. */
export function rememberRoots(request: AgentRequest, roots: readonly string[]): boolean {
  const { modern, connection } = request.agent;
  if (!modern || !connection) return false;
  const [before, now] = [habitualRoots.get(connection), { caller: callerOf(request), roots }];
  if (before === null || isDeepStrictEqual(before, now)) return false;
  habitualRoots.set(connection, before ? null : now);
  return true;
}

function callerOf({ params }: AgentRequest): string {
  return params.sessionId ?? params.threadId ?? "";
}

/**
 * A modern client can be asked only in the course of a request that names a tool, prompt or resource, and a legacy one only
 * after `initialize`.
 */
export function canBeAskedForRoots({ agent, method }: AgentRequest): boolean {
  return agent.modern ? NAMED_BY.has(method) : method !== "initialize";
}

/** The client's roots as it spells them, not yet checked in any way. */
export async function askForRoots({ agent, cancellation }: AgentRequest): Promise<readonly string[]> {
  const { connection } = agent;
  if (!connection || isAskedEachTime(agent)) return rootsIn(await agent.ask(QUESTION, cancellation));
  // If the roots change while the answer is on its way, it is already stale, and the client is asked again.
  while (!connection.roots) await cancellation.race(connection.loadRoots(() => askPatiently(agent), ROOTS_TIMEOUT_MS));
  return connection.roots;
}

function askPatiently(agent: Agent): Promise<readonly string[]> {
  const waiting = new Cancellation();
  const timer = setTimeout(() => waiting.cancel(new Withdrawn("No answer came in time.")), LATE_ROOTS_TIMEOUT_MS);
  timer.unref();
  return agent
    .ask(QUESTION, waiting)
    .then(rootsIn, () => NO_ROOTS)
    .finally(() => clearTimeout(timer));
}

/** A root without a URI still takes its place in the list, so that it is refused and not skipped. */
function rootsIn([answer]: Outcome[]): readonly string[] {
  const roots = answer?.kind === "result" ? valueAt(answer.members, "roots") : undefined;
  if (!Array.isArray(roots)) return NO_ROOTS;
  return roots.slice(0, MAX_ROOTS).map((root) => (isRecord(root) && typeof root.uri === "string" ? root.uri : ""));
}
