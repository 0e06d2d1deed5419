import { readlinkSync } from "node:fs";
import { sharedRun } from "../../async/shared-run.js";
import type { NetworkNamespace } from "../../network/helper.js";
import { attempt } from "../../platform/files.js";
import {
  localIdsOf,
  type ProcessEntry,
  type ProcessReader,
  readProcessesBelow,
  readStat,
  withDescendants,
} from "../../platform/process-table.js";
import type { Sandbox, SandboxGroup } from "../backend.js";
import type { View } from "../view.js";
import { Namespaces, type Started } from "./namespaces.js";
import { BubblewrapSandbox, type GroupAccess } from "./sandbox.js";

/** One session's sandboxes, which have their namespaces in common, apart from the mounts. */
export class BubblewrapGroup implements SandboxGroup, GroupAccess {
  readonly namespaces = new Namespaces();
  readonly #sandboxes = new Set<BubblewrapSandbox>();
  readonly #readAll = sharedRun(() => readProcessesBelow(this.#launchers().map(({ pid }) => pid)));

  get network(): NetworkNamespace | undefined {
    return this.namespaces.network;
  }

  canOpen(view: View): boolean {
    const { first, network } = this.namespaces;
    return first === undefined || (first.process.isRunning && (view.network === true || network !== undefined));
  }

  async open(view: View): Promise<Sandbox> {
    const sandbox = await BubblewrapSandbox.start(view, this);
    this.#sandboxes.add(sandbox);
    try {
      sandbox.prepare(view);
      return sandbox;
    } catch (error) {
      await sandbox.dispose(sandbox.started !== this.namespaces.first);
      throw error;
    }
  }

  async commandProcesses(): Promise<ProcessEntry[]> {
    const table = await readProcessesBelow(
      this.#launchers().map(({ pid }) => pid),
      false,
    );
    const launchers = new Map([...this.#sandboxes].map(({ started, launcher }) => [started.pid, launcher]));
    const others = new Set(this.#launchers().map(({ pid }) => pid));
    for (const entry of table) {
      const launcher = launchers.get(entry.parent);
      if (!launcher) continue;
      const supervisor = await launcher.supervisorWith((await localIdsOf(entry)).pid);
      // One that has ended meanwhile can no longer be told from a daemon.
      if (!supervisor && readStat(entry.pid)) continue;
      const left = supervisor?.isServer ? withDescendants(table, (each) => each === entry) : [entry];
      for (const { pid } of left) others.add(pid);
    }
    return table.filter(({ pid }) => !others.has(pid));
  }

  async close(): Promise<void> {
    await Promise.all([this.namespaces.close(), ...[...this.#sandboxes].map((sandbox) => sandbox.dispose(true))]);
  }

  enclosureOf(pid: number): ProcessReader {
    if (this.namespaces.sharesProcesses) return this.#readAll;
    return () => readProcessesBelow(this.#launchers().flatMap((each) => (each.pid === pid ? pid : [])));
  }

  /** A daemon that has made a mount namespace of its own may stem from any sandbox, so it counts for each. */
  async processesOf(sandbox: BubblewrapSandbox): Promise<ProcessEntry[]> {
    const table = await this.#readAll();
    const launchers = new Set(this.#launchers().map(({ pid }) => pid));
    const others = [...this.#sandboxes].filter((each) => each !== sandbox && each.started.process.isRunning);
    const otherViews = new Set(others.flatMap(({ started }) => mountNamespaceOf(started.pid) ?? []));
    const programs = table.filter(({ pid }) => !launchers.has(pid));
    const elsewhere = new Set(withDescendants(programs, ({ pid }) => otherViews.has(mountNamespaceOf(pid) ?? "")));
    return programs.filter((entry) => !elsewhere.has(entry));
  }

  forget(sandbox: BubblewrapSandbox): void {
    this.#sandboxes.delete(sandbox);
  }

  /** Only those that still run, since the id of another may have gone to a stranger. */
  #launchers(): Started[] {
    const all = new Set([this.namespaces.first ?? [], ...[...this.#sandboxes].map(({ started }) => started)].flat());
    return [...all].filter(({ process }) => process.isRunning);
  }
}

function mountNamespaceOf(pid: number): string | undefined {
  return attempt(() => readlinkSync(`/proc/${pid}/ns/mnt`));
}
