import type { Readable, Writable } from "node:stream";
import { type Direction, PipeSupply } from "./pipes.js";
import type { ProcessTree } from "./process-tree.js";
import { type Launch, type RunningProcess, runningProcess, spawnInTree } from "./processes.js";

export interface JobLaunch extends Launch {
  /** With `output`, stdin is closed. With `all`, descriptor 3 is one more output. */
  readonly streams: "output" | "standard" | "all";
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
  return {
    async start(launch, tree) {
      const descriptors = descriptorsOf(launch);
      // With a full disk there are no named pipes, and a command is how one makes room.
      const pipes = (await supply?.take(descriptors.map(directionOf)).catch(() => undefined)) ?? [];
      const stdio = descriptors.map((_, index) => pipes[index]?.theirs ?? ("pipe" as const));
      const { child, exited } = spawnInTree(tree, launch, launch.streams === "output" ? ["ignore", ...stdio] : stdio);
      for (const pipe of pipes) pipe.letGo();
      const streams = [0, 1, 2, 3].map((fd) => pipes[descriptors.indexOf(fd)]?.ours ?? child?.stdio?.[fd]);
      return jobOf(tree, child?.pid, exited, streams);
    },
  };
}

export function jobOf(
  tree: ProcessTree,
  pid: number | undefined,
  exited: Job["exited"],
  streams: readonly (Readable | Writable | null | undefined)[],
): Job {
  const reports = (streams[3] as Readable | undefined)?.on("error", () => {});
  return { ...runningProcess(tree, pid, exited, streams), reports };
}
