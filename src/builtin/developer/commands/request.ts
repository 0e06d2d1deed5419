import { workingDirOf } from "../../../context.js";
import { Failure } from "../../../errors.js";
import { checkCommandLength } from "../../../policy/commands/index.js";
import { directoryNotSet } from "../../../policy/context.js";
import { destinationOf } from "../../../session/move.js";
import type { ToolCall, ToolsetOptions } from "../../server.js";
import { commandEnvironment } from "./environment.js";
import { type CommandRunner, chooseIsolation } from "./runner.js";
import type { Session } from "./session.js";
import type { Terminal } from "./terminal.js";

/** One call that would run something, with the directory and the confinement that apply to it. */
export interface CommandRequest extends Pick<CommandRunner, "context" | "workingDir" | "isolation"> {
  readonly call: ToolCall;
  readonly session: Session;
  /** Ask for this only once the command has passed, since a person may take minutes and masks fall off meanwhile. */
  runner(): Promise<CommandRunner>;
}

export const DEFAULT_TIMEOUT_MS = 120_000;

/** The arguments of `execute_command`. */
export interface Execution {
  readonly command: string;
  readonly workingDir?: string;
  readonly timeoutMs?: number;
  readonly terminalId?: string;
  readonly background?: boolean;
  readonly until?: string;
  readonly tty?: boolean;
  readonly outsideSandbox?: boolean;
}

export async function openRequest(
  call: ToolCall,
  session: Session,
  options: ToolsetOptions,
  terminal: Terminal | undefined,
  { workingDir: named, outsideSandbox = false }: Partial<Execution> = {},
): Promise<CommandRequest> {
  const isElsewhere = terminal !== undefined && terminal.home.root !== call.context.root;
  const otherDir = named ?? (isElsewhere ? terminal.home.workingDir : undefined);
  const context =
    otherDir === undefined
      ? call.context
      : { ...call.context, ...destinationOf(call.context, call.config.workspace, otherDir) };
  const workingDir = otherDir === undefined ? workingDirOf(call) : context.workingDir;
  if (workingDir === undefined) throw directoryNotSet(context);
  call.report({ workingDir, ...(outsideSandbox && { outsideSandbox }) });
  const isolation = await chooseIsolation(context, outsideSandbox, options);
  const runner = async (): Promise<CommandRunner> => {
    const environment = await commandEnvironment(call, context, workingDir, options.inheritEnv);
    const found = await session.runner({ ...environment, context, workingDir, isolation });
    call.signal.throwIfAborted();
    return found;
  };
  return { call, session, context, workingDir, isolation, runner };
}

export function checkText(text: string, name: string, call: ToolCall): void {
  if (text.includes("\0")) throw new Failure("invalid_arguments", `${name} may not hold a NUL character.`);
  checkCommandLength(text, name, call.config.limits.commandBytes);
}
