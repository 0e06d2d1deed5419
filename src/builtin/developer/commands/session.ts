import { randomBytes } from "node:crypto";
import type { Readable } from "node:stream";
import PQueue from "p-queue";
import { within } from "../../../async/time.js";
import { Failure } from "../../../errors.js";
import { ProcessTree } from "../../../platform/process-tree.js";
import { hostRunner, type Job, type JobLaunch, type Runner } from "../../../platform/runner.js";
import { ensureTempDir, removeTempDir, tempDirFor } from "../../../platform/temp.js";
import { type Terms, whyRootIsForbidden } from "../../../sandbox/allowance.js";
import type { CommandWatch } from "../../../sandbox/command-watch.js";
import { holdSandbox, type SandboxHold } from "../../../sandbox/index.js";
import type { ToolCall } from "../../server.js";
import { addProcessOwner } from "../processes/session-processes.js";
import { GRACE_MS } from "./bash.js";
import { EnvSecrets } from "./env-files/index.js";
import { SecretSet } from "./env-files/redactor.js";
import { MIN_LENGTH } from "./env-files/values.js";
import { Notices, type Subject } from "./notices.js";
import { type DiskBudget, KEPT_BYTES, OutputLog } from "./output-log.js";
import type { CommandRunner } from "./runner.js";
import { type Start, StartedCommands, whyLineIsForbidden } from "./started-commands.js";
import { StateLost, Terminal } from "./terminal.js";

const MAX_TERMINALS = 32;
const MAX_OUTPUTS = 16;
const DISK_BYTES = 512 << 20;

/** What one session's commands keep: processes, terminals, long outputs and the hold on its sandbox. */
export class Session {
  readonly #tree = new ProcessTree();
  readonly #forgetTree: () => void;
  /** This is not the session's TMPDIR, since its commands can write there. */
  readonly #directory = tempDirFor(randomBytes(8).toString("hex"));
  readonly #host = hostRunner(this.#directory);
  readonly #budgets: readonly DiskBudget[];
  readonly #starting = new Set<Promise<unknown>>();
  readonly #streams = new Set<Readable>();
  /** The values that the session's `env` has had, since a command line may hold one. */
  readonly #envValues = new SecretSet();
  #hold: SandboxHold | undefined;
  #isEnded = false;
  #terms: Terms | undefined;
  readonly #policyChanges = new PQueue({ concurrency: 1 });
  readonly secrets = new EnvSecrets();
  readonly notices = new Notices();
  readonly started = new StartedCommands();
  readonly terminals = new Map<string, Terminal>();
  /** Oldest first. */
  readonly outputs = new Map<string, OutputLog>();

