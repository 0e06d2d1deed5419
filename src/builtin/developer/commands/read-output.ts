// The results that are a page of a log: those of `read_output` and `send_input`.
import { within } from "../../../async/time.js";
import type { ToolCall } from "../../server.js";
import type { Answer } from "../../tool.js";
import { hintFor } from "./hints.js";
import type { OutputLog } from "./output-log.js";
import { type Page, readPage, searchPage, startOf } from "./pages.js";
import type { Session } from "./session.js";
import type { Terminal } from "./terminal.js";
import { isWaiting, NOT_FOUND, QUICK_END_MS, type Wait, type Waiting, waitForOutput } from "./waiting.js";

/** More than this would push the response to an input off its page. */
const MAX_EARLIER_BYTES = 4096;

export interface Reading extends Waiting {
  readonly offset?: number;
  readonly search?: string;
}

interface Source {
  readonly log: OutputLog;
  /** Absent for the output of a command that was cut. */
  readonly terminal: Terminal | undefined;
  readonly session: Session;
  readonly call: ToolCall;
}

interface Status {
  readonly running: boolean;
  readonly exitCode?: number;
}

export async function readOutput(source: Source, { offset: given, search, ...wait }: Reading): Promise<Answer> {
  const { log, terminal, call } = source;
  let [offset, found] = [given ?? 0, undefined as boolean | undefined];
  if (terminal && isWaiting(wait)) {
    offset = given === undefined ? terminal.read.from : given < 0 ? startOf(log, given) : given;
    // Output that a result has shown already may hold the text, but it is not new.
    const from = wait.until === undefined && (given ?? -1) < 0 ? terminal.read.upTo : offset;
    found = await waitForOutput(terminal, { ...wait, from }, call.signal);
    call.signal.throwIfAborted();
  }
  terminal?.filter.show();
  // Taken first, so that `running: false` means that the page had all there is.
  const status = statusOf(terminal);
  const page =
    search === undefined
      ? readPage(log, offset, status.running, call.pageLimit.bytes)
      : await searchPage(log, offset, search, status.running, call.pageLimit.bytes);
  if (terminal && search === undefined)
    [terminal.read.from, terminal.read.upTo] = [page.nextOffset, Math.max(terminal.read.upTo, page.nextOffset)];
  const dropped = offset >= 0 && page.offset > offset && `Output before offset ${page.offset} was dropped.`;
  const lost = !page.hasMore && log.total > log.end && `A further ${log.total - log.end} bytes were not kept.`;
  return pageAnswer(source, page, status, dropped || lost, found);
}

/** What a terminal prints after it has been sent input, behind any earlier output that no result has shown. */
export async function readResponse(source: Source & { terminal: Terminal }, wait: Wait): Promise<Answer> {
  const { log, terminal, call } = source;
  const found = isWaiting(wait) ? await waitForOutput(terminal, wait, call.signal) : undefined;
  if (!isWaiting(wait) && terminal.running) await within(QUICK_END_MS, terminal.running.done);
  terminal.filter.show();
  const status = statusOf(terminal);
  const unread = Math.min(terminal.read.upTo, wait.from);
  const isSkipped = wait.from - unread > MAX_EARLIER_BYTES;
  const page = readPage(log, isSkipped ? wait.from : unread, status.running, call.pageLimit.bytes);
  [terminal.read.from, terminal.read.upTo] = [isWaiting(wait) ? page.nextOffset : wait.from, page.nextOffset];
  const remark = isSkipped ? `Sent. Earlier output from offset ${unread} is unread.` : page.output === "" && "Sent.";
  return pageAnswer(source, page, status, remark, found);
}

export function statusOf(terminal: Terminal | undefined): Status {
  const exitCode = terminal?.lastExitCode;
  return { running: terminal?.running !== undefined, ...(exitCode !== undefined && { exitCode }) };
}

export function sentenceOf({ running, exitCode }: Status): string {
  return running ? "Still running." : exitCode === undefined ? "Not running." : `Exit code ${exitCode}.`;
}

async function pageAnswer(
  { terminal, session, call }: Source,
  page: Page,
  status: Status,
  remark: string | false,
  found: boolean | undefined,
): Promise<Answer> {
  const { nextOffset, hasMore } = page;
  const notes = await session.notesAbout(terminal, terminal?.watch, call);
  const output = session.secrets.redact(page.output);
  const { runner, lastCommand: command = "", directory = "" } = terminal ?? {};
  const hint =
    runner && hintFor({ command, output, directory, hasFailed: Boolean(status.exitCode) }, runner, session.secrets);
  const next = hasMore ? `More follows at offset ${nextOffset}.` : `The next offset is ${nextOffset}.`;
  const footer = [remark, found === false && NOT_FOUND, terminal && sentenceOf(status), next, ...notes, hint]
    .filter(Boolean)
    .join(" ");
  const text = `${output}${output === "" || output.endsWith("\n") ? "" : "\n"}[${footer}]`;
  return {
    text,
    data: {
      ...page,
      output,
      ...status,
      ...(found !== undefined && { found }),
      ...(notes.length > 0 && { notes }),
      ...(hint !== undefined && { hint }),
    },
  };
}
