import { randomBytes } from "node:crypto";
import type { Readable } from "node:stream";
import { Failure } from "../../../errors.js";
import { ProcessTree } from "../../../platform/process-tree.js";
import { hostRunner, type Job, type JobLaunch, type Runner } from "../../../platform/runner.js";
import { ensureTempDir, removeTempDir, tempDirFor } from "../../../platform/temp.js";
import type { Confinement } from "../../../policy/confinement.js";
import { holdSandbox, type SandboxHold } from "../../../sandbox/index.js";
import { recordTree } from "../session-trees.js";
import { GRACE_MS } from "./bash.js";
import { type DiskBudget, KEPT_BYTES, OutputLog } from "./output-log.js";
import type { Place } from "./place.js";
import { Terminal } from "./terminal.js";

const MOST_TERMINALS = 32;
const MOST_OUTPUTS = 16;
const DISK_BYTES = 512 << 20;

/** What one session's commands keep: processes, terminals, long outputs and the hold on its sandbox. */
export class Session {
  readonly #owner: string;
  readonly #tree = new ProcessTree();
  readonly #forgetTree: () => void;
  /** Apart from the session's TMPDIR, which its commands can write. */
  readonly #directory = tempDirFor(randomBytes(8).toString("hex"));
  readonly #host = hostRunner(this.#directory);
  readonly #budgets: readonly DiskBudget[];
  readonly #starting = new Set<Promise<unknown>>();
  readonly #streams = new Set<Readable>();
  #hold: SandboxHold | undefined;
  #isEnded = false;
  readonly terminals = new Map<string, Terminal>();
  /** Oldest first. */
  readonly outputs = new Map<string, OutputLog>();

  constructor(owner: string, sharedBudget: DiskBudget) {
    this.#owner = owner;
    this.#forgetTree = recordTree(owner, this.#tree);
    this.#budgets = [{ left: DISK_BYTES }, sharedBudget];
  }

  async place(confinement: Confinement, workingDir: string, env: NodeJS.ProcessEnv, confined: boolean): Promise<Place> {
    this.#checkAlive();
    const sandbox = confined ? await (this.#hold ??= holdSandbox(this.#owner)).current(confinement, env) : undefined;
    try {
      if (!confined) ensureTempDir(confinement.tempDir);
    } catch (error) {
      // On a full disk, a command is how one makes room.
      if (error instanceof Failure) throw error;
    }
    return { workingDir, env, sandbox, start: (launch, tree) => this.#start(sandbox ?? this.#host, launch, tree) };
  }

  /** A tree for one command or terminal, which also ends with the session. */
  branch(): ProcessTree {
    return new ProcessTree(this.#tree);
  }

  /** @param id Absent for a terminal that serves one background command. */
  openTerminal(id: string | undefined, home: Terminal["home"]): Terminal {
    this.#checkAlive();
    const name = id ?? `term_${randomBytes(4).toString("hex")}`;
    const terminal = new Terminal(name, home, id === undefined, this.newLog("last"), this.branch());
    this.terminals.set(name, terminal);
    return terminal;
  }

  /** Forgets the oldest finished background command if it must. What that left running goes on. */
  makeRoomForTerminal(): void {
    if (this.terminals.size < MOST_TERMINALS) return;
    const spent = [...this.terminals.values()].find((each) => each.isForOneCommand && each.lastExitCode !== undefined);
    if (!spent) throw new Failure("busy", `This session has ${MOST_TERMINALS} terminals. End one with close_terminal.`);
    this.terminals.delete(spent.id);
    spent.log.discard();
  }

  async closeTerminal(terminal: Terminal): Promise<void> {
    if (this.terminals.get(terminal.id) === terminal) this.terminals.delete(terminal.id);
    await terminal.close();
  }

  newLog(keeps: "first" | "last"): OutputLog {
    return new OutputLog(keeps, this.#directory, this.#budgets);
  }

  /** Keeps a long output for `read_output`, and drops older ones to leave room for the next. */
  keepOutput(log: OutputLog): string {
    const id = `out_${randomBytes(4).toString("hex")}`;
    for (const [oldId, old] of this.outputs) {
      if (this.outputs.size < MOST_OUTPUTS && this.#budgets.every(({ left }) => left >= KEPT_BYTES)) break;
      this.outputs.delete(oldId);
      old.discard();
    }
    if (this.#isEnded) log.discard();
    else this.outputs.set(id, log);
    return id;
  }

  async end(): Promise<void> {
    this.#isEnded = true;
    await Promise.allSettled(this.#starting);
    await this.#tree.end(GRACE_MS);
    await this.#hold?.release();
    this.#forgetTree();
    for (const stream of this.#streams) stream.destroy();
    for (const log of [...this.outputs.values(), ...[...this.terminals.values()].map(({ log }) => log)]) log.discard();
    await removeTempDir(this.#directory);
  }

  async #start(runner: Runner, launch: JobLaunch, tree: ProcessTree): Promise<Job> {
    this.#checkAlive();
    const starting = runner.start(launch, tree);
    this.#starting.add(starting);
    const job = await starting.finally(() => this.#starting.delete(starting));
    for (const stream of [job.stdout, job.stderr, job.reports]) {
      if (stream) this.#streams.add(stream.once("close", () => this.#streams.delete(stream)));
    }
    return job;
  }

  #checkAlive(): void {
    if (this.#isEnded)
      throw new Failure("not_found", "Nothing was run: the session ended, or its root or policy changed.");
  }
}
