import { shellWord } from "../../../platform/programs.js";
import type { Job } from "../../../platform/runner.js";
import { wholeTurn } from "../../../time.js";
import { exitCodeOf } from "./bash.js";

const LARGEST_REPORT = 4 << 20;
const isWindows = process.platform === "win32";

/** What a terminal's bash is started with. It keeps the driver out of process listings. */
export const BOOTSTRAP = 'IFS= read -r -d "" __wg; eval "$__wg" # terminal';

/**
 * Runs under bash 3.2. Each command comes on stdin between two NULs, so input that a program left unread is dropped and
 * never run. After each, descriptor 3 gets the status, the directory, and a script that would rebuild the shell's state.
 * On Windows bash inherits no descriptor 3, so there stderr joins stdout and its pipe carries the reports.
 */
const DRIVER = String.raw`
exec 98<&0 ${isWindows ? "99>&2 2>&1" : "99>&3 3>&-"}
shopt -s expand_aliases
trap 'continue 1000' INT
__wg_return() { return "$1"; }
__wg_report() (
  __wg_options=$(builtin set +o)
  builtin set +euvx
  builtin printf '%s\0' "$1"
  builtin pwd ${isWindows ? "-W" : "-P"} || builtin printf '%s\n' "$PWD"
  builtin printf '\0'
  builtin shopt -p
  IFS=$'\n'
  for __wg in $(builtin compgen -v); do
    case $__wg in
      BASH* | __wg* | _ | IFS | PWD | PROCESS_TREE | FUNCNAME | GROUPS | DIRSTACK | PIPESTATUS | SHELLOPTS) ;;
      UID | EUID | PPID | LINENO | HISTCMD | SECONDS | RANDOM | SRANDOM | EPOCH*) ;;
      *) builtin declare -p "$__wg" ;;
    esac
  done
  builtin declare -f
  builtin alias -p
  builtin umask -p
  builtin printf '%s\0' "$__wg_options"
)
while { __wg_report "$?" >&99 || :; IFS= builtin read -r -d '' -u 98 __wg && IFS= builtin read -r -d '' -u 98 __wg; } 2>/dev/null
do builtin eval "$__wg" 98<&- 99>&-
done`;

export interface Report {
  readonly exitCode: number;
  /** Both are absent when the shell itself has exited. */
  readonly directory?: string;
  readonly state?: string;
}

/** One bash process that runs commands one after another. */
export class Shell {
  readonly #job: Job;
  #onReport: ((report: Report) => void) | undefined;
  #onExit: (() => void) | undefined;
  #lastExitCode = 0;
  #hasExited = false;

  constructor(job: Job, onOutput: (name: "stdout" | "stderr", chunk: Buffer) => void) {
    this.#job = job;
    job.stdout.on("data", (chunk: Buffer) => onOutput("stdout", chunk));
    if (!isWindows) job.stderr.on("data", (chunk: Buffer) => onOutput("stderr", chunk));
    let unread = "";
    (isWindows ? job.stderr : job.reports)?.setEncoding("utf8").on("data", (text: string) => {
      unread += unread.length < LARGEST_REPORT ? text : text.replace(/[^\0]/g, "");
      const [status, directory = "", state, rest] = text.includes("\0") ? unread.split("\0") : [];
      if (rest === undefined) return;
      const isWhole = unread.length < LARGEST_REPORT;
      unread = "";
      this.#lastExitCode = Number(status);
      this.#onReport?.({ exitCode: Number(status), directory: directory.slice(0, -1), state: isWhole ? state : "" });
    });
    void job.exited.then(() => {
      this.#hasExited = true;
      this.#onExit?.();
    });
  }

  get takesInput(): boolean {
    return !this.#hasExited && this.#job.stdin.writable;
  }

  get unreadInput(): number {
    return this.#job.stdin.writableLength;
  }

  /** Gets it ready, with the state and in the directory of the shell that it replaces. */
  async begin(earlier: { directory: string; state: string } | undefined): Promise<Report> {
    const first = await this.#send(`${DRIVER}\0`);
    if (earlier === undefined || first.directory === undefined) return first;
    const forget = 'for __wg in $(compgen -e); do case $__wg in PROCESS_TREE | PWD) ;; *) unset "$__wg" ;; esac; done';
    const rebuild = earlier.state === "" ? ":" : `${forget}; eval ${shellWord(earlier.state)}`;
    return this.#send(`\0{ cd -- ${shellWord(earlier.directory)}; ${rebuild}; } >/dev/null 2>&1 </dev/null; :\0`);
  }

  /** @param options.directory Where to run it. The shell comes back afterwards, unless the command moved it. */
  run(command: string, options: { takesInput: boolean; directory?: string }): Promise<Report> {
    const stdin = options.takesInput ? "" : " </dev/null";
    const run = `{ __wg_return ${this.#lastExitCode} && :; } 2>/dev/null; builtin eval -- ${shellWord(command)}${stdin}`;
    if (options.directory === undefined) return this.#send(`\0${run}\0`);
    const there = shellWord(options.directory);
    const back = `__wg=$?; [ "$PWD" != ${there} ] || builtin cd -- "$__wg_from"; __wg_return "$__wg"`;
    return this.#send(`\0__wg_from=$PWD; builtin cd -- ${there} && { ${run}; ${back}; }\0`);
  }

  write(input: string): void {
    this.#job.stdin.write(input);
  }

  /** The running command sees the end of its input, and then the shell exits. What it left running goes on. */
  endInput(): void {
    this.#job.stdin.end();
  }

  async #send(record: string): Promise<Report> {
    const report = await new Promise<Report | undefined>((resolve) => {
      this.#onReport = resolve;
      // A last report may still be in its pipe.
      this.#onExit = () => void wholeTurn().then(() => resolve(undefined));
      if (this.#hasExited) this.#onExit();
      else this.write(record);
    });
    await wholeTurn();
    return report ?? { exitCode: exitCodeOf(await this.#job.exited) };
  }
}
