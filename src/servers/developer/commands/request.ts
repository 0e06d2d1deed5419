import { workingDirOf } from "../../../context.js";
import { Failure } from "../../../errors.js";
import { checkCommandLength } from "../../../policy/commands/index.js";
import type { Confinement } from "../../../policy/confinement.js";
import type { Decision } from "../../../policy/decision.js";
import { confinesCommands, sandboxStatus } from "../../../sandbox/index.js";
import type { CallContext, ToolsetOptions } from "../../server.js";
import { commandEnvironment } from "./environment.js";
import type { Place } from "./place.js";
import type { Session } from "./session.js";
import type { Terminal } from "./terminal.js";

const warned = new WeakSet<ToolsetOptions>();

/** One call that would run something, with the directory and the confinement that apply to it. */
export interface Request {
  readonly context: CallContext;
  readonly session: Session;
  readonly confinement: Confinement;
  readonly workingDir: string;
  readonly sandboxed: boolean;
  /** Ask for this only once the command has passed, since a person may take minutes and masks fall off meanwhile. */
  place(): Promise<Place>;
}

export async function openRequest(
  context: CallContext,
  session: Session,
  options: ToolsetOptions,
  { workingDir: named, terminal }: { workingDir?: string; terminal: Terminal | undefined },
): Promise<Request> {
  const { grant } = context;
  const isElsewhere = terminal !== undefined && terminal.home.root !== grant.confinement.root;
  const visited = named ?? (isElsewhere ? terminal.home.workingDir : undefined);
  const confinement = visited === undefined ? grant.confinement : grant.visit(visited);
  const workingDir = visited === undefined ? workingDirOf(context) : confinement.workingDir;
  if (workingDir === undefined) {
    throw new Failure("directory_not_set", `This session has no working directory. ${confinement.notSetRemedy}`);
  }
  const sandboxed = await decideSandbox(confinement, options);
  const place = async (): Promise<Place> => {
    const env = commandEnvironment(context, confinement, workingDir, options.inheritEnv);
    const found = await session.place(confinement, workingDir, env, sandboxed);
    context.signal.throwIfAborted();
    return found;
  };
  return { context, session, confinement, workingDir, sandboxed, place };
}

export function checkText(text: string, name: string, { grant }: CallContext): void {
  if (text.includes("\0")) throw new Failure("invalid_arguments", `${name} may not hold a NUL character.`);
  checkCommandLength(text, name, grant.commandBytes);
}

/** Throws unless all the decisions allow it, or a person does. */
export async function obey({ context }: Request, ...decisions: Decision[]): Promise<void> {
  // Judging a long line takes time, in which the call may have been cancelled.
  context.signal.throwIfAborted();
  for (const decision of decisions) if (decision.verdict === "deny") throw decision.failure;
  const question = decisions.find((decision) => decision.verdict === "ask");
  if (question) await context.grant.approve(question.rule);
}

async function decideSandbox({ policy }: Confinement, options: ToolsetOptions): Promise<boolean> {
  if (await confinesCommands(policy)) return true;
  const status = policy.sandbox === "auto" ? await sandboxStatus() : undefined;
  if (status?.available === false && !warned.has(options)) {
    warned.add(options);
    options.log.warn(
      `Commands run without a sandbox: ${status.reason} To go on without one, set policy.sandbox to off.`,
    );
  }
  return false;
}
