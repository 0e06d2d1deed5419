// Text that a model types into a terminal.
import { Failure } from "../../../errors.js";
import { judgeInput } from "../../../policy/commands/index.js";
import type { JudgeOptions } from "../../../policy/commands/jobs.js";
import type { CallContext } from "../../../policy/context.js";
import { ALLOW, type Decision } from "../../../policy/decision.js";
import { hasRules } from "../../../policy/policy.js";
import { withProjects } from "../projects.js";
import { authorize } from "./authorize.js";
import { awaitIdle, judgeInTerminal, start } from "./in-terminal.js";
import { checkText, type CommandRequest } from "./request.js";
import { namesAShell, shellMayRead } from "./shell-reader.js";
import type { Running, Terminal } from "./terminal.js";

const CONTROL_C = "\x03";
const CONTROL_D = "\x04";

/** Gives input to the terminal's running command, or types it at its prompt. */
export async function sendInput(input: string, terminal: Terminal, request: CommandRequest): Promise<void> {
  const { running } = terminal;
  await (running
    ? writeToCommand(input, running, terminal, request)
    : terminal.commandQueue.add(() => typeAtPrompt(input, terminal, request)));
}

async function writeToCommand(
  input: string,
  running: Running,
  terminal: Terminal,
  request: CommandRequest,
): Promise<void> {
  const { context, call } = request;
  const passTurn = await new Promise<() => void>(
    (enter) => void terminal.inputQueue.add(() => new Promise<void>(enter)),
  );
  // Input that waits for a person must not hold up other input, such as Ctrl-C.
  const locate = (): Promise<string> => {
    passTurn();
    return terminal.locate();
  };
  try {
    await authorize(request, { directory: await terminal.locate(), locate }, (options) => [
      judgeForCommand(input, terminal, context, options),
    ]);
    // A pseudo-terminal acts on Ctrl-C and Ctrl-D by itself.
    if (input === CONTROL_C && !running.tty) return await terminal.interrupt(running);
    // This renews the sandbox's masks, or the input could read a secret that was saved since the command started.
    if (terminal.runner?.sandbox) await request.runner();
    const isLast = !running.tty && input.endsWith(CONTROL_D);
    terminal.write(running, isLast ? input.slice(0, -1) : input, call.config.limits.commandBytes);
    if (isLast) terminal.endInput();
  } finally {
    passTurn();
  }
}

async function typeAtPrompt(input: string, terminal: Terminal, request: CommandRequest): Promise<void> {
  const { context, call } = request;
  await awaitIdle(terminal, request);
  if (terminal.isForOneCommand) {
    throw new Failure("not_found", `The command in terminal '${terminal.id}' has ended, so nothing reads this input.`);
  }
  const isKey = input === CONTROL_C || input === CONTROL_D;
  const typed = isKey ? "" : terminal.typed + input;
  checkText(typed, "The line", call);
  const command = typed.slice(0, typed.lastIndexOf("\n") + 1);
  terminal.typed = "";
  const cwd = await authorize(request, terminal, (options) => [
    judgeInput(isKey ? "" : input, context, {
      ...options,
      persistent: true,
      ...(terminal.isAltered && { followsVariables: false }),
    }),
    judgeInTerminal(command, terminal, context, options),
  ]);
  terminal.typed = typed.slice(command.length);
  if (command === "") return;
  await withProjects(command, cwd, context, call, async () => {
    const { done } = await start(command, terminal, request, { takesInput: true });
    return { text: "", data: {}, outlasting: done };
  });
}

/** To any program but a shell, input is only text: `print(6*7)` is no syntax error, and `</div>` no redirection. */
async function judgeForCommand(
  input: string,
  terminal: Terminal,
  context: CallContext,
  options: JudgeOptions,
): Promise<Decision> {
  const rules = context.policy.commands;
  const text = input.endsWith(CONTROL_D) ? input.slice(0, -1) : input;
  if (text === "" || text === CONTROL_C || (!hasRules(rules) && !namesAShell(terminal))) return ALLOW;
  const decision = await judgeInput(text, context, {
    ...options,
    persistent: true,
    followsVariables: false,
    isTty: terminal.running?.tty,
  });
  // An `allow` list holds for all input, since an interpreter would run whatever it is sent.
  return decision.verdict === "allow" || rules.allow.length > 0 || (await shellMayRead(terminal)) ? decision : ALLOW;
}
