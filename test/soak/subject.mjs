// The gateway under test, with a server of each scope, in a scratch directory of its own.
import { execFileSync, spawn } from "node:child_process";
import { randomInt, randomUUID } from "node:crypto";
import { once } from "node:events";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import readline from "node:readline";
import { fileURLToPath } from "node:url";

const fileAt = (relative) => fileURLToPath(new URL(relative, import.meta.url));
export const IDLE_SECONDS = 5;

export async function startSubject(onFault) {
  // Not under /tmp where that can be helped, since the sandbox replaces /tmp.
  const base = fs.realpathSync(
    fs.mkdtempSync(path.join(fs.existsSync("/var/tmp") ? "/var/tmp" : os.tmpdir(), "soak-")),
  );
  const [projects, config, token] = [path.join(base, "projects"), path.join(base, "config.json"), randomUUID()];
  const sleeper = `sleep 600.${randomInt(1e8, 1e9)}`;
  const mirror = (scope, era) => ({
    command: process.execPath,
    args: [fileAt("../fixtures/mirror.mjs"), JSON.stringify({ era, label: base })],
    scope,
    maxInstances: 4,
    idleSeconds: IDLE_SECONDS,
  });
  const mcpServers = {
    shared: mirror("shared", "legacy"),
    directory: mirror("directory", "modern"),
    session: mirror("session", "legacy"),
    developer: { builtin: "developer" },
  };
  fs.mkdirSync(projects);
  fs.writeFileSync(
    config,
    JSON.stringify({
      mcpServers,
      workspace: { allowedPaths: [projects] },
      limits: { idleSessionSeconds: IDLE_SECONDS },
    }),
  );

  const command = [fileAt("../../dist/cli/main.js"), "serve", "--config", config, "--port", "0"];
  const child = spawn(
    process.execPath,
    ["--expose-gc", "--import", new URL("probe.mjs", import.meta.url).href, ...command],
    {
      env: {
        PATH: process.env.PATH,
        HOME: path.join(base, "home"),
        WORKGATE_STATE_DIR: path.join(base, "state"),
        WORKGATE_TOKEN: token,
      },
      stdio: ["ignore", "pipe", "pipe", "ipc"],
    },
  );
  process.on("exit", () => {
    child.kill("SIGKILL");
    fs.rmSync(base, { recursive: true, force: true, maxRetries: 10 });
  });
  const died = (status, signal) => onFault(`The gateway ended by itself (${signal ?? status}).`);
  child.on("exit", died);
  readline.createInterface({ input: child.stderr }).on("line", (line) => {
    if (!/^\{"level":[1-4]0,/.test(line)) onFault(`The gateway logged: ${line}`);
  });
  const [greeting] = await once(readline.createInterface({ input: child.stdout }), "line");

  /** The gateway's descendants, and any of this run's processes that have lost their parent. */
  function processes() {
    const table = execFileSync("ps", ["-A", "-ww", "-o", "pid=,ppid=,stat=,command="], {
      encoding: "utf8",
      maxBuffer: 64 << 20,
    });
    const all = [...table.matchAll(/^ *(\d+) +(\d+) +(\S+) +(.*)$/gm)].map(([, pid, parent, state, text]) => ({
      pid: Number(pid),
      parent: Number(parent),
      state,
      text,
    }));
    const isOurs = ({ pid, parent, text }) =>
      parent === child.pid || (pid !== child.pid && (text.includes(base) || text === sleeper));
    const found = new Set(all.filter(isOurs));
    for (const { pid } of found) for (const each of all) if (each.parent === pid) found.add(each);
    return [...found];
  }

  return {
    url: greeting.split(" ").at(-1),
    token,
    projects,
    sleeper,
    processes,
    servers: () => processes().filter(({ parent, text }) => parent === child.pid && text.includes("mirror.mjs")),
    async measure() {
      child.send("measure");
      return { processes: processes().length, ...(await once(child, "message"))[0] };
    },
    async stop() {
      child.off("exit", died).kill("SIGTERM");
      return (await once(child, "exit"))[0];
    },
  };
}
