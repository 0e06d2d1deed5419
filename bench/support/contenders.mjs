// Starts the floor, the peers and workgate in front of the same server.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import net from "node:net";
import os from "node:os";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { MAIN } from "./piped.mjs";

const here = (name) => fileURLToPath(new URL(name, import.meta.url));
export const PEERS = { "mcp-proxy": "6.7.19", supergateway: "4.0.0" };
const PEERS_HOME = path.join(os.homedir(), ".cache", "workgate-bench");
const TOKEN = "the-owner-token-of-the-benchmark";
const START_MS = 30_000;
const running = new Set();

export const base = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), "wg-bench-")));
export const dir = path.join(base, "src", "project");
/** Bare, since a variable such as NODE_EXTRA_CA_CERTS would slow every start and flatter the ratios. */
export const env = {
  PATH: process.env.PATH,
  HOME: base,
  WORKGATE_TOKEN: TOKEN,
  WORKGATE_STATE_DIR: path.join(base, "state"),
};
fs.mkdirSync(dir, { recursive: true });
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit(1));
process.on("exit", () => {
  for (const child of running) child.kill();
  fs.rmSync(base, { recursive: true, force: true, maxRetries: 5 });
});

/** They are no dependency of the project, so they go into a cache of their own. */
export function installPeers() {
  const versionOf = (name) => {
    const manifest = path.join(PEERS_HOME, "node_modules", name, "package.json");
    return fs.existsSync(manifest) && JSON.parse(fs.readFileSync(manifest, "utf8")).version;
  };
  if (Object.entries(PEERS).every(([name, version]) => versionOf(name) === version)) return;
  const wanted = Object.entries(PEERS).map(([name, version]) => `${name}@${version}`);
  execFileSync("npm", ["install", "--prefix", PEERS_HOME, "--ignore-scripts", "--loglevel=error", ...wanted], {
    stdio: "inherit",
  });
}

export function serverEntry(tools = 2) {
  return { command: process.execPath, args: [here("server.mjs"), String(tools)], scope: "shared" };
}

/** As shipped: a token, a tool allowlist, `allowedPaths` and the audit. */
export function writeConfig(name, mcpServers, rest = {}) {
  const file = path.join(base, `${name}.json`);
  const allow = Object.keys(mcpServers).map((server) => `${server}__*`);
  fs.writeFileSync(
    file,
    JSON.stringify({
      mcpServers,
      workspace: { allowedPaths: [path.dirname(dir)] },
      policy: { tools: { allow } },
      ...rest,
    }),
  );
  return file;
}

const peer = (name) => fs.realpathSync(path.join(PEERS_HOME, "node_modules", ".bin", name));
const server = [process.execPath, here("server.mjs")];
const ARGUMENTS = {
  floor: (port) => [here("floor.mjs"), port, ...server],
  "mcp-proxy": (port) => [
    peer("mcp-proxy"),
    "--host",
    "127.0.0.1",
    "--port",
    port,
    "--server",
    "stream",
    "--no-eventStore",
    "--",
    ...server,
  ],
  supergateway: (port) => [
    peer("supergateway"),
    ...`--port ${port} --outputTransport streamableHttp --stateful --logLevel none --stdio`.split(" "),
    `exec ${server.map((word) => `'${word}'`).join(" ")}`,
  ],
  workgate: (port, { tools = 2, config }) => [
    MAIN,
    "serve",
    "--port",
    port,
    "--config",
    config ?? writeConfig(`serve-${tools}`, { b: serverEntry(tools) }),
  ],
  library: (port, { config, middleware }) => [here("library.mjs"), port, config, ...(middleware ? ["use"] : [])],
};

/** Resolves once it accepts connections. `options` has `tools`, `config`, `middleware`, `nodeFlags` and `env`. */
export async function start(name, options = {}) {
  const port = await freePort();
  const args = [...(options.nodeFlags ?? []), ...ARGUMENTS[name](String(port), options)];
  const launchedAt = performance.now();
  const child = spawn(process.execPath, args, {
    cwd: base,
    env: { ...env, ...options.env },
    stdio: ["pipe", "pipe", "ignore"],
  });
  const exited = once(child, "exit");
  running.add(child);
  child.stdout.resume();
  while (!(await accepts(port))) {
    if (child.exitCode !== null || performance.now() - launchedAt > START_MS) throw new Error(`${name} did not start.`);
    await sleep(2);
  }
  const stop = async () => {
    running.delete(child);
    child.kill();
    const timer = setTimeout(() => child.kill("SIGKILL"), 3000);
    await exited;
    clearTimeout(timer);
  };
  const isOurs = name === "workgate" || name === "library";
  return { child, port, dir, launchedAt, stop, ...(isOurs && { token: TOKEN, prefix: "b__" }) };
}

export async function freePort() {
  const probe = net.createServer().listen(0, "127.0.0.1");
  await once(probe, "listening");
  const { port } = probe.address();
  await new Promise((resolve) => probe.close(resolve));
  return port;
}

function accepts(port) {
  const socket = net.connect(port, "127.0.0.1");
  return once(socket, "connect")
    .then(
      () => true,
      () => false,
    )
    .finally(() => socket.destroy());
}
