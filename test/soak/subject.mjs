// The gateways under test, `serve` and the one behind `connect`. They share a configuration and a scratch directory.
import { execFile, spawn } from "node:child_process";
import { randomInt, randomUUID } from "node:crypto";
import { once } from "node:events";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import readline from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { isAlive } from "../../dist/platform/alive.js";
import { runningGateways } from "../../dist/store/run-records.js";
import { startRemote } from "./remote.mjs";

const fileAt = (relative) => fileURLToPath(new URL(relative, import.meta.url));
export const IDLE_SECONDS = 5;

/** Each revision changes one server, adds or removes another, and changes the rules for commands and networks. */
function settings(base, port, revision) {
  const mirror = (scope, era, turn) => ({
    command: process.execPath,
    args: [fileAt("../fixtures/mirror.mjs"), JSON.stringify({ era, label: base }), version(turn)],
    scope,
    maxInstances: 4,
    idleSeconds: IDLE_SECONDS,
  });
  const remote = (scope, era, turn) => ({
    url: `http://127.0.0.1:${port}/${era}`,
    headers: { "x-version": version(turn) },
    scope,
    idleSeconds: IDLE_SECONDS,
  });
  const version = (turn) => String(Math.floor((revision + turn) / 5));
  return {
    mcpServers: {
      shared: mirror("shared", "legacy", 0),
      directory: mirror("directory", "modern", 1),
      session: mirror("session", "legacy", 2),
      "remote-shared": remote("shared", "modern", 3),
      "remote-session": remote("session", "legacy", 4),
      developer: { builtin: "developer" },
      ...(revision % 2 === 1 && { spare: mirror("shared", "modern", 0) }),
    },
    policy: { commands: { deny: [`never-${revision}`] } },
    profiles: {
      private: { network: { allow: [`127.0.0.1:${port}`, `unused-${revision}.invalid`], localPorts: [port] } },
    },
    workspace: { allowedPaths: [path.join(base, "projects")] },
    limits: { idleSessionSeconds: IDLE_SECONDS },
  };
}

export async function startSubject(onFault, count) {
  // Not under /tmp where that can be helped, since the sandbox replaces /tmp.
  const base = fs.realpathSync(
    fs.mkdtempSync(path.join(fs.existsSync("/var/tmp") ? "/var/tmp" : os.tmpdir(), "soak-")),
  );
  const [projects, home, state, config] = ["projects", "home", "state", "config.json"].map((name) =>
    path.join(base, name),
  );
  const [token, sleeper, remote] = [randomUUID(), `sleep 600.${randomInt(1e8, 1e9)}`, await startRemote()];
  let revision = 0;
  const save = () => fs.writeFileSync(config, JSON.stringify(settings(base, remote.port, revision++)));
  for (const directory of [projects, home]) fs.mkdirSync(directory);
  save();

  const launch = (args, { cwd = home, ...variables } = {}) =>
    spawn(process.execPath, [fileAt("../../dist/cli/main.js"), ...args], {
      cwd,
      env: { PATH: process.env.PATH, HOME: home, WORKGATE_STATE_DIR: state, WORKGATE_TOKEN: token, ...variables },
    });
  function checkLog(line) {
    if (!/^\{"level":[1-4]0,/.test(line)) onFault(`A gateway logged: ${line}`);
    if (line.includes("The configuration was reloaded")) count("reloads, in either gateway");
  }

  const probed = { NODE_OPTIONS: `--import ${new URL("probe.mjs", import.meta.url).href}` };
  const child = launch(["serve", "--config", config, "--port", "0"], probed);
  const gateways = { serve: child.pid };
  process.on("exit", () => {
    for (const pid of Object.values(gateways).filter(isAlive)) process.kill(pid, "SIGKILL");
    fs.rmSync(base, { recursive: true, force: true, maxRetries: 10 });
  });
  const died = (status, signal) => onFault(`The gateway ended by itself (${signal ?? status}).`);
  child.on("exit", died);
  readline.createInterface({ input: child.stderr }).on("line", checkLog);
  const [greeting] = await once(readline.createInterface({ input: child.stdout }), "line");

  const first = launch(["connect", "--config", config], probed);
  first.stdin.end();
  await once(first, "exit");
  gateways.background = runningGateways(state).find(({ socket }) => socket).pid;
  const isGateway = (pid) => Object.values(gateways).includes(pid);

  /** The gateways' descendants, and any of this run's processes that have lost their parent. */
  async function processes() {
    const { stdout: table } = await promisify(execFile)("ps", ["-A", "-ww", "-o", "pid=,ppid=,stat=,command="], {
      encoding: "utf8",
      maxBuffer: 64 << 20,
    });
    const all = [...table.matchAll(/^ *(\d+) +(\d+) +(\S+) +(.*)$/gm)].map(([, pid, parent, status, text]) => ({
      pid: Number(pid),
      parent: Number(parent),
      status,
      text,
    }));
    const isOurs = ({ pid, parent, text }) =>
      isGateway(parent) || (!isGateway(pid) && (text.includes(base) || text === sleeper));
    const found = new Set(all.filter(isOurs));
    for (const { pid } of found) for (const each of all) if (each.parent === pid) found.add(each);
    return [...found];
  }

  async function heldBy(pid) {
    const file = path.join(home, "held");
    fs.writeFileSync(file, "");
    process.kill(pid, "SIGUSR2");
    while (isAlive(pid) && fs.statSync(file).size === 0) await sleep(100);
    return JSON.parse(fs.readFileSync(file, "utf8"));
  }

  return {
    url: greeting.split(" ").at(-1),
    token,
    config,
    projects,
    sleeper,
    remote,
    launch,
    save,
    processes,
    servers: async () =>
      (await processes()).filter(({ parent, text }) => isGateway(parent) && text.includes("mirror.mjs")),
    measure: async () => ({ serve: await heldBy(gateways.serve), background: await heldBy(gateways.background) }),
    /** Gives the exit statuses of `serve` and of `workgate stop`. */
    async stop() {
      child.off("exit", died).kill("SIGTERM");
      const ends = [once(child, "exit"), once(launch(["stop", "--config", config]), "exit")];
      const statuses = (await Promise.all(ends)).map(([status]) => status);
      for (const name of fs.readdirSync(path.join(state, "run")).filter((each) => each.endsWith(".log")))
        fs.readFileSync(path.join(state, "run", name), "utf8")
          .match(/.+/g)
          ?.forEach(checkLog);
      return statuses;
    },
  };
}