  constructor(
    private readonly leaseId: string,
    sharedBudget: DiskBudget,
  ) {
    this.#forgetTree = addProcessOwner(leaseId, {
      tree: this.#tree,
      redact: (text) => this.#envValues.redact(this.secrets.redact(text)),
      runningCommands: () =>
        [...this.terminals.values()].flatMap(({ id, running, lastCommand = "" }) =>
          running ? { terminalId: id, command: lastCommand, startedAt: running.startedAt } : [],
        ),
      mayHaveJobs: () => this.started.mayHaveJobs,
    });
    this.#budgets = [{ left: DISK_BYTES }, sharedBudget];
  }

  async runner(wanted: Omit<CommandRunner, "sandbox" | "start" | "watch">): Promise<CommandRunner> {
    const { context, env, isolation } = wanted;
    // A change that is under way does not know of this command, and may yet end its terminal or its sandbox.
    await this.#policyChanges.onIdle();
    this.#checkAlive();
    for (const text of Object.values(context.env ?? {})) if (text.length >= MIN_LENGTH) this.#envValues.add({ text });
    const confined = isolation === "sandboxed";
    await this.secrets.prepare(context, confined);
    this.#checkAlive();
    const hold = (this.#hold ??= holdSandbox(this.leaseId));
    const sandbox = confined ? await hold.current(context, env) : undefined;
    const base = sandbox ?? hold.unconfined(context, this.#host);
    try {
      if (!confined) ensureTempDir(context.tempDir);
    } catch (error) {
      // On a full disk, a command is how one makes room.
      if (error instanceof Failure) throw error;
    }
    return {
      ...wanted,
      sandbox,
      start: (launch, tree) => this.#start(base, launch, tree),
      watch: () => base.watch(),
    };
  }

  /** Ends the processes that a new policy forbids. An idle terminal keeps its state, and gets a new shell when it is used. */
  applyPolicy(terms: Terms): Promise<void> {
    this.#terms = terms;
    return this.#policyChanges.add(() => this.#endForbidden(terms));
  }

  /** No call waits for this command any more, so a policy that came meanwhile now applies to it. */
  stopAwaiting(start: Start): void {
    start.isAwaited = false;
    if (this.started.hasSpared && this.#terms) this.applyPolicy(this.#terms).catch(() => {});
  }

  /** Says why a terminal is not as the session left it, unless the session has been told already. */
  async whyLost(id: string, call: ToolCall): Promise<string | undefined> {
    await this.#policyChanges.onIdle();
    const recorded = this.terminals.get(id)?.isRecorded ? undefined : await call.terminals.whyLost(id);
    // Another call may have opened it meanwhile, and the record is then its own.
    const terminal = this.terminals.get(id);
    return terminal?.isRecorded ? terminal.loss : recorded;
  }

  /** Throws `state_lost`, once. */
  async checkNotLost(id: string, call: ToolCall): Promise<void> {
    const reason = await this.whyLost(id, call);
    if (reason === undefined) return;
    await this.forgetTerminal(id, call);
    throw new StateLost(id, reason);
  }

  /** Closes a terminal, so that its name can be used afresh without a word. */
  async forgetTerminal(id: string, call: ToolCall): Promise<void> {
    const terminal = this.terminals.get(id);
    await Promise.all([
      terminal && this.closeTerminal(terminal),
      terminal?.isForOneCommand || call.terminals.remove(id),
    ]);
  }

  /** Call this for every result: it undoes what must not stay, finds new secrets, and gives what the model should be told. */
  async notesAbout(subject: Subject | undefined, watch: CommandWatch | undefined, call: ToolCall): Promise<string[]> {
    await Promise.all([subject && this.notices.collect(subject, watch), this.secrets.refresh()]);
    return call.signal.aborted ? [] : this.notices.deliver(subject, call);
  }

  /** A tree for one command or terminal, which also ends with the session. */
  branch(): ProcessTree {
    return new ProcessTree(this.#tree);
  }

  /** @param id Absent for a terminal that serves one background command. */
  openTerminal(id: string | undefined, home: Terminal["home"]): Terminal {
    this.#checkAlive();
    const name = id ?? `term_${randomBytes(4).toString("hex")}`;
    const terminal = new Terminal(name, home, id === undefined, this.newLog("last"), this.branch(), this.secrets);
    this.terminals.set(name, terminal);
    return terminal;
  }

  /** Forgets the oldest finished background command if it must. What that left running goes on. */
  makeRoomForTerminal(): void {
    if (this.terminals.size < MAX_TERMINALS) return;
    const spent = [...this.terminals.values()].find((each) => each.isForOneCommand && each.lastExitCode !== undefined);
    if (!spent) throw new Failure("busy", `This session has ${MAX_TERMINALS} terminals. End one with close_terminal.`);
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
      if (this.outputs.size < MAX_OUTPUTS && this.#budgets.every(({ left }) => left >= KEPT_BYTES)) break;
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
    // A terminal collects what its command did once it has seen that end.
    await Promise.all(
      [...this.terminals.values()].map(async ({ running }) => running && within(GRACE_MS, running.done)),
    );
    await this.notices.close();
    await this.#hold?.release();
    this.#forgetTree();
    this.secrets.close();
    for (const stream of this.#streams) stream.destroy();
    for (const log of [...this.outputs.values(), ...[...this.terminals.values()].map(({ log }) => log)]) log.discard();
    await removeTempDir(this.#directory);
  }

  async #endForbidden(terms: Terms): Promise<void> {
    const forbidden = await this.started.takeForbidden(terms);
    const terminals = [...this.terminals.values()];
    for (const terminal of terminals.filter((each) => !each.isForOneCommand && each.loss === undefined)) {
      const refusals = await Promise.all(terminal.definitions.map((line) => whyLineIsForbidden(line, terms)));
      // A command that is cut short takes with it any change that it had made to the directory or the variables.
      const interruption = terminal.running && forbidden.get(terminal.tree);
      const reason = whyRootIsForbidden(terminal.home.root, terms) ?? interruption ?? refusals.find(Boolean);
      if (reason === undefined) continue;
      terminal.loss = `the policy changed (${reason})`;
      if (!terminal.running) forbidden.set(terminal.tree, reason);
    }
    const endings = [...forbidden].map(async ([tree, reason]) => {
      const terminal = terminals.find((each) => each.tree === tree);
      const wasBusy = terminal ? await terminal.hasJobs() : (await tree.members()).length > 0;
      const note = `Its processes were ended, because the policy changed: ${reason}.`;
      if (wasBusy) this.notices.add(terminal ?? tree, { notes: [note], facts: {} });
      await (terminal ? terminal.stop() : tree.end(GRACE_MS));
    });
    await Promise.all(endings);
    // A daemon may have left its command's tree, though it cannot leave its sandbox.
    if (!this.started.hasSpared) await this.#hold?.closeForbidden(terms);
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
    if (this.#isEnded) throw new Failure("not_found", "Nothing was run: the session ended, or its root changed.");
  }
}
