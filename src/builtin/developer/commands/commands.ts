import { Failure } from "../../../errors.js";
import type { Terms } from "../../../sandbox/allowance.js";
import { printable } from "../../../telemetry/printable.js";
import type { ToolCall, ToolsetOptions } from "../../server.js";
import type { Answer } from "../../tool.js";
import { runInFreshShell } from "./fresh-shell.js";
import { runInTerminal } from "./in-terminal.js";
import { sendInput } from "./input.js";
import type { DiskBudget } from "./output-log.js";
import { type Reading, readOutput, readResponse, sentenceOf, statusOf } from "./read-output.js";
import { checkText, type Execution, openRequest } from "./request.js";
import { Session } from "./session.js";
import type { Waiting } from "./waiting.js";

const DISK_BYTES = 4 * 2 ** 30;
const SHOWN_COMMAND = 200;

/** What the `commands` tools do, for all sessions. */
export class Commands {
  readonly #sessions = new Map<string, Session>();
  readonly #ending = new Set<Promise<void>>();
  readonly #budget: DiskBudget = { left: DISK_BYTES };
  #isClosed = false;

  constructor(private readonly options: ToolsetOptions) {}

  async execute(input: Execution, call: ToolCall): Promise<Answer> {
    const { command, terminalId, outsideSandbox } = input;
    const background = input.background === true || input.until !== undefined;
    checkText(command, "The command", call);
    if (outsideSandbox && terminalId !== undefined) {
      const why = "a terminal's variables and functions could change what the approved command does";
      throw new Failure("invalid_arguments", `outsideSandbox takes no terminalId, since ${why}. Use workingDir.`);
    }
    const session = this.#sessionOf(call);
    if (terminalId !== undefined) await session.checkNotLost(terminalId, call);
    const terminal = terminalId === undefined ? undefined : session.terminals.get(terminalId);
    const request = await openRequest(call, session, this.options, terminal, input);
    return (terminalId === undefined && !background ? runInFreshShell : runInTerminal)(
      { ...input, background },
      request,
    );
  }

  async readOutput(input: Reading & { id: string }, call: ToolCall): Promise<Answer> {
    const { id } = input;
    const session = this.#sessionOf(call);
    const terminal = session.terminals.get(id);
    const log = terminal?.log ?? session.outputs.get(id);
    if (log) return readOutput({ log, terminal, session, call }, input);
    const loss = await session.whyLost(id, call);
    const remedy = loss
      ? `The terminal has gone, because ${loss}.`
      : "Old outputs are dropped, and list_terminals shows the terminals.";
    throw new Failure("not_found", `This session has no terminal or output '${id}'. ${remedy}`);
  }

  async sendInput(
    { terminalId, input, ...wait }: { terminalId: string; input: string } & Waiting,
    call: ToolCall,
  ): Promise<Answer> {
    checkText(input, "The input", call);
    const session = this.#sessionOf(call);
    await session.checkNotLost(terminalId, call);
    const terminal = session.terminals.get(terminalId);
    if (!terminal) throw noTerminal(terminalId);
    const request = await openRequest(call, session, this.options, terminal);
    terminal.filter.show();
    const from = terminal.log.end;
    const echoedLines = terminal.running?.tty ? input.split("\n").length - 1 : 0;
    await sendInput(input, terminal, request);
    return readResponse({ log: terminal.log, terminal, session, call }, { ...wait, from, echoedLines });
  }

  listTerminals(leaseId: string): Answer {
    const terminals = [...(this.#sessions.get(leaseId)?.terminals.values() ?? [])].map((terminal) => ({
      terminalId: terminal.id,
      workingDir: terminal.directory,
      command: terminal.lastCommand?.slice(0, SHOWN_COMMAND) ?? "",
      ...statusOf(terminal),
    }));
    const lines = terminals.map((each) =>
      printable(`${each.terminalId} in ${each.workingDir}: ${each.command.trim()} [${sentenceOf(each)}]`),
    );
    return { text: lines.join("\n") || "This session has no terminals.", data: { terminals } };
  }

  async closeTerminal(terminalId: string, call: ToolCall): Promise<Answer> {
    const session = this.#sessionOf(call);
    const terminal = session.terminals.get(terminalId);
    if (!terminal && (await session.whyLost(terminalId, call)) === undefined) throw noTerminal(terminalId);
    await session.forgetTerminal(terminalId, call);
    const notes = await session.notesAbout(terminal, terminal?.watch, call);
    return {
      text: [`Closed terminal ${terminalId}, and ended its processes.`, ...notes].join(" "),
      data: { terminalId, ...(notes.length > 0 && { notes }) },
    };
  }

  async applyPolicy(leaseId: string, terms: Terms): Promise<void> {
    await this.#sessions.get(leaseId)?.applyPolicy(terms);
  }

  async release(leaseId: string): Promise<void> {
    const ending = this.#sessions.get(leaseId)?.end();
    if (!ending) return;
    this.#sessions.delete(leaseId);
    this.#ending.add(ending);
    await ending.finally(() => this.#ending.delete(ending));
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    await Promise.all([...this.#ending, ...[...this.#sessions.keys()].map((leaseId) => this.release(leaseId))]);
  }

  #sessionOf({ context: { leaseId }, signal }: ToolCall): Session {
    signal.throwIfAborted();
    if (this.#isClosed) throw new Failure("server_unavailable", "The developer server has stopped. Try again.");
    const session = this.#sessions.get(leaseId) ?? new Session(leaseId, this.#budget);
    this.#sessions.set(leaseId, session);
    return session;
  }
}

function noTerminal(id: string): Failure {
  return new Failure("not_found", `This session has no terminal '${id}'. See list_terminals.`);
}
