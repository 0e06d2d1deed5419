import { Readable } from "node:stream";
import { shellWord } from "../../../platform/programs.js";
import { inPseudoTerminal } from "../../../platform/pseudo-terminal.js";
import type { Job } from "../../../platform/runner.js";
import { SYSTEM } from "../../../platform/traits.js";
import { wholeTurn } from "../../../async/time.js";
import { evalOnTty, exitCodeOf } from "./bash.js";
import { MARK, restoringScript, type ShellState } from "./shell-state.js";

const MAX_REPORT = 4 << 20;
const REPORT_FIELDS = 3;
/** Stands for the status in the report of a command's own shell, on a pseudo-terminal. */
const FROM_TTY = "tty";

/** On Windows bash inherits no descriptor 3, so there stderr joins stdout and its pipe carries the reports. */
export function withReports(job: Job): Job {
  return SYSTEM.passesDescriptors ? job : { ...job, stderr: Readable.from([]), reports: job.stderr };
}

/** What a terminal's bash is started with. It keeps the driver out of process listings. */
export const BOOTSTRAP = 'IFS= read -r -d "" __wg; eval "$__wg" # terminal';

/** `__wg_report` prints a status, the directory, and the shell's state, for shell-state.ts to read. */
const FUNCTIONS = String.raw`
__wg_return() { return "$1"; }
__wg_report() (
  __wg_options=$(builtin set +o)
  builtin set +euvx
  builtin printf '%s\0' "$1"
  builtin pwd ${SYSTEM.pwdFlag} || builtin printf '%s\n' "$PWD"
  builtin printf '\0'
  IFS=$'\n'
  for __wg in $(builtin compgen -v); do
    case $__wg in
      BASH* | __wg* | _ | IFS | PWD | PROCESS_TREE | FUNCNAME | GROUPS | DIRSTACK | PIPESTATUS | SHELLOPTS | SHLVL) ;;
      UID | EUID | PPID | LINENO | HISTCMD | SECONDS | RANDOM | SRANDOM | EPOCH*) ;;
      *) builtin printf '%s\n' "${MARK}$__wg"; builtin declare -p "$__wg" ;;
    esac
  done
  builtin printf '%s\n' '${MARK}'
  builtin shopt -p
  builtin declare -f
  builtin alias -p
  builtin umask -p
  builtin printf '%s\0' "$__wg_options"
)`;

/**
 * Runs under bash 3.2. Each command comes on stdin between two NULs, so input that a program left unread is dropped and
 * never run. After each, descriptor 3 gets a report. A command on a pseudo-terminal gets it as descriptor 95.
 */
const DRIVER = String.raw`
exec 98<&0 ${SYSTEM.passesDescriptors ? "99>&3 3>&-" : "99>&2 2>&1"}
shopt -s expand_aliases
trap 'continue 1000' INT
${FUNCTIONS}
while { __wg_report "$?" >&99 || :; IFS= builtin read -r -d '' -u 98 __wg && IFS= builtin read -r -d '' -u 98 __wg; } 2>/dev/null
do case $__wg in
  "#${FROM_TTY}"*) builtin eval "$__wg" 95>&99 98<&- 99>&- ;;
  *) builtin eval "$__wg" 98<&- 99>&- ;;
esac
done`;

export interface RunOptions {
  readonly takesInput: boolean;
  /** Where to run it. The shell comes back afterwards, unless the command moved it. */
  readonly directory?: string;
  readonly tty?: boolean;
}

export interface Report {
  readonly exitCode: number;
  /** Both are absent when the shell itself has exited. */
  readonly directory?: string;
  /** Empty if it was too large to keep. */
  readonly state?: string;
}

/** One bash process that runs commands one after another. */
export class Shell {
  #onReport: ((report: Report) => void) | undefined;
  #onExit: (() => void) | undefined;
  #lastExitCode = 0;
  #state = "";
  #ttyReport: Report | undefined;
  #hasExited = false;
  /** Its state before any command. */
  initialState = "";

