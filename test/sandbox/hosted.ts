import { fork, spawnSync } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import path from "node:path";
import { onTestFinished } from "vitest";
import type { PolicySettings } from "../../src/policy/policy.js";
import { scratch } from "../support/scratch.js";

export const NOBODY = 65_534;

/** The project's folder, or a copy of what the host needs if another user cannot read that. */
function projectFor(ids: { uid: number; gid: number } | undefined, copy: string) {
  if (!ids || spawnSync("test", ["-r", path.resolve("dist/index.js")], { ...ids, cwd: "/" }).status === 0) return ".";
  const { packages } = JSON.parse(fs.readFileSync("package-lock.json", "utf8"));
  const used = Object.keys(packages).filter((name) => name !== "" && !packages[name].dev && fs.existsSync(name));
  for (const name of ["dist", "package.json", "test/sandbox/host.mjs", ...used])
    fs.cpSync(name, path.join(copy, name), { recursive: true, dereference: true });
  return copy;
}

export const USERS = process.getuid?.() === 0 ? ["root", "another user"] : ["this user"];

/** Node itself may lie in a home directory that another user cannot enter. */
function nodeIn(folder: string) {
  const node = path.join(folder, "node");
  try {
    fs.linkSync(process.execPath, node);
  } catch {
    fs.copyFileSync(process.execPath, node);
  }
  return node;
}

/** The command tools in a process of their own. Sessions have their roots under `src`, which is `allowedPaths`. */
export function hosted(user: string, pathFirst: (files: ReturnType<typeof scratch>) => string[] = () => []) {
  const files = scratch();
  const ids = user === "another user" ? { uid: NOBODY, gid: NOBODY } : undefined;
  files.write("home/.gitconfig", "[user]\nname = n\nemail = n@example.com\n");
  for (const name of ids ? [".", "home", "src", "state", "temp"] : []) fs.chownSync(files.dir(name), NOBODY, NOBODY);
  const env = { HOME: files.at("home"), PATH: [...pathFirst(files), process.env.PATH].join(":") };
  const script = path.resolve(projectFor(ids, files.at("copy")), "test/sandbox/host.mjs");
  const execPath = ids ? nodeIn(files.dir("copy")) : process.execPath;
  const child = fork(script, { ...ids, env, cwd: "/", execPath, execArgv: [] });
  onTestFinished(async () => {
    if (child.signalCode) return;
    child.disconnect();
    await once(child, "exit");
  });
  const warnings: string[] = [];
  const waiting: ((result: Record<string, string>) => void)[] = [];
  child.on("message", (message: { id: number; result: Record<string, string>; warning?: string }) => {
    if (message.warning) warnings.push(message.warning);
    else waiting[message.id]?.(message.result);
  });
  const run = (name: string, command: string, policy: PolicySettings = { sandbox: "required" }, input = {}) => {
    const root = files.at(`src/${name}`);
    const places = {
      allowedPaths: [files.dir("src")],
      tempDir: files.at(`temp/${name}-tmp`),
      stateDir: files.dir("state"),
    };
    const confinement = { root, workingDir: root, otherRoots: [], ancestors: [], pinned: false, ...places };
    return new Promise<Record<string, string>>((resolve) => {
      child.send({ id: waiting.push(resolve) - 1, input: { command, ...input }, confinement, policy });
    });
  };
  /** Runs a command that must succeed, and gives its output. */
  const ok = async (...args: Parameters<typeof run>) => {
    const result = await run(...args);
    if (!result.success) throw new Error(`${args[1]}: ${JSON.stringify(result)}`);
    return result.stdout ?? "";
  };
  /** Runs a command in `src` as the same user, with no sandbox. */
  const outside = (command: string) => ok("", command, { sandbox: "off" });
  return { ...files, run, ok, outside, warnings, child, execPath };
}
