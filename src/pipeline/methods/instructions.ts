import type { ToolTable } from "../../catalogue/tool-table.js";
import { Failure, StatusFailure } from "../../errors.js";
import { type CallContext, usableDirectory } from "../../policy/context.js";
import { clientNameOf, habitsOf } from "../../protocol/agent-habits.js";
import type { Outcome } from "../../protocol/message.js";
import type { Capabilities } from "../../protocol/questions.js";
import { earlierMove, earlierMoveNote, projectsOf } from "../../session/notes.js";
import type { Session } from "../../session/session.js";
import { IDENTITY } from "../../version.js";
import type { AgentRequest, Ending } from "../request.js";
import { inSession } from "../resolve.js";
import { offersDirectoryTool } from "../resolve/make-context.js";
import type { Services } from "../services.js";

/** An agent may give up on a server that is not up in a second, so one that has never been listed is not waited for long. */
const GREETING_TIMEOUT_MS = 500;
const MAX_PROJECTS_SHOWN = 20;
/** Memories get what the agent leaves of its limit, within these bounds. */
const MEMORY_CHARS = { min: 1000, max: 32_000 };
const MEMORIES_NOTICE = "The user has saved memories: read this server's tool descriptions before you start.";

/**
 * Answers an agent's opening with `greeting`, given the instructions for it: where it works, the user's memories, and
 * then what each server that it may use has to say. `greeting` also gets the servers' capabilities, as far as they are known.
 */
export async function greet(
  services: Services,
  request: AgentRequest,
  greeting: (instructions: string | undefined, said: readonly Capabilities[]) => Outcome,
): Promise<Ending> {
  const work = async (context: CallContext, session: Session): Promise<Outcome> => {
    const instructions = await instructionsFor(services, request, context, session);
    const { listings } = services.catalogue.tableFor(context);
    return greeting(
      instructions,
      listings.map((listing) => listing?.hello.capabilities ?? {}),
    );
  };
  // Some clients hang if they are asked for roots before their opening has been answered.
  const ending = await inSession(services, request, () => false, work).catch((fault: unknown): Ending => ({ fault }));
  const { fault } = ending;
  if (!(fault instanceof Failure) || fault instanceof StatusFailure) return ending;
  // The agent can still connect, and its calls say what is wrong.
  return { outcome: greeting(services.passthrough ? undefined : fault.message, []) };
}

async function instructionsFor(
  services: Services,
  request: AgentRequest,
  context: CallContext,
  session: Session,
): Promise<string | undefined> {
  // A wrapped server's instructions have no later chance, so it is waited for, and started wherever it can be.
  const options = services.passthrough ? { evenIfTentative: true } : { timeoutMs: GREETING_TIMEOUT_MS };
  const table = await services.catalogue.fullTableFor(context, options);
  const said = table.servers.flatMap((server, index) => {
    const text = table.listings[index]?.hello.instructions;
    return text && table.allowsServer(context.policy, server)
      ? [{ heading: server.config.prefix || server.config.name, text }]
      : [];
  });
  const [first, ...rest] = services.passthrough
    ? [said[0]?.text]
    : [await whereabouts(services, context, session), ...said.map(({ heading, text }) => `## ${heading}\n\n${text}`)];
  if (first === undefined) return undefined;

  const { maxInstructionChars, defersInstructions } = habitsOf(request.agent.clientInfo, request.params.meta);
  const limit = maxInstructionChars?.(request.agent.origin.launch?.env ?? {}) ?? Infinity;
  const room = limit - [first, "", ...rest].join("\n\n").length;
  const memories = await sessionInstructions(
    request,
    context,
    table,
    Math.min(Math.max(room, MEMORY_CHARS.min), MEMORY_CHARS.max),
  );
  if (memories === undefined) return [first, ...rest].join("\n\n");
  return [defersInstructions ? `${MEMORIES_NOTICE} ${first}` : first, memories, ...rest].join("\n\n");
}

/** What a server tells this session alone, such as the user's memories. */
async function sessionInstructions(
  { agent, cancellation }: AgentRequest,
  context: CallContext,
  { servers }: ToolTable,
  maxChars: number,
): Promise<string | undefined> {
  // Another workgate would keep these instructions, and show them to all of its sessions.
  if (clientNameOf(agent.clientInfo) === IDENTITY.name) return undefined;
  for (const { driver } of servers) {
    // The agent can connect without them, and the server's tools say what is wrong.
    const text = await driver.sessionInstructions?.(context, maxChars, cancellation.signal).catch(() => undefined);
    if (text !== undefined) return text;
  }
  return undefined;
}

async function whereabouts(
  { config, sessions: { store } }: Services,
  context: CallContext,
  session: Session,
): Promise<string> {
  const { root, tentative, policy } = context;
  const workingDir = usableDirectory(context);
  const movedTo = tentative ? undefined : await earlierMove(store, session, context);
  const moved = movedTo === undefined ? "" : ` ${earlierMoveNote(movedTo)}`;
  if (workingDir === undefined || root === undefined || tentative) {
    const how = offersDirectoryTool(config, policy, "get_current_directory")
      ? " Call get_current_directory to learn it."
      : "";
    return `Tools run in this session's working directory.${how}${moved}`;
  }
  const projects = (await projectsOf(store, root).catch(() => [])).slice(-MAX_PROJECTS_SHOWN);
  const list = projects.map(({ name, path }) => `${name} (${path})`).join(", ");
  return `Tools run in this session's working directory, ${workingDir}.${list && ` Projects already made here: ${list}.`}${moved}`;
}
