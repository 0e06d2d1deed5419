import { writeFile } from "node:fs/promises";
import type { Socket } from "node:net";
import type { Readable } from "node:stream";
import { requireHeadroom } from "../../platform/headroom.js";
import type { PipeSupply } from "../../platform/pipes.js";
import { localIdsOf, type ProcessReader } from "../../platform/process-table.js";
import type { ProcessTree } from "../../platform/process-tree.js";
import { type Exit, runningProcess } from "../../platform/processes.js";
import { shellWord } from "../../platform/programs.js";
import { descriptorsOf, directionOf, type Job, type JobLaunch } from "../../platform/runner.js";
import type { SandboxLaunch } from "../backend.js";
import type { Bubblewrap } from "./process.js";

/** A mount point directly in /dev, so that no command can put a folder of its own in its place. */
export const PIPES_INSIDE = "/dev/workgate-pipes";

const START_TIMEOUT_MS = 30_000;
const SUPERVISOR_EXIT_MS = 200;
/** The descriptor on which a program waits until it is in its cgroups. */
const GATE = 8;
const SHELL_NAME = /^[A-Za-z_]\w*$/;

interface Supervisor {
  readonly isServer: boolean;
}

/** The gateway's side of launcher.sh. Commands can tamper with what comes back, so no id from it is ever signalled. */
export class Launcher {
  readonly #process: Bubblewrap;
  readonly #pipes: PipeSupply;
  readonly #enclosure: ProcessReader;
  /** How to give up on each program that has been asked for and has not started yet. */
  readonly #starting = new Set<() => void>();
  /** The launcher's copies that wait for a program to end, by their id inside. */
  readonly #supervisors = new Map<number, Supervisor>();
  readonly #timers = new Set<NodeJS.Timeout>();
  readonly #asked = new Set<Promise<Job>>();

