import { type Answer, DetailedFailure } from "../../tool.js";
import { Capture } from "./capture.js";
import type { OutputLog } from "./output-log.js";
import type { Place } from "./place.js";
import type { Request } from "./request.js";

const HINTED_CHARACTERS = 8000;

export interface Outcome {
  readonly ending: number | { readonly timeoutMs: number } | "running";
  readonly workingDir: string;
  readonly terminalId?: string;
  /** Where `read_output` carries on, for a command that was started in the background. */
  readonly nextOffset?: number;
}

/** Gathers a command's output while a call waits, and turns it into that call's result. */
export class Reply {
  readonly #request: Request;
  readonly #log: OutputLog;
  readonly capture: Capture;

  constructor(request: Request) {
    this.#request = request;
    this.#log = request.session.newLog("first");
    this.capture = new Capture(this.#log, request.context.progress);
  }

  /** For a call that ends without a result. */
  abandon(): void {
    this.capture.finish();
    this.#log.discard();
  }

  /** Throws for a timeout, and for a failed command unless it was started in the background. */
  finish({ ending, workingDir, terminalId, nextOffset }: Outcome, { sandbox }: Place): Answer {
    const { stdout, stderr, truncated } = this.capture.finish();
    const outputId = truncated ? this.#request.session.keepOutput(this.#log) : undefined;
    if (!truncated) this.#log.discard();
    const hint = sandbox?.hint(`${stderr.slice(-HINTED_CHARACTERS)}\n${stdout.slice(-HINTED_CHARACTERS)}`);
    const summary = summaryOf(ending, terminalId, nextOffset);
    const notes = [`${summary} Directory: ${workingDir}`, outputId && this.#truncationNote(outputId), hint].filter(
      Boolean,
    );
    const printed = [stdout, stderr && `[stderr]\n${stderr}`].filter(Boolean).map((part) => part.replace(/\n$/, ""));
    const text = [...printed, ...notes.map((note) => `[${note}]`)].join("\n");
    const data = {
      exitCode: typeof ending === "number" ? ending : null,
      stdout,
      stderr,
      workingDir,
      ...(terminalId !== undefined && { terminalId }),
      ...(nextOffset !== undefined && { running: ending === "running", nextOffset }),
      ...(truncated && { truncated, outputId }),
      ...(hint !== undefined && { hint }),
    };
    if (typeof ending === "object") throw new DetailedFailure("timeout", summary, data, text);
    if (ending !== 0 && nextOffset === undefined) throw new DetailedFailure("command_failed", summary, data, text);
    return { text, data };
  }

  #truncationNote(outputId: string): string {
    const { end, total } = this.#log;
    const kept = end < total ? `the first ${end} of its ${total}` : `all ${total}`;
    return `The output was cut. read_output with id ${outputId} pages or searches ${kept} bytes.`;
  }
}

function summaryOf(ending: Outcome["ending"], terminalId: string | undefined, nextOffset: number | undefined): string {
  const where = terminalId === undefined ? "" : ` in terminal ${terminalId}`;
  if (typeof ending === "number") return `Exit code ${ending}${where}.`;
  if (ending === "running") return `Running${where}. read_output with offset ${nextOffset} gives what follows.`;
  const ended = terminalId === undefined ? "its processes were" : "all of the terminal's processes were";
  return `Timed out after ${ending.timeoutMs} ms${where}, and ${ended} ended. Raise timeoutMs, or use background.`;
}
