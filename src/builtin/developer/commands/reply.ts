import type { CommandWatch } from "../../../sandbox/command-watch.js";
import { type Answer, DetailedFailure } from "../../tool.js";
import { Capture } from "./capture.js";
import { hintFor } from "./hints.js";
import type { Subject } from "./notices.js";
import { Progress } from "./progress.js";
import type { CommandRequest } from "./request.js";
import type { CommandRunner } from "./runner.js";
import { NOT_FOUND } from "./waiting.js";

const HINTED_CHARACTERS = 8000;

interface Outcome {
  readonly ending: number | { readonly timeoutMs: number } | "running";
  readonly workingDir: string;
  readonly subject: Subject;
  readonly runner: CommandRunner;
  readonly watch: CommandWatch | undefined;
  /** Where `read_output` carries on, for a command that was started in the background. */
  readonly nextOffset?: number;
  /** Whether the text that the call waited for has come. */
  readonly found?: boolean;
}

/** Gathers a command's output while a call waits, and turns it into that call's result. */
export class Reply {
  readonly capture: Capture;

  constructor(
    private readonly request: CommandRequest,
    private readonly command: string,
    tty = false,
  ) {
    const { session, call } = request;
    this.capture = new Capture(
      session.newLog("first"),
      call.progress && new Progress(session.secrets, tty, call.progress),
    );
  }

  /** Throws for a cancelled call, for a timeout, and for a failed command unless it was started in the background. */
  async finish({ ending, workingDir, subject, runner, watch, nextOffset, found }: Outcome): Promise<Answer> {
    const { session, call } = this.request;
    const { secrets } = session;
    const { log } = this.capture;
    const notes = await session.notesAbout(subject, watch, call);
    this.capture.progress?.finish(ending !== "running");
    const { truncated, ...captured } = this.capture.finish(call.pageLimit);
    if (!truncated || call.signal.aborted) log.discard();
    call.signal.throwIfAborted();
    const [stdout, stderr] = [secrets.redact(captured.stdout), secrets.redact(captured.stderr)];
    const outputId = truncated ? session.keepOutput(log) : undefined;
    const kept = log.end < log.total ? `the first ${log.end} of its` : "all";
    const cut =
      outputId && `The output was cut. read_output with id ${outputId} pages or searches ${kept} ${log.total} bytes.`;
    const output = `${stderr.slice(-HINTED_CHARACTERS)}\n${stdout.slice(-HINTED_CHARACTERS)}`;
    const hasFailed = ending !== 0 && ending !== "running";
    const hint = hintFor({ command: this.command, output, directory: workingDir, hasFailed }, runner, secrets);
    const summary = summaryOf(ending, subject.id, nextOffset);
    const footers = [`${summary} Directory: ${workingDir}`, found === false && NOT_FOUND, cut, ...notes, hint];
    const printed = [stdout, stderr && `[stderr]\n${stderr}`].filter(Boolean).map((part) => part.replace(/\n$/, ""));
    const text = [...printed, ...footers.filter(Boolean).map((footer) => `[${footer}]`)].join("\n");
    const data = {
      exitCode: typeof ending === "number" ? ending : null,
      stdout,
      stderr,
      workingDir,
      ...(subject.id !== undefined && { terminalId: subject.id }),
      ...(nextOffset !== undefined && { running: ending === "running", nextOffset }),
      ...(found !== undefined && { found }),
      ...(truncated && { truncated, outputId }),
      ...(notes.length > 0 && { notes }),
      ...(hint !== undefined && { hint }),
    };
    if (typeof ending === "object") throw new DetailedFailure("timeout", summary, data, text);
    if (ending !== 0 && nextOffset === undefined) throw new DetailedFailure("command_failed", summary, data, text);
    return { text, data };
  }
}

function summaryOf(ending: Outcome["ending"], terminalId: string | undefined, nextOffset: number | undefined): string {
  const where = terminalId === undefined ? "" : ` in terminal ${terminalId}`;
  if (typeof ending === "number") return `Exit code ${ending}${where}.`;
  if (ending === "running") return `Running${where}. read_output with offset ${nextOffset} gives what follows.`;
  const ended = terminalId === undefined ? "its processes were" : "all of the terminal's processes were";
  return `Timed out after ${ending.timeoutMs} ms${where}, and ${ended} ended. Raise timeoutMs, or use background.`;
}
