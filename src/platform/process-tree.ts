import { execFile } from "node:child_process";
import { randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { backoffMs } from "../async/backoff.js";
import { succeeds } from "./files.js";
import { type ProcessEntry, type ProcessReader, readProcessTable, withDescendants } from "./process-table.js";
import { holdWatchdog, OUR_TAG, releaseWatchdog, unwatchGroup, watchGroup } from "./watchdog.js";

const TAG_VARIABLE = "PROCESS_TREE";
const DEFAULT_GRACE_MS = 1000;
const KILL_TIMEOUT_MS = 2000;
const MAX_KILL_ROUNDS = 100;
const LINGER_CHECK_MS = 1000;
const lingerChecks = new Map<number, NodeJS.Timeout>();

/**
 * A process with all that it starts. Members are known by their process group, by their parents, and by a tag in
 * their environment, which still tells once a daemon has left both. A tree includes the branches made from it.
 */
export class ProcessTree {
  readonly #trunk: ProcessTree | undefined;
  readonly #tag: string;
  readonly #groups = new Set<number>();
  /** These find members that neither a group nor the tag gives away. */
  readonly #locators = new Set<ProcessReader>();
  /** These read the places where members may be: the machine, or sandboxes. */
  readonly #enclosures = new Set<ProcessReader>();
  #lingering: AbortController | undefined;

  constructor(trunk?: ProcessTree) {
    this.#trunk = trunk;
    this.#tag = `${trunk ? trunk.#tag : OUR_TAG}${randomBytes(4).toString("hex")}.`;
  }

  /** The tree that this one is a branch of, or else itself. */
  get trunk(): ProcessTree {
    return this.#trunk ?? this;
  }

  /** The environment for a process that is about to join. From now until `end`, the tree cannot outlive this process. */
  admit(env: Readonly<NodeJS.ProcessEnv>, enclosure: ProcessReader = readProcessTable): NodeJS.ProcessEnv {
    for (const tree of this.#lineage()) tree.#enclosures.add(enclosure);
    holdWatchdog(this.trunk);
    // A gateway that another one started stays part of that one's tree.
    return { ...env, [TAG_VARIABLE]: [process.env[TAG_VARIABLE], this.#tag].filter(Boolean).join(",") };
  }

  /** Adds the group that `leader` leads. It is dropped as soon as it is empty, since its number may then be reused. */
  addGroup(leader: number, exited: Promise<unknown>): void {
    for (const tree of this.#lineage()) tree.#groups.add(leader);
    watchGroup(leader);
    const dropWhenEmpty = (): void => {
      if (process.platform !== "win32" && this.#groups.has(leader) && send(-leader, 0)) {
        lingerChecks.set(leader, setTimeout(dropWhenEmpty, LINGER_CHECK_MS).unref());
      } else this.#dropGroup(leader);
    };
    void exited.then(dropWhenEmpty);
  }

  /** The trunk uses `locator` until the process has exited; this tree does for good. */
  addLocator(locator: ProcessReader, exited: Promise<unknown>): void {
    for (const tree of this.#lineage()) tree.#locators.add(locator);
    void exited.then(() => this.#trunk && this.#trunk.#locators.delete(locator));
  }

  /** @param known Earlier members, which count even if they have since lost their parent. */
  async members(known: readonly ProcessEntry[] = []): Promise<ProcessEntry[]> {
    if (process.platform === "win32") {
      return [...this.#groups].map((pid) => ({ pid, parent: process.pid, group: pid, started: "", environment: "" }));
    }
    const enclosures = this.#enclosures.has(readProcessTable) ? [readProcessTable] : [...this.#enclosures];
    const table = (await Promise.all(enclosures.map((read) => read().catch(() => [])))).flat();
    const located = await Promise.all([...this.#locators].map((locate) => locate()));
    const starts = new Map([...known, ...located.flat()].map(({ pid, started }) => [pid, started]));
    return withDescendants(
      table,
      ({ pid, group, started, environment }) =>
        this.#groups.has(group) || starts.get(pid) === started || environment.includes(this.#tag),
    );
  }

  /** Asks every member to end, and kills those that are left after `graceMs`. */
  async end(graceMs = DEFAULT_GRACE_MS): Promise<void> {
    let left = await this.members();
    await signalAll(left, "SIGTERM");
    const deadline = performance.now() + graceMs;
    for (let round = 0; left.length > 0 && performance.now() < deadline + KILL_TIMEOUT_MS; round++) {
      if (performance.now() >= deadline) await signalAll(left, "SIGKILL");
      await sleep(backoffMs(round, 2, 100));
      left = await this.members(left);
    }
    for (const group of this.#groups) {
      // This holds even where the process table cannot be read.
      if (process.platform !== "win32") send(-group, "SIGKILL");
      this.#dropGroup(group);
    }
    this.#lingering?.abort();
    await releaseWatchdog(this);
  }

  /** Lets the watchdog go once the last member has ended by itself. */
  async forgetWhenEmpty(): Promise<void> {
    const { signal } = (this.#lingering ??= new AbortController());
    while (!signal.aborted && (await this.members().catch(() => [this])).length > 0)
      await sleep(5 * LINGER_CHECK_MS, null, { ref: false, signal }).catch(() => {});
    await releaseWatchdog(this);
  }

  #lineage(): ProcessTree[] {
    return this.#trunk ? [this, this.#trunk] : [this];
  }

  #dropGroup(group: number): void {
    for (const tree of this.#lineage()) tree.#groups.delete(group);
    clearTimeout(lingerChecks.get(group));
    lingerChecks.delete(group);
    unwatchGroup(group);
  }
}

/** Kills what `read` finds, again and again until nothing is left, since a process may have forked meanwhile. */
export async function killAll(read: ProcessReader): Promise<void> {
  for (let round = 0; round < MAX_KILL_ROUNDS; round++) {
    const left = await read();
    if (left.length === 0) return;
    await signalAll(left, "SIGKILL");
  }
}

export async function signalAll(processes: readonly ProcessEntry[], signal: NodeJS.Signals): Promise<void> {
  for (const { pid } of processes) {
    if (process.platform !== "win32") send(pid, signal);
    else await new Promise((done) => execFile("taskkill", ["/T", "/F", "/PID", `${pid}`], { windowsHide: true }, done));
  }
}

export function send(target: number, signal: NodeJS.Signals | 0): boolean {
  return succeeds(() => process.kill(target, signal));
}
