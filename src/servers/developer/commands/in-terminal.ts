import { Failure } from "../../../errors.js";
import { judgeCommand, judgeInput } from "../../../policy/commands/index.js";
import { hasRules } from "../../../policy/policy.js";
import { delayOf, within } from "../../../time.js";
import type { Answer } from "../../tool.js";
import { type Ran, withProjects } from "../projects.js";
import { waitFor } from "./bash.js";
import { Reply } from "./reply.js";
import { checkText, obey, type Request } from "./request.js";
import type { Terminal } from "./terminal.js";

/** How long a call watches a background command, or one that was given input, for a quick end. */
const GLANCE_MS = 300;
const BUSY_PATIENCE_MS = 2000;
const CONTROL_C = "\x03";
const CONTROL_D = "\x04";
/** With no command rules, input is shell code only for such a command. To another program `</div>` is no redirection. */
const MAY_RUN_A_SHELL = /\b(?:r?bash|(?:d?a|m?k|t?c|z|fi)?sh|shell|su|sudo|eval)\b|\/dev\/stdin/i;

export interface TerminalCommand {
  readonly command: string;
  readonly terminalId: string | undefined;
  readonly background: boolean;
  /** A background command has none unless it is given one. */
  readonly timeoutMs: number | undefined;
  /** Whether the call named a directory. Otherwise the command runs where the terminal is. */
  readonly isDirected: boolean;
}

export async function runInTerminal(order: TerminalCommand, request: Request): Promise<Answer> {
  const { session, confinement, workingDir, sandboxed, context } = request;
  const { command, terminalId } = order;
  const known = terminalId === undefined ? undefined : session.terminals.get(terminalId);
  if (!known) session.makeRoomForTerminal();
  const terminal = known ?? session.openTerminal(terminalId, { root: confinement.root, workingDir });
  if (terminal.home.root !== confinement.root) {
    const remedy = "Use another terminalId there.";
    throw new Failure("invalid_arguments", `Terminal '${terminal.id}' belongs to ${terminal.home.root}. ${remedy}`);
  }
  const answer = terminal.inTurn(async () => {
    await awaitIdle(terminal);
    const cwd = order.isDirected ? workingDir : terminal.directory;
    await obey(
      request,
      await judgeCommand(command, confinement, { cwd, persistent: !terminal.isForOneCommand, sandboxed }),
    );
    return withProjects(command, cwd, confinement, context, () => run(order, terminal, request));
  });
  return answer.finally(async () => {
    // A command that was refused leaves no terminal behind.
    if (terminal.isUnused) await session.closeTerminal(terminal);
  });
}

async function run(order: TerminalCommand, terminal: Terminal, request: Request): Promise<Ran> {
  const { command, background, timeoutMs } = order;
  const { signal } = request.context;
  const place = await request.place();
  const reply = new Reply(request);
  const directory = order.isDirected ? request.workingDir : undefined;
  const { done } = await terminal.start(command, place, { takesInput: background, directory, capture: reply.capture });
  if (background && timeoutMs !== undefined) {
    const timer = setTimeout(() => void terminal.stop(), delayOf(timeoutMs / 1000));
    void done.then(() => clearTimeout(timer));
  }
  const waitMs = background ? GLANCE_MS : (timeoutMs ?? 0);
  const ended = await waitFor(done, waitMs, signal);
  if (ended === "cancelled" || (ended === "timeout" && !background)) {
    await terminal.stop();
    await within(BUSY_PATIENCE_MS, done);
  }
  terminal.capture = undefined;
  if (ended === "cancelled") {
    reply.abandon();
    throw signal.reason;
  }
  const ending = ended !== "timeout" ? ended : background ? "running" : { timeoutMs: waitMs };
  const nextOffset = background ? terminal.log.end : undefined;
  const answer = reply.finish(
    { ending, workingDir: directory ?? terminal.directory, terminalId: terminal.id, nextOffset },
    place,
  );
  return ending === "running" ? { ...answer, outlasting: done } : answer;
}

/** Gives input to the terminal's running command, or types it at its prompt, and waits a moment for the effect. */
export async function sendInput(input: string, terminal: Terminal, request: Request): Promise<void> {
  const { confinement, sandboxed, context } = request;
  if (terminal.running) {
    const { running } = terminal;
    if (hasRules(confinement.policy.commands) || MAY_RUN_A_SHELL.test(terminal.lastCommand ?? "")) {
      const setting = { cwd: terminal.directory, persistent: true, sandboxed };
      await obey(request, await judgeInput(input, confinement, setting));
    }
    if (input === CONTROL_C) await terminal.interrupt();
    else {
      const isLast = input.endsWith(CONTROL_D);
      terminal.write(running, isLast ? input.slice(0, -1) : input, context.grant.commandBytes);
      if (isLast) terminal.endInput();
    }
  } else await terminal.inTurn(() => type(input, terminal, request));
  if (terminal.running) await within(GLANCE_MS, terminal.running.done);
}

async function type(input: string, terminal: Terminal, request: Request): Promise<void> {
  const { confinement, sandboxed, context } = request;
  await awaitIdle(terminal);
  const typed = input === CONTROL_C || input === CONTROL_D ? "" : terminal.typed + input;
  checkText(typed, "The line", context);
  const command = typed.slice(0, typed.lastIndexOf("\n") + 1);
  const setting = { cwd: terminal.directory, persistent: true, sandboxed };
  terminal.typed = "";
  const decisions = [await judgeInput(input, confinement, setting), await judgeCommand(command, confinement, setting)];
  if (terminal.isForOneCommand) {
    throw new Failure("not_found", `The command in terminal '${terminal.id}' has ended, so nothing reads this input.`);
  }
  await obey(request, ...decisions);
  terminal.typed = typed.slice(command.length);
  if (command === "") return;
  await withProjects(command, setting.cwd, confinement, context, async () => {
    const { done } = await terminal.start(command, await request.place(), { takesInput: true, capture: undefined });
    return { text: "", data: {}, outlasting: done };
  });
}

async function awaitIdle(terminal: Terminal): Promise<void> {
  if (terminal.running) await within(BUSY_PATIENCE_MS, terminal.running.done);
  if (!terminal.running) return;
  throw new Failure(
    "busy",
    `Terminal '${terminal.id}' is still running a command. Use send_input, close_terminal or another terminalId.`,
  );
}
