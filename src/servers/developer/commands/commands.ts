import { Failure } from "../../../errors.js";
import { printable } from "../../../telemetry/printable.js";
import type { CallContext, ToolsetOptions } from "../../server.js";
import type { Answer } from "../../tool.js";
import { runInFreshShell } from "./fresh-shell.js";
import { runInTerminal, sendInput } from "./in-terminal.js";
import type { DiskBudget } from "./output-log.js";
import { type Page, readPage, searchPage } from "./pages.js";
import { checkText, openRequest } from "./request.js";
import { Session } from "./session.js";
import type { Terminal } from "./terminal.js";

const DEFAULT_TIMEOUT_MS = 120_000;
const DISK_BYTES = 4 * 2 ** 30;
const SHOWN_COMMAND = 200;

interface Execution {
  readonly command: string;
  readonly workingDir?: string;
  readonly timeoutMs?: number;
  readonly terminalId?: string;
  readonly background?: boolean;
}

/** What the `commands` tools do, for all sessions. */
export class Commands {
  readonly #options: ToolsetOptions;
  readonly #sessions = new Map<string, Session>();
  readonly #ending = new Set<Promise<void>>();
  readonly #budget: DiskBudget = { left: DISK_BYTES };
  #isClosed = false;

  constructor(options: ToolsetOptions) {
    this.#options = options;
  }

  async execute(input: Execution, context: CallContext): Promise<Answer> {
    const { command, workingDir, terminalId, background = false } = input;
    checkText(command, "The command", context);
    const session = this.#sessionOf(context);
    const terminal = terminalId === undefined ? undefined : session.terminals.get(terminalId);
    const request = await openRequest(context, session, this.#options, { workingDir, terminal });
    const timeoutMs = input.timeoutMs ?? DEFAULT_TIMEOUT_MS;
    if (terminalId === undefined && !background) return runInFreshShell(command, request, timeoutMs);
    const isDirected = workingDir !== undefined;
    return runInTerminal(
      { command, terminalId, background, isDirected, timeoutMs: background ? input.timeoutMs : timeoutMs },
      request,
    );
  }

  async readOutput(
    { id, offset = 0, search }: { id: string; offset?: number; search?: string },
    owner: string,
  ): Promise<Answer> {
    const session = this.#sessions.get(owner);
    const terminal = session?.terminals.get(id);
    const log = terminal?.log ?? session?.outputs.get(id);
    if (!log) {
      const remedy = "Old outputs are dropped, and list_terminals shows the terminals.";
      throw new Failure("not_found", `This session has no terminal or output '${id}'. ${remedy}`);
    }
    // Taken first, so that `running: false` means that the page had all there is.
    const status = statusOf(terminal);
    const { running } = status;
    const page = search === undefined ? readPage(log, offset, running) : await searchPage(log, offset, search, running);
    const dropped =
      offset >= 0 && page.offset > offset ? `Output before offset ${page.offset} was dropped.` : undefined;
    const lost =
      !page.hasMore && log.total > log.end ? `A further ${log.total - log.end} bytes were not kept.` : undefined;
    return pageAnswer(page, status, terminal, dropped ?? lost);
  }

  async sendInput({ terminalId, input }: { terminalId: string; input: string }, context: CallContext): Promise<Answer> {
    checkText(input, "The input", context);
    const terminal = this.#terminal(terminalId, context.grant.owner);
    const request = await openRequest(context, this.#sessionOf(context), this.#options, { terminal });
    const offset = terminal.log.end;
    await sendInput(input, terminal, request);
    const status = statusOf(terminal);
    return pageAnswer(readPage(terminal.log, offset, status.running), status, terminal, "Sent.");
  }

  listTerminals(owner: string): Answer {
    const terminals = [...(this.#sessions.get(owner)?.terminals.values() ?? [])].map((terminal) => ({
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

  async closeTerminal(terminalId: string, owner: string): Promise<Answer> {
    const terminal = this.#terminal(terminalId, owner);
    await this.#sessions.get(owner)?.closeTerminal(terminal);
    return { text: `Closed terminal ${terminalId}, and ended its processes.`, data: { terminalId } };
  }

  async release(owner: string): Promise<void> {
    const ending = this.#sessions.get(owner)?.end();
    if (!ending) return;
    this.#sessions.delete(owner);
    this.#ending.add(ending);
    await ending.finally(() => this.#ending.delete(ending));
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    await Promise.all([...this.#ending, ...[...this.#sessions.keys()].map((owner) => this.release(owner))]);
  }

  #sessionOf({ grant: { owner }, signal }: CallContext): Session {
    signal.throwIfAborted();
    if (this.#isClosed) throw new Failure("server_unavailable", "The developer server has stopped. Try again.");
    const session = this.#sessions.get(owner) ?? new Session(owner, this.#budget);
    this.#sessions.set(owner, session);
    return session;
  }

  #terminal(id: string, owner: string): Terminal {
    const terminal = this.#sessions.get(owner)?.terminals.get(id);
    if (!terminal) throw new Failure("not_found", `This session has no terminal '${id}'. See list_terminals.`);
    return terminal;
  }
}

interface Status {
  readonly running: boolean;
  readonly exitCode?: number;
}

function statusOf(terminal: Terminal | undefined): Status {
  const exitCode = terminal?.lastExitCode;
  return { running: terminal?.running !== undefined, ...(exitCode !== undefined && { exitCode }) };
}

function sentenceOf({ running, exitCode }: Status): string {
  return running ? "Still running." : exitCode === undefined ? "Not running." : `Exit code ${exitCode}.`;
}

function pageAnswer(page: Page, status: Status, terminal: Terminal | undefined, note: string | undefined): Answer {
  const { output, nextOffset, hasMore } = page;
  const hint = terminal?.sandbox?.hint(output);
  const next = hasMore ? `More follows at offset ${nextOffset}.` : `No more output; the next offset is ${nextOffset}.`;
  const footer = [note, terminal && sentenceOf(status), next, hint].filter(Boolean).join(" ");
  const text = `${output}${output === "" || output.endsWith("\n") ? "" : "\n"}[${footer}]`;
  return { text, data: { ...page, ...status, ...(hint !== undefined && { hint }) } };
}
