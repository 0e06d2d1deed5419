import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import path from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";

const MAIN = fileURLToPath(new URL("../../dist/cli/main.js", import.meta.url));

/** Calls `use` with a function that runs the built command, with `server` alone behind it and its names unchanged. */
export async function withWorkgate(server, use) {
  const directory = mkdtempSync(path.join(tmpdir(), "workgate-conformance-"));
  const config = path.join(directory, "gateway.config.json");
  writeFileSync(config, JSON.stringify({ mcpServers: { only: { ...server, prefix: "" } }, gateway: { toolsets: [] } }));
  const env = { ...process.env, WORKGATE_STATE_DIR: path.join(directory, "state"), BROWSER: "true" };
  const started = [];
  const workgate = (...args) => {
    const child = spawn(process.execPath, [MAIN, ...args, "--config", config], {
      cwd: directory,
      env: { WORKGATE_LOG_LEVEL: "error", ...env },
      stdio: ["pipe", "pipe", "inherit"],
    });
    const exited = once(child, "exit").then(([status]) => status);
    started.push({ child, exited });
    return { stdin: child.stdin, lines: createInterface({ input: child.stdout }), exited };
  };
  try {
    return await use(workgate);
  } finally {
    for (const { child } of started) child.kill();
    await Promise.all(started.map(({ exited }) => exited));
    rmSync(directory, { recursive: true, force: true });
  }
}
