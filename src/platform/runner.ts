import type { Readable } from "node:stream";
import { type Direction, PipeSupply } from "./pipes.js";
import type { ProcessTree } from "./process-tree.js";
import { type Launch, type RunningProcess, runningProcess, spawnInTree } from "./processes.js";
import { findProgram } from "./programs.js";

/** The first line makes it the kernel's first choice to kill when memory runs out. */
const PREPARE = `{ echo 1000 >|/proc/self/oom_score_adj
while [ "$1" != -- ]; do echo 0 >|"$1"; shift; done; } 2>/dev/null || :; shift; exec "$@"`;

export interface JobLaunch extends Launch {
  /** With `output`, stdin is closed. With `all`, descriptor 3 is one more output. */
  readonly streams: "output" | "standard" | "all";
  /** The `cgroup.procs` files of the cgroups that it joins before it runs. */
  readonly cgroups?: readonly string[];
}

export interface Job extends RunningProcess {
  /** What it writes to descriptor 3. */
  readonly reports: Readable | undefined;
}

/** A place to run programs: this machine as it is, or a sandbox. */
export interface Runner {
  start(launch: JobLaunch, tree: ProcessTree): Promise<Job>;
}

/** The descriptors that a job gets a pipe for, in order. */
export function descriptorsOf({ streams }: JobLaunch): number[] {
  return { output: [1, 2], standard: [0, 1, 2], all: [0, 1, 2, 3] }[streams];
}

export function directionOf(descriptor: number): Direction {
  return descriptor === 0 ? "in" : "out";
}

/** Runs programs unconfined. It keeps spare pipes in `directory`, which the caller removes. */
export function hostRunner(directory: string): Runner {
  // Elsewhere, /dev/stderr works with Node's own sockets.
  const supply = process.platform === "linux" ? new PipeSupply(directory) : undefined;
  const bash = process.platform === "linux" ? findProgram("bash") : undefined;
  return {
    async start(launch, tree) {
      const descriptors = descriptorsOf(launch);
      // With a full disk there are no named pipes, and a command is how one makes room.
      const pipes = (await supply?.take(descriptors.map(directionOf)).catch(() => undefined)) ?? [];
      const stdio = descriptors.map((_, index) => pipes[index]?.theirs ?? ("pipe" as const));
      const all = launch.streams === "output" ? ["ignore" as const, ...stdio] : stdio;
      const { child, exited } = spawnInTree(tree, bash === undefined ? launch : prepared(launch, bash), all);
      for (const pipe of pipes) pipe.release();
      const streams = [0, 1, 2, 3].map((fd) => pipes[descriptors.indexOf(fd)]?.ours ?? child?.stdio?.[fd]);
      return runningProcess(tree, child?.pid, exited, streams);
    },
  };
}

/** Settings made from outside would miss what the program starts at once. */
function prepared({ command, args, cwd, env, cgroups = [] }: JobLaunch, bash: string): Launch {
  return { command: bash, args: ["--norc", "-c", PREPARE, "bash", ...cgroups, "--", command, ...args], cwd, env };
}
