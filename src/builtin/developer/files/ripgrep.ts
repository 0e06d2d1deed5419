import { spawn } from "node:child_process";
import { Failure } from "../../../errors.js";
import { loadModule } from "../../../platform/headroom.js";
import { releaseWatchdog, holdWatchdog, unwatchGroup, watchGroup } from "../../../platform/watchdog.js";
import { SYSTEM } from "../../../platform/traits.js";

const MAX_ERROR_LENGTH = 2000;

export interface Run {
  /** The tree to walk, unless the files are named. */
  readonly cwd?: string;
  /** Open files that ripgrep gets as its descriptors 3, 4 and so on. */
  readonly descriptors?: readonly number[];
  readonly signal: AbortSignal;
  /** When to give up, by `performance.now()`. */
  readonly deadline: number;
}

/** Runs ripgrep, and yields its output in pieces. Leaving the loop ends it. */
export async function* ripgrep(args: readonly string[], run: Run): AsyncGenerator<string> {
  const { rgPath } = await loadModule(() => import("@vscode/ripgrep"));
  const { cwd, descriptors = [], signal, deadline } = run;
  signal.throwIfAborted();
  const child = spawn(rgPath, ["--no-config", "--no-messages", "--no-ignore-messages", ...args], {
    cwd,
    signal,
    stdio: ["ignore", "pipe", "pipe", ...descriptors],
    detached: SYSTEM.hasProcessGroups,
    windowsHide: true,
  });
  const ended = new Promise<number | null | Error>((resolve) => child.on("error", resolve).on("close", resolve));
  const timer = setTimeout(() => child.kill(), Math.max(0, deadline - performance.now()));
  // A walk of a tree can go on for long with nothing to write, and so would not notice that the gateway was killed.
  if (cwd !== undefined) holdWatchdog(child);
  if (child.pid !== undefined) watchGroup(child.pid);
  let complaint = "";
  child.stderr?.on("data", (chunk: Buffer) => (complaint = (complaint + chunk.toString()).slice(0, MAX_ERROR_LENGTH)));
  try {
    if (child.stdout) yield* child.stdout.setEncoding("utf8");
    const status = await ended;
    signal.throwIfAborted();
    if (status instanceof Error) throw new Failure("io_error", `The search could not start: ${status.message}`);
    if (status === null) throw new Failure("timeout", "The search took too long. Narrow it with path or pattern.");
    // Unreadable files also give status 2, and are not complained of.
    if (status === 2 && complaint !== "" && !complaint.includes("No files were searched")) {
      throw new Failure(
        "invalid_arguments",
        `The query cannot be used. ${complaint.replace(/^rg: |\n\n.*/gs, "").trim()}`,
      );
    }
  } finally {
    child.kill();
    await ended;
    clearTimeout(timer);
    if (child.pid !== undefined) unwatchGroup(child.pid);
    await releaseWatchdog(child);
  }
}
