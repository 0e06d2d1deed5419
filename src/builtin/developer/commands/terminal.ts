import { isDeepStrictEqual } from "node:util";
import PQueue from "p-queue";
import { Failure } from "../../../errors.js";
import { type ProcessTree, signalAll } from "../../../platform/process-tree.js";
import { directoryOfReader } from "../../../platform/working-directory.js";
import type { CommandWatch } from "../../../sandbox/command-watch.js";
import { realDirectoryIfAny } from "../../../session/directory.js";
import { bashLaunch, GRACE_MS } from "./bash.js";
import type { Capture } from "./capture.js";
import type { EnvSecrets } from "./env-files/index.js";
import { followOutput, OutputFilter } from "./output-filter.js";
import type { OutputLog } from "./output-log.js";
import type { CommandRunner } from "./runner.js";
import { BOOTSTRAP, type Report, type RunOptions, Shell, withReports } from "./shell.js";
import type { ShellState } from "./shell-state.js";
import type { Start } from "./started-commands.js";

const PLAIN_EXIT = /^\s*exit(?:\s+\d+)?\s*;?\s*$/;
/** A line with this may give a name a meaning that outlasts the line. */
const DEFINES = /\b(?:alias|trap|hash|enable|function)\s|\(\s*\)\s*[{(]/;
const MAX_DEFINITIONS = 64;

export interface StartOptions extends RunOptions {
  readonly capture?: Capture;
}

export interface Running {
  readonly takesInput: boolean;
  readonly tty: boolean;
  readonly startedAt: number;
  /** The exit code. Never rejects. */
  readonly done: Promise<number>;
}

/** A command cannot run, because the terminal is not as the last one left it. */
export class StateLost extends Failure {
  constructor(terminalId: string, reason: string) {
    super(
      "state_lost",
      `Nothing was run: terminal '${terminalId}' has lost its directory and variables, because ${reason}. ` +
        "Its next command starts afresh in the session's working directory, so change directory and set variables again first.",
      { terminalId, reason },
    );
  }
}

/**
 * A named shell. Its process is replaced when it is ended for a timeout, dies of `set -e`, or sits in a sandbox whose
 * rules have lapsed, and the new one takes up the directory and variables.
 */
export class Terminal {
  #shell: Shell | undefined;
  #state: ShellState | undefined;
  #isClosed = false;
  #stopping: Promise<unknown> = Promise.resolve();
  readonly commandQueue = new PQueue({ concurrency: 1 });
  /** Keeps input to a running command in the order in which it was sent. */
  readonly inputQueue = new PQueue({ concurrency: 1 });
  /** What started its latest command. */
  runner: CommandRunner | undefined;
  /** Whether a command has been let into it, so that its name is on record. */
  isRecorded = false;
  /** Watches the running command. */
  watch: CommandWatch | undefined;
  /** Why it can run nothing more. The next command is told so. */
  loss: string | undefined;
  /** The lines that may have defined a function, alias or trap, which new command rules would not see through. */
  definitions: Pick<Start, "command" | "context">[] = [];
  /** A line may have changed what variables mean in it, so command rules follow none. */
  isAltered = false;
  /** Offsets in its log: where a wait with no offset begins to look, and how far results have shown it. */
  readonly read = { from: 0, upTo: 0 };
  readonly filter: OutputFilter;
  /** Gets the output too, while a call waits for it. */
  capture: Capture | undefined;
  directory: string;
  running: Running | undefined;
  lastCommand: string | undefined;
  lastExitCode: number | undefined;
  /** The start of a line that was typed at its prompt. */
  typed = "";

  constructor(
    readonly id: string,
    /** Where it started, which decides its sandbox. */
    readonly home: { readonly root: string | undefined; readonly workingDir: string },
    /** It was made for one background command, and has no prompt after that. */
    readonly isForOneCommand: boolean,
    readonly log: OutputLog,
    readonly tree: ProcessTree,
    secrets: EnvSecrets,
  ) {
    this.directory = home.workingDir;
    this.filter = new OutputFilter(secrets, (name, chunk) => {
      log.append(chunk);
      this.capture?.push(name, chunk);
    });
  }

  /** Where input would take effect now. A running command may have moved, and a folder may have been renamed. */
  async locate(): Promise<string> {
    const found = this.#shell?.takesInput ? await directoryOfReader(await this.tree.members()) : undefined;
    if (!this.running) this.directory = found ?? this.directory;
    return found ?? this.directory;
  }

  /** Whether anything but its idle shell is running. */
  async hasJobs(): Promise<boolean> {
    return this.running !== undefined || (await this.tree.members()).length > (this.#shell?.takesInput ? 1 : 0);
  }

  /** Starts a command in the idle terminal. */
  async start(command: string, runner: CommandRunner, options: StartOptions): Promise<Running> {
    const { takesInput, tty = false } = options;
    const shell = await this.#shellIn(runner);
    const report = shell.run(command, options);
    // What earlier jobs have printed is no part of this command's result.
    this.filter.end();
    this.filter.isTty = tty;
    this.read.from = this.read.upTo = this.log.end;
    [this.lastCommand, this.lastExitCode, this.capture] = [command, undefined, options.capture];
    if (DEFINES.test(command))
      this.definitions = [...this.definitions, { command, context: runner.context }].slice(-MAX_DEFINITIONS);
    const finish = (ended: Report): number => {
      this.filter.end();
      this.#remember(shell, ended);
      if (!tty && PLAIN_EXIT.test(command))
        [this.#state, this.directory, this.definitions, this.isAltered] = [undefined, this.home.workingDir, [], false];
      if (this.isForOneCommand) shell.endInput();
      [this.running, this.lastExitCode] = [undefined, ended.exitCode];
      return ended.exitCode;
    };
    const done = report.then(finish, () => finish({ exitCode: 1 }));
    return (this.running = { takesInput, tty, startedAt: Date.now(), done });
  }

  /** Gives text to a command, if that is still the one running. */
  write(reader: Running, input: string, maxUnread: number): void {
    if (this.running !== reader || !reader.takesInput || !this.#shell?.takesInput) {
      throw new Failure("busy", `Nothing in terminal '${this.id}' takes input now. See read_output.`);
    }
    if (this.#shell.unreadInput > maxUnread) {
      throw new Failure("busy", `The command in terminal '${this.id}' is not reading its input. This was not sent.`);
    }
    // The Enter key sends a carriage return, and programs that read single keys know only that.
    this.#shell.write(reader.tty ? input.replace(/\r?\n/g, "\r") : input);
  }

  endInput(): void {
    this.#shell?.endInput();
  }

  async interrupt(reader: Running): Promise<void> {
    if (this.running === reader) await signalAll(await this.tree.members(), "SIGINT");
  }

  /** Ends all of its processes. It can still be used. */
  async stop(): Promise<void> {
    this.#shell = undefined;
    const ending = this.tree.end(GRACE_MS);
    this.#stopping = Promise.allSettled([this.#stopping, ending]).then(() => {});
    await ending;
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    await this.stop();
    this.log.discard();
  }

  async #shellIn(runner: CommandRunner): Promise<Shell> {
    // Until the last of the old processes has gone, a new shell would be killed with them.
    await this.#stopping;
    this.#checkOpen();
    const earlier = this.runner;
    this.runner = runner;
    if (this.#shell?.takesInput && earlier && isSameKind(earlier, runner)) return this.#shell;
    this.#shell?.endInput();
    if (this.#state?.latest === "")
      throw new StateLost(this.id, "its shell had to be replaced, and its variables were too large to carry over");
    const job = withReports(await runner.start({ ...bashLaunch(BOOTSTRAP, runner), streams: "all" }, this.tree));
    const caughtUp = followOutput(job, (name, chunk) => {
      this.filter.push(name, chunk);
      this.capture?.progress?.push(name, chunk);
    });
    const shell = (this.#shell = new Shell(job, runner.env, caughtUp));
    if (this.#isClosed) await this.stop();
    const { directory } = this;
    const isNew = this.#state === undefined && directory === runner.workingDir;
    this.#remember(shell, await shell.begin(isNew ? undefined : { directory, state: this.#state }));
    this.#checkOpen();
    if (isNew || this.directory === directory) return shell;
    if (runner.sandbox && realDirectoryIfAny(directory) === directory)
      throw new StateLost(this.id, `it was in ${directory}, which the sandbox no longer shows`);
    throw new Failure(
      "directory_invalid",
      `Nothing was run: the directory of terminal '${this.id}', ${directory}, is gone. It is now in ${this.directory}.`,
    );
  }

  #remember(shell: Shell, { directory, state }: Report): void {
    this.directory = directory ?? this.directory;
    if (state !== undefined) this.#state = { initial: shell.initialState, latest: state };
  }

  #checkOpen(): void {
    if (this.#isClosed) throw new Failure("not_found", `Terminal '${this.id}' has been closed.`);
  }
}

/** Whether a shell that was started by one runner can run a command that is meant for the other. */
function isSameKind(one: CommandRunner, other: CommandRunner): boolean {
  return (
    one.sandbox === other.sandbox &&
    isDeepStrictEqual([one.withheld, one.context.env ?? {}], [other.withheld, other.context.env ?? {}])
  );
}
