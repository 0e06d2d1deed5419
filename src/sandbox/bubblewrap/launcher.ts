import type { Readable } from "node:stream";
import type { PipeSupply } from "../../platform/pipes.js";
import { localIdsOf, withDescendants } from "../../platform/process-table.js";
import type { Locator, ProcessTree } from "../../platform/process-tree.js";
import type { Exit, RunningProcess } from "../../platform/processes.js";
import { shellWord } from "../../platform/programs.js";
import { descriptorsOf, directionOf, type Job, type JobLaunch, jobOf } from "../../platform/runner.js";

export const PIPES_INSIDE = "/dev/workgate/pipes";

const START_MS = 30_000;
const SHELL_NAME = /^[A-Za-z_]\w*$/;

/** The gateway's side of launcher.sh. Commands can tamper with what comes back, so no id from it is ever signalled. */
export class Launcher {
  readonly #outer: RunningProcess;
  readonly #pipes: PipeSupply;
  /** How to give up on each program that has been asked for and has not started yet. */
  readonly #starting = new Set<() => void>();
  #isGone = false;
  #asked = 0;

  constructor(outer: RunningProcess, pipes: PipeSupply) {
    this.#outer = outer;
    this.#pipes = pipes;
    void outer.exited.then(() => {
      this.#isGone = true;
      for (const giveUp of this.#starting) giveUp();
    });
  }

  get isBusy(): boolean {
    return this.#asked > 0;
  }

  async start(launch: JobLaunch, tree: ProcessTree): Promise<Job> {
    this.#asked++;
    try {
      return await this.#start(launch, tree);
    } finally {
      this.#asked--;
    }
  }

  async #start(launch: JobLaunch, tree: ProcessTree): Promise<Job> {
    const descriptors = descriptorsOf(launch);
    const [status, ...pipes] = await this.#pipes.take(["out", ...descriptors.map(directionOf)]);
    if (status === undefined) throw new Error("There is no pipe for the status.");
    const { started, exited } = follow(status.ours, launch);
    const giveUp = (): void => void status.ours.destroy();
    const timer = setTimeout(giveUp, START_MS);
    this.#starting.add(giveUp);
    const streams = pipes.map(
      ({ name }, at) => `${descriptors[at]}${descriptors[at] ? ">" : "<"}${PIPES_INSIDE}/${name}`,
    );
    const request = requestFor({ ...launch, env: tree.admit(launch.env) }, `${PIPES_INSIDE}/${status.name}`, streams);
    if (this.#isGone || request.includes("\0")) giveUp();
    else this.#outer.stdin.write(`${Buffer.byteLength(request)}\n${request}`);
    const pid = await started;
    clearTimeout(timer);
    this.#starting.delete(giveUp);
    for (const pipe of [status, ...pipes]) pipe.letGo();
    if (pid !== undefined) tree.addLocator(this.#groupOf(pid), exited);
    const byDescriptor = [0, 1, 2, 3].map((descriptor) => pipes[descriptors.indexOf(descriptor)]?.ours);
    return jobOf(tree, pid, exited, byDescriptor);
  }

  /** Finds, among this sandbox's processes alone, those of the group that it knows by this number. */
  #groupOf(group: number): Locator {
    return async (table) => {
      const inside = this.#isGone ? [] : withDescendants(table, ({ parent }) => parent === this.#outer.pid);
      const ids = await Promise.all(inside.map(localIdsOf));
      return inside.filter((_, index) => ids[index]?.group === group);
    };
  }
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
): { started: Promise<number | undefined>; exited: Promise<Exit> } {
  let said = "";
  const number = (word: string): number | undefined =>
    new RegExp(`^${word} (\\d+)\n`, "m").exec(said)?.slice(1).map(Number)[0];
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
  return { started: until(/\n/).then(() => number("started")), exited: until(/^exited \d+\n/m).then(exitOf) };
}
