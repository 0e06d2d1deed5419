import { randomBytes } from "node:crypto";
import { mkdirSync } from "node:fs";
import path from "node:path";
import { fileURLToPath } from "node:url";
import { PipeSupply } from "../../platform/pipes.js";
import { readProcessTable, withDescendants } from "../../platform/process-table.js";
import { ProcessTree } from "../../platform/process-tree.js";
import { type RunningProcess, startProcess } from "../../platform/processes.js";
import { ensureTempDir, removeTempDir, tempDirFor } from "../../platform/temp.js";
import type { Sandbox } from "../backend.js";
import { identityOf, type View } from "../view.js";
import { baseArguments, mountArguments, textFileOf } from "./arguments.js";
import { Launcher, PIPES_INSIDE } from "./launcher.js";

const SCRIPT = fileURLToPath(new URL("launcher.sh", import.meta.url));
// /dev is the one place in the sandbox where a new name is sure to be possible.
const SCRIPT_INSIDE = "/dev/workgate/launcher";
const START_MS = 60_000;
const SEED = 'while [ "$#" -gt 0 ]; do mkdir -p "${1%/*}" && ln -sfn "$2" "$1"; shift 2; done';

export async function openSandbox(view: View, { bwrap, bash }: { bwrap: string; bash: string }): Promise<Sandbox> {
  const directory = tempDirFor(randomBytes(8).toString("hex"));
  const pipes = path.join(directory, "pipes");
  let outer: RunningProcess | undefined;
  let isOpen = true;
  const close = async (): Promise<void> => {
    isOpen = false;
    outer?.stdin.end();
    await outer?.end();
    await removeTempDir(directory);
  };
  try {
    ensureTempDir(directory);
    mkdirSync(pipes, { mode: 0o700 });
    const own = ["--ro-bind", pipes, PIPES_INSIDE, "--ro-bind", SCRIPT, SCRIPT_INSIDE, "--chdir", "/"];
    const args = [...baseArguments(view.network), ...mountArguments(view, directory), ...own];
    outer = startProcess({ command: bwrap, args: [...args, bash, "--norc", SCRIPT_INSIDE], cwd: "/", env: {} });
    void outer.exited.then(() => (isOpen = false));
    const pipesIdentity = identityOf(pipes);
    await ready(outer);
    await verify(view, outer, directory);
    const launcher = new Launcher(outer, new PipeSupply(pipes));
    if (view.seeds.length > 0) await seed(launcher, bash, view.seeds);
    const { pid } = outer;
    return {
      get isOpen() {
        return isOpen && identityOf(pipes) === pipesIdentity;
      },
      start: (launch, tree) => launcher.start(launch, tree),
      // bwrap and the launcher are always there.
      isIdle: async () =>
        withDescendants(await readProcessTable(), (entry) => entry.pid === pid).length <= 2 && !launcher.isBusy,
      close,
    };
  } catch (error) {
    await close();
    throw error;
  }
}

function ready(outer: RunningProcess): Promise<void> {
  let complaint = "";
  outer.stderr.on("data", (chunk: Buffer) => (complaint = (complaint + chunk.toString()).slice(-500)));
  const timer = setTimeout(() => void outer.end(0), START_MS);
  return new Promise<void>((resolve, reject) => {
    outer.stdout.on("data", () => resolve());
    outer.stderr.once("close", () => reject(new Error(complaint.trim() || "bwrap ended without a word")));
  }).finally(() => clearTimeout(timer));
}

/** A command in an earlier sandbox could swap a folder for a link while this one starts, so look at what was mounted. */
async function verify(view: View, outer: RunningProcess, directory: string): Promise<void> {
  const inside = withDescendants(await readProcessTable(), ({ pid }) => pid === outer.pid).at(-1);
  for (const [index, rule] of view.rules.entries()) {
    if (rule.kind === "link") continue;
    const found = identityOf(`/proc/${inside?.pid}/root${rule.path}${rule.path === "/" ? "." : ""}`);
    const expected = rule.kind === "text" ? identityOf(textFileOf(rule, index, directory)) : rule.identity;
    const isInPlace = rule.kind === "emptyFolder" ? found !== rule.identity : found === expected;
    if (!isInPlace) throw new Error(`${rule.path} changed while it was being mounted`);
  }
}

/** Commands can write where these links go, so they are made from inside. */
async function seed(launcher: Launcher, bash: string, links: readonly (readonly string[])[]): Promise<void> {
  const tree = new ProcessTree();
  const launch = {
    command: bash,
    args: ["-c", SEED, "seed", ...links.flat()],
    cwd: "/",
    env: { PATH: process.env.PATH },
  };
  const job = await launcher.start({ ...launch, streams: "output" }, tree);
  job.stdout.resume();
  job.stderr.resume();
  await job.exited;
  await tree.end(0);
}
