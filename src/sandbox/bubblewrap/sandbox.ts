import { mkdirSync } from "node:fs";
import path from "node:path";
import { fileURLToPath } from "node:url";
import { Failure } from "../../errors.js";
import { identityOf } from "../../platform/files.js";
import { PipeSupply } from "../../platform/pipes.js";
import type { ProcessEntry, ProcessReader } from "../../platform/process-table.js";
import { killAll, type ProcessTree } from "../../platform/process-tree.js";
import type { Job } from "../../platform/runner.js";
import { ensureTempDir, removeTempDir, tempDirFor } from "../../platform/temp.js";
import type { Sandbox, SandboxLaunch } from "../backend.js";
import { OWN_MOUNTS, type View } from "../view.js";
import { mountArguments, textFileOf } from "./arguments.js";
import { Launcher, PIPES_INSIDE } from "./launcher.js";
import { identityInside, layMasks, missingMasks, mountsOf } from "./masks.js";
import type { Namespaces, Started } from "./namespaces.js";
import { PROGRAMS } from "./programs.js";

const SCRIPT = fileURLToPath(new URL("launcher.sh", import.meta.url));
// /dev is the one place in the sandbox where a new name is sure to be possible.
const SCRIPT_INSIDE = `${OWN_MOUNTS}/launcher`;
const MASK_ATTEMPTS = 10;

/** What a sandbox needs of the group that it is in. */
export interface GroupAccess {
  readonly namespaces: Namespaces;
  /** Reads the process namespace of the launcher with this id. */
  enclosureOf(pid: number): ProcessReader;
  /** The processes that may have this sandbox's view, less its launcher. */
  processesOf(sandbox: BubblewrapSandbox): Promise<ProcessEntry[]>;
  forget(sandbox: BubblewrapSandbox): void;
}

/** One mount namespace, and the launcher that starts programs in it. */
export class BubblewrapSandbox implements Sandbox {
  readonly #group: GroupAccess;
  readonly #directory: string;
  readonly #pipesIdentity: string | undefined;
  #mountPoints: readonly string[] = [];
  #isClosed = false;
  readonly started: Started;
  readonly launcher: Launcher;

  static async start(view: View, group: GroupAccess): Promise<BubblewrapSandbox> {
    const directory = tempDirFor();
    try {
      ensureTempDir(directory);
      mkdirSync(pipesIn(directory), { mode: 0o700 });
      const own = ["--ro-bind", pipesIn(directory), PIPES_INSIDE, "--ro-bind", SCRIPT, SCRIPT_INSIDE, "--chdir", "/"];
      const mounts = [...mountArguments(view, directory), ...own];
      const started = await group.namespaces.start(
        mounts,
        [PROGRAMS.bash, "--norc", SCRIPT_INSIDE],
        view.network !== true,
      );
      return new BubblewrapSandbox(started, directory, group);
    } catch (error) {
      await removeTempDir(directory);
      throw error;
    }
  }

  private constructor(started: Started, directory: string, group: GroupAccess) {
    this.started = started;
    this.#group = group;
    this.#directory = directory;
    this.#pipesIdentity = identityOf(pipesIn(directory));
    this.launcher = new Launcher(started.process, new PipeSupply(pipesIn(directory)), group.enclosureOf(started.pid));
  }

  get isOpen(): boolean {
    const hasPipes = identityOf(pipesIn(this.#directory)) === this.#pipesIdentity;
    return !this.#isClosed && this.started.process.isRunning && hasPipes;
  }

  /** A command in an earlier sandbox could swap a folder for a link while this one starts, so look at what was mounted. */
  prepare(view: View): void {
    for (const [index, rule] of view.rules.entries()) {
      if (rule.kind === "link") continue;
      const found = identityInside(this.started.pid, rule.path);
      const expected = rule.kind === "text" ? identityOf(textFileOf(rule, index, this.#directory)) : rule.identity;
      const isInPlace = rule.kind === "emptyFolder" ? found !== rule.identity : found === expected;
      if (!isInPlace) throw new Error(`${rule.path} changed while it was being mounted`);
    }
    this.#mountPoints = [...mountsOf(this.started.pid).keys()];
  }

  async start(launch: SandboxLaunch, tree: ProcessTree): Promise<Job> {
    if (this.#isClosed) throw new Failure("sandbox_unavailable", "Nothing was run: the sandbox has ended. Try again.");
    return this.launcher.start(launch, tree);
  }

  async applyMasks(view: View): Promise<boolean> {
    const { pid } = this.started;
    for (let attempt = 0; ; attempt++) {
      const missing = missingMasks(view, pid);
      if (missing.length === 0) return attempt > 0;
      if (attempt === MASK_ATTEMPTS) {
        throw new Failure("busy", `Nothing was run: ${missing[0]?.path} keeps being replaced. Try again.`);
      }
      const identities = (): string => missing.map((rule) => identityOf(rule.path)).join();
      const before = identities();
      const enter = this.#group.namespaces.enter(pid, ["mnt", "pid"]);
      await layMasks(missing, enter, pipesIn(this.#directory)).catch((error: unknown) => {
        if (identities() === before) throw error;
      });
    }
  }

  shows(view: View): boolean {
    const { pid } = this.started;
    const mounts = mountsOf(pid);
    return (
      // A folder that was replaced has lost the mount that kept it from being renamed.
      this.#mountPoints.every((place) => mounts.has(place)) &&
      view.rules.every(
        (rule) => !("source" in rule) || rule.incidental || identityInside(pid, rule.path) === rule.identity,
      )
    );
  }

  async isIdle(): Promise<boolean> {
    return (await this.#group.processesOf(this)).length === 0 && !this.launcher.isBusy;
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    await killAll(() => this.#group.processesOf(this));
    // The first launcher holds the namespaces for the others. It starts nothing more.
    await this.dispose(this.started !== this.#group.namespaces.first);
  }

  /** Frees what it holds, without a look at what runs in it. */
  async dispose(endsLauncher: boolean): Promise<void> {
    this.#isClosed = true;
    if (endsLauncher) await this.started.process.end();
    this.#group.forget(this);
    await removeTempDir(this.#directory);
  }
}

function pipesIn(directory: string): string {
  return path.join(directory, "pipes");
}