  constructor(
    private readonly job: Job,
    private readonly env: Readonly<NodeJS.ProcessEnv>,
    /** Waits until the output that the shell has written so far has been read. */
    private readonly caughtUp: () => Promise<void>,
  ) {
    let fields = [""];
    job.reports?.setEncoding("utf8").on("data", (text: string) => {
      for (const [index, part] of text.split("\0").entries()) {
        if (index > 0 && fields.push("") > REPORT_FIELDS) {
          this.#takeReport(fields);
          fields = [""];
        }
        if ((fields.at(-1)?.length ?? 0) < MAX_REPORT) fields.push(`${fields.pop()}${part}`);
      }
    });
    void job.exited.then(() => {
      this.#hasExited = true;
      this.#onExit?.();
    });
  }

  get takesInput(): boolean {
    return !this.#hasExited && this.job.stdin.writable;
  }

  get unreadInput(): number {
    return this.job.stdin.writableLength;
  }

  /** Gets it ready, with the state and in the directory of the shell that it replaces. */
  async begin(earlier: { directory: string; state: ShellState | undefined } | undefined): Promise<Report> {
    const first = await this.#send(`${DRIVER}\0`);
    this.initialState = first.state ?? "";
    if (earlier === undefined || first.directory === undefined) return first;
    return this.#restore(earlier.directory, earlier.state);
  }

  /**
   * A command with `tty` runs in a shell of its own, since a shell cannot change its terminal. That shell starts with this
   * one's state, and this one then takes up what the command changed.
   */
  run(command: string, { takesInput, directory, tty }: RunOptions): Promise<Report> {
    const before = this.#state;
    const lastStatus = `{ __wg_return ${this.#lastExitCode} && :; } 2>/dev/null`;
    const at = (code: string): string => {
      if (directory === undefined) return code;
      const back = `__wg=$?; [ "$PWD" != ${shellWord(directory)} ] || builtin cd -- "$__wg_from"; __wg_return "$__wg"`;
      return `__wg_from=$PWD; builtin cd -- ${shellWord(directory)} && { ${code}; ${back}; }`;
    };
    const stdin = takesInput ? "" : " </dev/null";
    if (!tty) return this.#send(`\0${at(`${lastStatus}; builtin eval -- ${shellWord(command)}${stdin}`)}\0`);
    const code = [
      FUNCTIONS,
      quietly(restoringScript({ initial: "", latest: before }, "")),
      at(`${lastStatus}; ${evalOnTty(command)} 95>&-`),
      `{ __wg_status=$?; __wg_report ${FROM_TTY} >&95; builtin exit "$__wg_status"; } 2>/dev/null`,
    ];
    this.#ttyReport = undefined;
    return this.#send(`\0#${FROM_TTY}\n${inPseudoTerminal(code.join("\n"), this.env)}${stdin}\0`).then(
      async (report) => {
        const { directory: moved, state: latest } = this.#ttyReport ?? {};
        if (moved === undefined || !latest || !before || !this.takesInput) return report;
        const restored = await this.#restore(moved, { initial: before, latest }, before);
        this.#lastExitCode = report.exitCode;
        return { ...restored, exitCode: report.exitCode };
      },
    );
  }

  write(input: string): void {
    this.job.stdin.write(input);
  }

  /** The running command sees the end of its input, and then the shell exits. What it left running goes on. */
  endInput(): void {
    this.job.stdin.end();
  }

  #restore(directory: string, state: ShellState | undefined, current = this.initialState): Promise<Report> {
    return this.#send(
      `\0${quietly(`cd -- ${shellWord(directory)}\n${state ? restoringScript(state, current) : ""}`)}\0`,
    );
  }

  #takeReport([status, directory = "", state = ""]: readonly string[]): void {
    const report = {
      exitCode: Number(status),
      directory: directory.slice(0, -1),
      state: state.length < MAX_REPORT ? state : "",
    };
    if (status === FROM_TTY) {
      this.#ttyReport = report;
      return;
    }
    [this.#lastExitCode, this.#state] = [report.exitCode, report.state];
    this.#onReport?.(report);
  }

  async #send(record: string): Promise<Report> {
    const report = await new Promise<Report | undefined>((resolve) => {
      this.#onReport = resolve;
      // A last report may still be in its pipe.
      this.#onExit = () => void wholeTurn().then(() => resolve(undefined));
      if (this.#hasExited) this.#onExit();
      else this.write(record);
    });
    await this.caughtUp();
    return report ?? { exitCode: exitCodeOf(await this.job.exited) };
  }
}

function quietly(script: string): string {
  return `{ eval ${shellWord(script)}; } >/dev/null 2>&1 </dev/null; :`;
}
