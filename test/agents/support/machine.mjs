import { execFile, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import path from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { AGENTS } from "./agents.mjs";
import { startModel } from "./model.mjs";
import { assertOffline } from "./namespace.mjs";
import { PROGRAMS } from "./programs.mjs";

export const WORKGATE = fileURLToPath(new URL("../../../dist/cli/main.js", import.meta.url));
const AGENT_TIMEOUT_MS = 200_000;

/** A new user's machine: a home with each agent's own settings, a git repository, and a model to talk to. */
export async function createMachine() {
  assertOffline();
  const home = fs.realpathSync(fs.mkdtempSync("/var/tmp/wga-"));
  const model = await startModel();
  const env = {
    HOME: home,
    PATH: `${path.dirname(process.execPath)}:/usr/bin:/bin`,
    LANG: "C.UTF-8",
    SHELL: "/bin/bash",
  };
  const children = new Set();
  const at = (...names) => path.resolve(home, ...names);

  const machine = {
    home,
    env,
    model,
    at,
    repo: at("src/repo"),
    read: (...names) => fs.readFileSync(at(...names), "utf8"),
    has: (...names) => fs.existsSync(at(...names)),
    /** Anything but a string or bytes is written as JSON. */
    write(name, content) {
      fs.mkdirSync(path.dirname(at(name)), { recursive: true });
      const isRaw = typeof content === "string" || Buffer.isBuffer(content);
      fs.writeFileSync(at(name), isRaw ? content : JSON.stringify(content, null, 2));
      return at(name);
    },
    git: (...args) => execFileSync("git", args, { cwd: machine.repo, env, encoding: "utf8", stdio: "pipe" }),
    worktree(name) {
      machine.git("worktree", "add", at("src", name));
      return at("src", name);
    },
    workgate: async (...args) =>
      (await promisify(execFile)(process.execPath, [WORKGATE, ...args], { cwd: home, env })).stdout,

    /** Starts a program in a process group of its own, which `close` ends. */
    start(command, args, { cwd = machine.repo, env: more, stdin = "ignore" } = {}) {
      const options = { cwd, env: { ...env, PWD: cwd, ...more }, stdio: [stdin, "pipe", "pipe"], detached: true };
      const child = spawn(command, args, options);
      children.add(child);
      return child.once("exit", () => children.delete(child));
    },
    startAgent: (agent, args, options) =>
      machine.start(PROGRAMS[agent], args, { ...options, env: { ...AGENTS[agent].env(model.url), ...options?.env } }),

    /** Has an agent work through a script, and gives what the script returned. */
    async run(agent, play, { args = [], ...options } = {}) {
      const script = model.script(play);
      const child = machine.startAgent(agent, [...AGENTS[agent].args(script.prompt), ...args], options);
      let output = "";
      for (const stream of [child.stdout, child.stderr]) stream.on("data", (chunk) => (output += chunk));
      const [code] = await once(child, "exit", { signal: AbortSignal.timeout(AGENT_TIMEOUT_MS) }).catch(() => [
        "a hang",
      ]);
      if (code !== 0) throw new Error(`${agent} ended with ${code}:\n${output.slice(-4000)}`);
      return script.result();
    },

    async close() {
      for (const { pid } of children) process.kill(-pid, "SIGKILL");
      model.close();
      // This fails when no background gateway was started.
      await machine.workgate("stop").catch(() => {});
      fs.rmSync(home, { recursive: true, force: true, maxRetries: 10 });
    },
  };

  for (const { files } of Object.values(AGENTS))
    for (const [name, content] of Object.entries(files(model.url))) machine.write(name, content);
  machine.write(".gitconfig", "[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n");
  machine.write("src/repo/README.md", "# A project\n");
  machine.git("init");
  machine.git("add", ".");
  machine.git("commit", "-m", "Start");
  return machine;
}
