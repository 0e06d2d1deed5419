// A gateway with the developer server, and pinned sessions that run commands in it.
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import { Pool } from "undici";
import { base, start, writeConfig } from "./contenders.mjs";

/** Makes a repository with this many linked worktrees, and gives their paths. */
export function worktrees(name, count) {
  const main = path.join(base, "src", name, "main");
  fs.mkdirSync(path.join(main, "src"), { recursive: true });
  for (let file = 0; file < 10; file++) fs.writeFileSync(path.join(main, "src", `file${file}.js`), `// ${file}\n`);
  const git = (...args) =>
    execFileSync("git", ["-c", "user.name=n", "-c", "user.email=n@example.com", ...args], { cwd: main });
  git("init", "-q");
  git("add", ".");
  git("commit", "-qm", "First");
  return Array.from({ length: count }, (_, index) => {
    git("worktree", "add", "-q", `../tree${index}`);
    return path.join(main, `../tree${index}`);
  });
}

export async function host(name, options = {}) {
  const config = writeConfig(name, { developer: { builtin: "developer" } });
  const target = await start("workgate", { ...options, config });
  const pool = new Pool(`http://127.0.0.1:${target.port}`, { connections: 16 });
  const headers = { authorization: `Bearer ${target.token}`, "content-type": "application/json" };
  async function api(method, route, input) {
    const { statusCode, body } = await pool.request({ method, path: route, headers, body: JSON.stringify(input) });
    const text = await body.text();
    if (statusCode >= 300) throw new Error(`${method} ${route} gave ${statusCode}: ${text}`);
    return text && JSON.parse(text);
  }

  async function pin(workingDir) {
    const route = `/v1/sessions/${(await api("POST", "/v1/sessions", { workingDir })).id}`;
    const call = async (tool, input) =>
      (await api("POST", `${route}/calls`, { name: `developer__${tool}`, arguments: input })).structuredContent;
    async function run(command) {
      const result = await call("execute_command", { command, timeoutMs: 600_000 });
      if (!result.success) throw new Error(`${command} failed: ${JSON.stringify(result)}`);
      return result.stdout;
    }
    return { call, run, end: () => api("DELETE", route) };
  }
  return { pin, pid: target.child.pid, stop: () => pool.destroy().then(() => target.stop()) };
}