  /** @param enclosure Reads the processes of the launcher's process namespace. */
  constructor(process: Bubblewrap, pipes: PipeSupply, enclosure: ProcessReader) {
    this.#process = process;
    this.#pipes = pipes;
    this.#enclosure = enclosure;
    void process.exited.then(() => {
      for (const giveUp of this.#starting) giveUp();
      for (const timer of this.#timers) clearTimeout(timer);
    });
  }

  get isBusy(): boolean {
    return this.#asked.size > 0;
  }

  async start(launch: SandboxLaunch, tree: ProcessTree): Promise<Job> {
    const job = this.#start(launch, tree);
    this.#asked.add(job);
    try {
      return await job;
    } finally {
      this.#asked.delete(job);
    }
  }

  /** The supervisor that has this id inside, if one does. A new one is there a moment before it says so. */
  async supervisorWith(pid: number): Promise<Supervisor | undefined> {
    if (!this.#supervisors.has(pid)) await Promise.allSettled(this.#asked);
    return this.#supervisors.get(pid);
  }

  async #start(launch: SandboxLaunch, tree: ProcessTree): Promise<Job> {
    requireHeadroom();
    const { cgroups = [], isServer = false } = launch;
    const descriptors = [...descriptorsOf(launch), ...(cgroups.length > 0 ? [GATE] : [])];
    const directions = descriptors.map((descriptor) => (descriptor === GATE ? "in" : directionOf(descriptor)));
    const [status, ...pipes] = await this.#pipes.take(["out", ...directions]);
    if (status === undefined) throw new Error("There is no pipe for the status.");
    const { started, exited } = follow(status.ours, launch);
    const giveUp = (): void => void status.ours.destroy();
    const timer = setTimeout(giveUp, START_TIMEOUT_MS);
    this.#starting.add(giveUp);
    const streams = pipes.map(
      ({ name }, at) => `${descriptors[at]}${directions[at] === "in" ? "<" : ">"}${PIPES_INSIDE}/${name}`,
    );
    const env = tree.admit(launch.env, this.#enclosure);
    const request = requestFor({ ...launch, env }, `${PIPES_INSIDE}/${status.name}`, streams);
    if (!this.#process.isRunning || request.includes("\0")) giveUp();
    else this.#process.stdin.write(`${Buffer.byteLength(request)}\n${request}`);
    const { pid, supervisor } = await started;
    clearTimeout(timer);
    this.#starting.delete(giveUp);
    for (const pipe of [status, ...pipes]) pipe.release();
    const pipeAt = (descriptor: number): Socket | undefined => pipes[descriptors.indexOf(descriptor)]?.ours;
    if (pid !== undefined && supervisor !== undefined) {
      this.#supervisors.set(supervisor, { isServer });
      void exited.then(() => this.#forgetSoon(supervisor));
      const locate = this.#groupOf(pid);
      tree.addLocator(locate, exited);
      // Should this fail, the limits still hold by being watched.
      if (cgroups.length > 0) await joinCgroups(locate, cgroups).catch(() => {});
    }
    pipeAt(GATE)?.destroy();
    return runningProcess(tree, pid, exited, [0, 1, 2, 3].map(pipeAt));
  }

  /** A supervisor tells of its program's end just before its own, and must not be taken for something that was left running. */
  #forgetSoon(supervisor: number): void {
    if (!this.#process.isRunning) return;
    const timer = setTimeout(() => {
      this.#timers.delete(timer);
      this.#supervisors.delete(supervisor);
    }, SUPERVISOR_EXIT_MS).unref();
    this.#timers.add(timer);
  }

  /** Finds, in this process namespace alone, the members of the group that has this number there. */
  #groupOf(group: number): ProcessReader {
    return async () => {
      const inside = await this.#enclosure().catch(() => []);
      const ids = await Promise.all(inside.map(localIdsOf));
      return inside.filter((_, index) => ids[index]?.group === group);
    };
  }
}

async function joinCgroups(locate: ProcessReader, cgroups: readonly string[]): Promise<void> {
  for (const { pid } of await locate()) for (const file of cgroups) await writeFile(file, String(pid));
}

function requestFor({ command, args, cwd, env }: JobLaunch, status: string, streams: readonly string[]): string {
  const variables = Object.entries(env).filter(([, value]) => value !== undefined);
  const assignments = (exportable: boolean): string[] =>
    variables.filter(([name]) => SHELL_NAME.test(name) === exportable).map(([name, value]) => `${name}=${value}`);
  // Anyone can read a command line, so only what a shell cannot export goes there.
  const odd = assignments(false);
  const program = [...(odd.length > 0 ? ["/usr/bin/env", "--", ...odd] : []), command, ...args];
  const list = (words: readonly string[]): string => `(${words.map(shellWord).join(" ")})`;
  return [
    `wg_status=${status} wg_streams=${shellWord(streams.join(" "))} wg_directory=${shellWord(cwd)}`,
    `wg_variables=${list(assignments(true))} wg_program=${list(program)}`,
  ].join(" ");
}

function follow(
  status: Readable,
  { command, cwd }: JobLaunch,
): { started: Promise<{ pid?: number; supervisor?: number }>; exited: Promise<Exit> } {
  let said = "";
  const number = (word: string, position = 0): number | undefined =>
    new RegExp(`^${word} ([\\d ]+)\n`, "m").exec(said)?.[1]?.split(" ").map(Number)[position];
  const until = (pattern: RegExp): Promise<void> =>
    new Promise((resolve) => status.on("data", () => pattern.test(said) && resolve()).once("close", resolve));
  status.on("data", (chunk: Buffer) => (said = (said + chunk.toString()).slice(0, 100)));
  const exitOf = (): Exit => {
    if (number("started") !== undefined) {
      return { code: number("exited") ?? null, signal: number("exited") === undefined ? "SIGKILL" : null };
    }
    const error = said.startsWith("missing")
      ? Object.assign(new Error(`The sandbox has no program ${command}, or no directory ${cwd}`), { code: "ENOENT" })
      : new Error(`The sandbox could not start ${command}`);
    return { code: null, signal: null, error };
  };
  const started = until(/\n/).then(() => ({ pid: number("started"), supervisor: number("started", 1) }));
  return { started, exited: until(/^exited \d+\n/m).then(exitOf) };
}
