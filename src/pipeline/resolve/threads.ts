// Codex names its thread on tool calls only. Its requests for resources must still reach that thread's servers.
import type { Downstream } from "../../outbound/downstream.js";
import type { Params } from "../../protocol/params.js";
import type { ConnectionState } from "../../session/origin.js";
import type { AgentRequest } from "../request.js";
import type { Services } from "../services.js";

const MAX_THREADS = 64;
/** The threads that have called on a connection, the latest last. */
const threadsByConnection = new WeakMap<ConnectionState, readonly string[]>();

export function noteThread(connection: ConnectionState, { threadId, sessionId }: Params): void {
  if (threadId === undefined || sessionId !== undefined) return;
  const known = threadsByConnection.get(connection) ?? [];
  if (known.at(-1) === threadId) return;
  threadsByConnection.set(connection, [...known.filter((each) => each !== threadId), threadId].slice(-MAX_THREADS));
}

/**
 * Gives a request that names no session to its connection's latest thread. Another thread may have sent it, so
 * `isCertain` says whether a server would answer them all from the same instance.
 */
export async function assumeThread(
  { sessions }: Pick<Services, "sessions">,
  given: AgentRequest,
): Promise<{ request: AgentRequest; isCertain: (server: Downstream) => boolean }> {
  const { connection, origin } = given.agent;
  const isNamed = origin.pinned ?? origin.session ?? given.params.sessionId ?? given.params.threadId;
  const threads = connection && isNamed === undefined ? (threadsByConnection.get(connection) ?? []) : [];
  const request = threads.length > 0 ? { ...given, params: { ...given.params, threadId: threads.at(-1) } } : given;
  if (threads.length <= 1) return { request, isCertain: () => true };
  const states = await Promise.all(threads.map(async (name) => (await sessions.named(name, origin.profile)).state));
  const directories = new Set(states.map(({ move, reported }) => move?.workingDir ?? reported));
  return {
    request,
    isCertain: ({ config: { scope } }) => scope === "shared" || (scope === "directory" && directories.size === 1),
  };
}
