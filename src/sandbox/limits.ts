import { Failure } from "../errors.js";
import { loadModule } from "../platform/headroom.js";
import {
  commandLineOf,
  localIdsOf,
  memoryOf,
  type ProcessEntry,
  type ProcessReader,
  withDescendants,
} from "../platform/process-table.js";
import { type ProcessTree, send, signalAll } from "../platform/process-tree.js";
import type { Job, JobLaunch, Runner } from "../platform/runner.js";
import { SYSTEM } from "../platform/traits.js";
import type { ResourceLimits } from "../policy/policy.js";
import { printable } from "../telemetry/printable.js";
import type { CommandWatch } from "./command-watch.js";
import type { SessionCgroup } from "./limits-cgroup.js";
import { Notices } from "./notices.js";

const CHECK_INTERVAL_MS = 250;
const MEBIBYTE = 2 ** 20;
const MAX_PROGRAM_SHOWN = 80;
/** After each command, a terminal's shell reports its state through this many copies of itself. */
const REPORTING_SUBSHELLS = 2;

/** Holds all of one session's commands together to `policy.limits`. Without a limit it does nothing. */
export class CommandLimits {
  readonly #sources = new Map<object, ProcessReader>();
  readonly #notices = new Notices();
  /** The ids of the terminals' shells, as their commands know them. */
  readonly #shells = new Set<number | undefined>();
  #limits: ResourceLimits = {};
  #cgroup: Promise<SessionCgroup | undefined> | undefined;
  #timer: NodeJS.Timeout | undefined;
  #running = 0;
  #isClosed = false;

