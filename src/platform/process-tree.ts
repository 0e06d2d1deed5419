import { execFile } from "node:child_process";
import { randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { type ProcessEntry, readProcessTable, withDescendants } from "./process-table.js";
import { dismissWatchdog, OUR_TAG, summonWatchdog, unwatchGroup, watchGroup } from "./watchdog.js";

/** Finds members that neither a group nor the tag gives away. */
export type Locator = (table: readonly ProcessEntry[]) => Promise<ProcessEntry[]>;

const TAG_VARIABLE = "PROCESS_TREE";
const DEFAULT_GRACE_MS = 1000;
const KILL_PATIENCE_MS = 2000;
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
  readonly #locators = new Set<Locator>();
  #lingering: AbortController | undefined;

  constructor(trunk?: ProcessTree) {
    this.#trunk = trunk;
    this.#tag = `${trunk ? trunk.#tag : OUR_TAG}${randomBytes(4).toString("hex")}.`;
  }

  /** The environment for a process that is about to join. From now until `end`, the tree cannot outlive this process. */
  admit(env: Readonly<NodeJS.ProcessEnv>): NodeJS.ProcessEnv {
    summonWatchdog(this.#trunk ?? this);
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
  addLocator(locator: Locator, exited: Promise<unknown>): void {
    for (const tree of this.#lineage()) tree.#locators.add(locator);
    void exited.then(() => this.#trunk && this.#trunk.#locators.delete(locator));
  }

  /** @param known Earlier members, which count even if they have since lost their parent. */
  async members(known: readonly ProcessEntry[] = []): Promise<ProcessEntry[]> {
    if (process.platform === "win32") {
      return [...this.#groups].map((pid) => ({ pid, parent: process.pid, group: pid, started: "", environment: "" }));
    }
    const table = await readProcessTable();
    const located = await Promise.all([...this.#locators].map((locate) => locate(table)));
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
    for (let pause = 2; left.length > 0 && performance.now() < deadline + KILL_PATIENCE_MS; pause *= 2) {
      if (performance.now() >= deadline) await signalAll(left, "SIGKILL");
      await sleep(Math.min(pause, 100));
      left = await this.members(left);
    }
    for (const group of this.#groups) {
      // This holds even where the process table cannot be read.
      if (process.platform !== "win32") send(-group, "SIGKILL");
      this.#dropGroup(group);
    }
    this.#lingering?.abort();
    await dismissWatchdog(this);
  }

  /** Lets the watchdog go once the last member has ended by itself. */
  async forgetWhenEmpty(): Promise<void> {
    const { signal } = (this.#lingering ??= new AbortController());
    while (!signal.aborted && (await this.members().catch(() => [this])).length > 0)
      await sleep(5 * LINGER_CHECK_MS, null, { ref: false, signal }).catch(() => {});
    await dismissWatchdog(this);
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

export async function signalAll(processes: readonly ProcessEntry[], signal: NodeJS.Signals): Promise<void> {
  for (const { pid } of processes) {
    if (process.platform !== "win32") send(pid, signal);
    else await new Promise((done) => execFile("taskkill", ["/T", "/F", "/PID", `${pid}`], { windowsHide: true }, done));
  }
}

function send(target: number, signal: NodeJS.Signals | 0): boolean {
  try {
    return process.kill(target, signal);
  } catch {
    return false;
  }
}
