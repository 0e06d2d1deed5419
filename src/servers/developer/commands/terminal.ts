import { Failure } from "../../../errors.js";
import { type ProcessTree, signalAll } from "../../../platform/process-tree.js";
import { BOOTSTRAP, type Report, Shell } from "./shell.js";
import { bashLaunch, GRACE_MS } from "./bash.js";
import type { Capture } from "./capture.js";
import type { OutputLog } from "./output-log.js";
import type { Place } from "./place.js";

const PLAIN_EXIT = /^\s*exit(?:\s+\d+)?\s*;?\s*$/;

export interface Running {
  readonly takesInput: boolean;
  /** The exit code. Never rejects. */
  readonly done: Promise<number>;
}

/**
 * A named shell. Its process is replaced when it is ended for a timeout, dies of `set -e`, or sits in a sandbox whose
 * rules have lapsed, and the new one takes up the directory and variables.
 */
export class Terminal {
  readonly #tree: ProcessTree;
  #shell: Shell | undefined;
  #state: string | undefined;
  #turn: Promise<unknown> = Promise.resolve();
  #waiting = 0;
  #isClosed = false;
  sandbox: Place["sandbox"];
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
    tree: ProcessTree,
  ) {
    this.#tree = tree;
    this.directory = home.workingDir;
  }

  get isUnused(): boolean {
    return this.#waiting === 0 && this.lastCommand === undefined;
  }

  /** Runs `work` once those before it are done. */
  inTurn<T>(work: () => Promise<T>): Promise<T> {
    this.#waiting++;
    const result = this.#turn.then(work).finally(() => this.#waiting--);
    this.#turn = result.catch(() => {});
    return result;
  }

  /** Starts a command in the idle terminal. */
  async start(
    command: string,
    place: Place,
    options: { takesInput: boolean; directory?: string; capture: Capture | undefined },
  ): Promise<Running> {
    const shell = await this.#shellIn(place);
    [this.lastCommand, this.lastExitCode, this.capture] = [command, undefined, options.capture];
    const finish = (report: Report): number => {
      this.#remember(report);
      if (PLAIN_EXIT.test(command)) [this.#state, this.directory] = [undefined, this.home.workingDir];
      if (this.isForOneCommand) shell.endInput();
      [this.running, this.lastExitCode] = [undefined, report.exitCode];
      return report.exitCode;
    };
    const done = shell.run(command, options).then(finish, () => finish({ exitCode: 1 }));
    return (this.running = { takesInput: options.takesInput, done });
  }

  /** Gives text to a command, if that is still the one running. */
  write(reader: Running, input: string, mostUnread: number): void {
    if (this.running !== reader || !reader.takesInput || !this.#shell?.takesInput) {
      throw new Failure("busy", `Nothing in terminal '${this.id}' takes input now. See read_output.`);
    }
    if (this.#shell.unreadInput > mostUnread) {
      throw new Failure("busy", `The command in terminal '${this.id}' is not reading its input. This was not sent.`);
    }
    this.#shell.write(input);
  }

  endInput(): void {
    this.#shell?.endInput();
  }

  async interrupt(): Promise<void> {
    if (this.running) await signalAll(await this.#tree.members(), "SIGINT");
  }

  /** Ends all of its processes. It can still be used. */
  async stop(): Promise<void> {
    this.#shell = undefined;
    await this.#tree.end(GRACE_MS);
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    await this.stop();
    this.log.discard();
  }

  async #shellIn(place: Place): Promise<Shell> {
    this.#checkOpen();
    if (this.#shell?.takesInput && this.sandbox === place.sandbox) return this.#shell;
    this.#shell?.endInput();
    const job = await place.start(
      { ...bashLaunch(BOOTSTRAP, place.workingDir, place.env), streams: "all" },
      this.#tree,
    );
    const shell = new Shell(job, (name, chunk) => {
      this.log.append(chunk);
      this.capture?.push(name, chunk);
    });
    [this.#shell, this.sandbox] = [shell, place.sandbox];
    if (this.#isClosed) await this.stop();
    const { directory } = this;
    const isNew = this.#state === undefined && directory === place.workingDir;
    this.#remember(await shell.begin(isNew ? undefined : { directory, state: this.#state ?? "" }));
    this.#checkOpen();
    if (isNew || this.directory === directory) return shell;
    throw new Failure(
      "directory_invalid",
      `Nothing was run: the directory of terminal '${this.id}', ${directory}, is gone. It is now in ${this.directory}.`,
    );
  }

  #remember({ directory, state }: Report): void {
    this.directory = directory ?? this.directory;
    this.#state = state ?? this.#state;
  }

  #checkOpen(): void {
    if (this.#isClosed) throw new Failure("not_found", `Terminal '${this.id}' has been closed.`);
  }
}
