import { type ChildProcess, spawn, type StdioOptions } from "node:child_process";
import { createRequire } from "node:module";
import { PassThrough, Readable, type Writable } from "node:stream";
import { hasHeadroom, OUT_OF_DESCRIPTORS } from "./headroom.js";
import { ProcessTree } from "./process-tree.js";

export interface Launch {
  readonly command: string;
  readonly args: readonly string[];
  readonly cwd: string;
  readonly env: Readonly<NodeJS.ProcessEnv>;
}

export interface Exit {
  readonly code: number | null;
  readonly signal: string | null;
  /** Why it could not start. */
  readonly error?: Error;
}

export interface RunningProcess {
  readonly pid: number | undefined;
  /** A write after the process has gone is dropped. */
  readonly stdin: Writable;
  readonly stdout: Readable;
  readonly stderr: Readable;
  /** Never rejects. Output may still be on its way when it settles. */
  readonly exited: Promise<Exit>;
  /** Ends it with all that it started: SIGTERM, then SIGKILL after `graceMs`. Also fine after it has exited. */
  end(graceMs?: number): Promise<void>;
}

/** Starts a program without a shell, in a process group of its own. However this process ends, the program ends too. */
export function startProcess(launch: Launch): RunningProcess {
  const tree = new ProcessTree();
  const { child, exited } = spawnInTree(tree, launch, "pipe");
  void exited.then(() => tree.forgetWhenEmpty());
  return runningProcess(tree, child?.pid, exited, child?.stdio ?? []);
}

/** @param streams By descriptor. One that is missing is taken as closed. */
export function runningProcess(
  tree: ProcessTree,
  pid: number | undefined,
  exited: Promise<Exit>,
  streams: readonly (Readable | Writable | null | undefined)[],
): RunningProcess & { readonly reports: Readable | undefined } {
  const ignore = (): void => {};
  const stdin = ((streams[0] ?? new PassThrough().resume()) as Writable).on("error", ignore);
  const output = (descriptor: number): Readable =>
    ((streams[descriptor] ?? Readable.from([])) as Readable).on("error", ignore);
  void exited.then(() => stdin.destroy());
  const reports = streams[3] ? output(3) : undefined;
  return { pid, stdin, stdout: output(1), stderr: output(2), reports, exited, end: (graceMs) => tree.end(graceMs) };
}

export function spawnInTree(
  tree: ProcessTree,
  { command, args, cwd, env }: Launch,
  stdio: StdioOptions,
): { child: ChildProcess | undefined; exited: Promise<Exit> } {
  const isWindows = process.platform === "win32";
  // On Windows, `npx` and its kin are batch files, which Node does not start by itself.
  const start = isWindows ? (createRequire(import.meta.url)("cross-spawn") as typeof spawn) : spawn;
  try {
    if (!hasHeadroom()) throw Object.assign(new Error(OUT_OF_DESCRIPTORS), { code: "EMFILE" });
    const child = start(command, args, { cwd, env: tree.admit(env), stdio, detached: !isWindows, windowsHide: true });
    const exited = new Promise<Exit>((resolve) => {
      child.on("exit", (code, signal) => resolve({ code, signal }));
      child.on("error", (error) => resolve({ code: null, signal: null, error }));
    });
    if (child.pid !== undefined) tree.addGroup(child.pid, exited);
    return { child, exited };
  } catch (error) {
    return { child: undefined, exited: Promise.resolve({ code: null, signal: null, error: error as Error }) };
  }
}