  /** Counts the processes that `read` finds. A second source with the same key is not added. */
  count(key: object, read: ProcessReader): void {
    if (!this.#sources.has(key)) this.#sources.set(key, read);
  }

  /** They also hold for what already runs. */
  set(limits: ResourceLimits): void {
    if (limits.memoryMb === this.#limits.memoryMb && limits.processes === this.#limits.processes) return;
    this.#limits = limits;
    this.#checkLater();
  }

  async start(runner: Runner, launch: JobLaunch, tree: ProcessTree): Promise<Job> {
    if (this.#hasLimits && !SYSTEM.hasProcessGroups) {
      throw new Failure(
        "sandbox_unavailable",
        "Nothing was run: policy.limits cannot be kept on Windows. The user can remove it.",
      );
    }
    const cgroup = await this.#currentCgroup();
    const job = await runner.start(cgroup ? { ...launch, cgroups: cgroup.memberFiles } : launch, tree);
    this.#running++;
    if (launch.streams === "all") this.#shells.add(job.pid);
    void job.exited.then(() => {
      this.#running--;
      this.#shells.delete(job.pid);
    });
    this.#checkLater();
    return job;
  }

  watch(): CommandWatch {
    const notices = this.#notices.watch();
    return { collect: () => this.#noteKernelLimits().then(() => notices.collect()) };
  }

  /** Call this once the processes have ended. */
  async close(): Promise<void> {
    this.#isClosed = true;
    clearTimeout(this.#timer);
    await (await this.#cgroup)?.remove();
  }

  get #hasLimits(): boolean {
    return !this.#isClosed && (this.#limits.memoryMb ?? this.#limits.processes) !== undefined;
  }

  async #currentCgroup(): Promise<SessionCgroup | undefined> {
    if (this.#hasLimits && SYSTEM.hasCgroups) {
      const { createCgroup } = await loadModule(() => import("./limits-cgroup.js"));
      if (!this.#isClosed) this.#cgroup ??= createCgroup().catch(() => undefined);
    }
    const cgroup = await this.#cgroup;
    cgroup?.set(this.#limits);
    return cgroup;
  }

  #checkLater(): void {
    if (this.#timer !== undefined || this.#isClosed || !(this.#hasLimits || this.#cgroup)) return;
    const check = async (): Promise<void> => {
      const hasProcesses = await this.#check().catch(() => true);
      this.#timer = undefined;
      if (this.#hasLimits && (hasProcesses || this.#running > 0)) this.#checkLater();
    };
    // All sessions check at the same moments, and so share one reading of the machine's processes.
    this.#timer = setTimeout(() => void check(), CHECK_INTERVAL_MS - (Date.now() % CHECK_INTERVAL_MS)).unref();
  }

  /** Tells whether there are any processes. A cgroup does not hold those that began before the limit did. */
  async #check(): Promise<boolean> {
    if (this.#cgroup) await this.#currentCgroup();
    const found = await Promise.all([...this.#sources.values()].map((read) => read()));
    const all = [...new Map(found.flat().map((entry) => [entry.pid, entry])).values()];
    const { memoryMb, processes } = this.#limits;
    const counted = all.length > (processes ?? Infinity) ? await this.#withoutReporters(all) : all;
    if (processes !== undefined && counted.length > processes) await this.#endNewest(counted, processes);
    else if (memoryMb !== undefined) await this.#endLargest(all, memoryMb);
    return all.length > 0;
  }

  /** They look like a command's own subshells, so only as many are left out as a report needs. */
  async #withoutReporters(all: readonly ProcessEntry[]): Promise<ProcessEntry[]> {
    const counted = new Set(all);
    for (const shell of this.#shells.size > 0 ? all : []) {
      if (!this.#shells.has((await localIdsOf(shell)).pid)) continue;
      const line = await commandLineOf(shell.pid);
      const below = withDescendants(all, ({ parent }) => parent === shell.pid);
      for (const entry of below.sort(newestFirst).slice(0, REPORTING_SUBSHELLS)) {
        // One that has ended meanwhile has no command line.
        if ([line, ""].includes(await commandLineOf(entry.pid))) counted.delete(entry);
      }
    }
    return [...counted];
  }

  /** Whole groups go, since a loop or a fork bomb would replace single processes at once. */
  async #endNewest(all: readonly ProcessEntry[], limit: number): Promise<void> {
    const ended = new Set<ProcessEntry>();
    for (const { group } of all.toSorted(newestFirst)) {
      if (all.length - ended.size <= limit) break;
      for (const entry of withDescendants(all, (each) => each.group === group)) ended.add(entry);
    }
    this.#notices.add(
      `The session's commands had ${all.length} processes, and policy.limits.processes allows ${limit}. The command that started the latest ones was ended.`,
    );
    for (const group of new Set([...ended].map((entry) => entry.group))) if (group > 1) send(-group, "SIGKILL");
    await signalAll([...ended], "SIGKILL");
  }

  async #endLargest(all: readonly ProcessEntry[], limitMb: number): Promise<void> {
    const pids = all.map(({ pid }) => pid);
    const totalMb = (sizes: Map<number, number>): number => [...sizes.values()].reduce((a, b) => a + b, 0) / MEBIBYTE;
    if (totalMb(await memoryOf(pids, false)) <= limitMb) return;
    const sizes = await memoryOf(pids, true);
    for (const entry of all.toSorted((one, other) => (sizes.get(other.pid) ?? 0) - (sizes.get(one.pid) ?? 0))) {
      const usedMb = totalMb(sizes);
      if (usedMb <= limitMb) return;
      // Its arguments may hold a secret.
      const [program = ""] = (await commandLineOf(entry.pid)).split(" ");
      this.#notices.add(
        `The session's commands used ${Math.ceil(usedMb)} MB of memory, and policy.limits.memoryMb allows ${limitMb}. The largest process was ended: ${printable(program.slice(-MAX_PROGRAM_SHOWN))}`,
      );
      await signalAll([entry], "SIGKILL");
      sizes.delete(entry.pid);
    }
  }

  async #noteKernelLimits(): Promise<void> {
    const { memoryMb, processes } = this.#limits;
    const hit = (await this.#cgroup)?.takeHits() ?? [];
    if (hit.includes("memory") && memoryMb !== undefined) {
      this.#notices.add(
        `The session's commands reached the ${memoryMb} MB of memory that policy.limits.memoryMb allows. The largest process was ended.`,
      );
    }
    if (hit.includes("pids") && processes !== undefined) {
      this.#notices.add(`A process or thread could not start, since policy.limits.processes is ${processes}.`);
    }
  }
}

function newestFirst(one: ProcessEntry, other: ProcessEntry): number {
  const startOf = ({ started }: ProcessEntry): number => Number(started) || Date.parse(started);
  return startOf(other) - startOf(one) || other.pid - one.pid;
}
