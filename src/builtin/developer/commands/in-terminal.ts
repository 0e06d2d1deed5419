import { Failure } from "../../../errors.js";
import { judgeCommand } from "../../../policy/commands/index.js";
import type { JudgeOptions } from "../../../policy/commands/jobs.js";
import type { CallContext } from "../../../policy/context.js";
import type { Decision } from "../../../policy/decision.js";
import { delayOf, within } from "../../../async/time.js";
import type { Answer } from "../../tool.js";
import { type Ran, withProjects } from "../projects.js";
import { authorize } from "./authorize.js";
import { waitFor } from "./bash.js";
import type { CommandRunner } from "./runner.js";
import { Reply } from "./reply.js";
import { type CommandRequest, DEFAULT_TIMEOUT_MS, type Execution } from "./request.js";
import { type Running, type StartOptions, StateLost, type Terminal } from "./terminal.js";
import { QUICK_END_MS, waitForOutput } from "./waiting.js";

const BUSY_TIMEOUT_MS = 2000;

export async function runInTerminal(wanted: Execution, request: CommandRequest): Promise<Answer> {
  const { session, context, workingDir, call } = request;
  const { command, terminalId } = wanted;
  const known = terminalId === undefined ? undefined : session.terminals.get(terminalId);
  if (!known) session.makeRoomForTerminal();
  const terminal = known ?? session.openTerminal(terminalId, { root: context.root, workingDir });
  if (terminal.home.root !== context.root) {
    const remedy = "Use another terminalId there.";
    throw new Failure("invalid_arguments", `Terminal '${terminal.id}' belongs to ${terminal.home.root}. ${remedy}`);
  }
  return terminal.commandQueue.add(async () => {
    try {
      await awaitIdle(terminal, request);
      const cwd = await authorize(request, wanted.workingDir === undefined ? terminal : undefined, (options) => [
        judgeInTerminal(command, terminal, context, options),
      ]);
      return await withProjects(command, cwd, context, call, () => run(wanted, terminal, request));
    } finally {
      // A command that was refused leaves no terminal behind.
      if (terminal.commandQueue.size === 0 && terminal.lastCommand === undefined)
        await (terminal.isRecorded ? session.forgetTerminal(terminal.id, call) : session.closeTerminal(terminal));
    }
  });
}

export async function judgeInTerminal(
  command: string,
  terminal: Terminal,
  context: CallContext,
  options: JudgeOptions,
): Promise<Decision> {
  const shell = { persistent: !terminal.isForOneCommand, ...(terminal.isAltered && { followsVariables: false }) };
  const decision = await judgeCommand(command, context, { ...options, ...shell });
  if (decision.altersShell) terminal.isAltered = true;
  return decision;
}

async function run(wanted: Execution, terminal: Terminal, request: CommandRequest): Promise<Ran> {
  const { command, background = false, timeoutMs, until, tty } = wanted;
  const { signal } = request.call;
  const reply = new Reply(request, command, tty);
  const directory = wanted.workingDir && request.workingDir;
  // Input to a command outside the sandbox could run further commands there, which nobody approved.
  const takesInput = background && request.isolation !== "outside";
  const options = { takesInput, directory, tty, capture: reply.capture, isAwaited: !background };
  const { done, runner } = await start(command, terminal, request, options);
  if (background && timeoutMs !== undefined) {
    const timer = setTimeout(() => void terminal.stop(), delayOf(timeoutMs / 1000));
    void done.then(() => clearTimeout(timer));
  }
  const found =
    until === undefined ? undefined : await waitForOutput(terminal, { from: terminal.read.from, until }, signal);
  const waitMs = until !== undefined ? 0 : background ? QUICK_END_MS : (timeoutMs ?? DEFAULT_TIMEOUT_MS);
  const exitCode = await waitFor(done, waitMs, signal);
  if (exitCode === undefined && (signal.aborted || !background)) {
    await terminal.stop();
    await within(BUSY_TIMEOUT_MS, done);
  }
  terminal.filter.show();
  terminal.capture = undefined;
  terminal.read.upTo = terminal.log.end;
  if (found !== undefined) terminal.read.from = terminal.log.end;
  const ending = exitCode ?? (background ? "running" : { timeoutMs: waitMs });
  const answer = await reply.finish({
    ending,
    workingDir: directory ?? terminal.directory,
    subject: terminal,
    runner,
    watch: terminal.watch,
    nextOffset: background ? terminal.log.end : undefined,
    found,
  });
  return ending === "running" ? { ...answer, outlasting: done } : answer;
}

/** Starts a command in an idle terminal. What it did is collected when it ends, even if no call is waiting. */
export async function start(
  command: string,
  terminal: Terminal,
  request: CommandRequest,
  options: StartOptions & { isAwaited?: boolean },
): Promise<Running & { readonly runner: CommandRunner }> {
  const { session, call } = request;
  const record = session.started.add(terminal.tree, command, request);
  try {
    const runner = await request.runner();
    const isNew = !terminal.isRecorded && !terminal.isForOneCommand;
    terminal.isRecorded = true;
    if (isNew) await call.terminals.add(terminal.id);
    const watch = await runner.watch();
    const running = await terminal.start(command, runner, options);
    terminal.watch = watch;
    if (!options.isAwaited) session.stopAwaiting(record);
    void running.done.then(() => {
      terminal.watch = undefined;
      session.started.finishInTerminal(terminal.tree, record);
      if (options.isAwaited) session.stopAwaiting(record);
      return session.notices.collect(terminal, watch);
    });
    return { ...running, runner };
  } catch (error) {
    session.started.finishInTerminal(terminal.tree, record);
    session.stopAwaiting(record);
    if (error instanceof StateLost) await session.forgetTerminal(terminal.id, call);
    throw error;
  }
}

export async function awaitIdle(terminal: Terminal, { session, call }: CommandRequest): Promise<void> {
  if (terminal.running) await within(BUSY_TIMEOUT_MS, terminal.running.done);
  if (!terminal.running) return session.checkNotLost(terminal.id, call);
  throw new Failure(
    "busy",
    `Terminal '${terminal.id}' is still running a command. Use send_input, close_terminal or another terminalId.`,
  );
}
