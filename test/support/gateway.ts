// Runs the built `workgate` command in a scratch world of its own, which is cleared away after the test.
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import readline from "node:readline";
import { fileURLToPath } from "node:url";
import { onTestFailed, onTestFinished } from "vitest";
import { type AgentOptions, PipeAgent, WebAgent } from "./agent.js";
import { scratch } from "./scratch.js";

export const BIN = fileURLToPath(new URL("../../dist/cli/main.js", import.meta.url));
export const MIRROR = fileURLToPath(new URL("../fixtures/mirror.mjs", import.meta.url));
export const OWNER_TOKEN = "the-owner-token-of-these-tests";
export const developer = { builtin: "developer" };

/** An `mcpServers` entry for the mirror server, whose file lists its `settings`. It is shared unless `entry` says otherwise. */
export function mirror(settings = {}, entry = {}) {
  return { command: process.execPath, args: [MIRROR, JSON.stringify(settings)], scope: "shared", ...entry };
}

/** A zombie has ended, though nothing may have collected it yet. */
export function isRunning(pid: number) {
  return /^\s*[^Z\s]/.test(spawnSync("ps", ["-o", "stat=", "-p", String(pid)], { encoding: "utf8" }).stdout);
}

export interface LaunchOptions {
  args?: string[];
  /** The default is the home directory, so that the session starts as not set. */
  cwd?: string;
  env?: Record<string, string | undefined>;
  /** Node and the command's script, for another user who cannot reach the usual ones. */
  program?: [string, string];
  ids?: { uid: number; gid: number };
}

/** Ways to reach the gateway that serves `url`. */
export function clientsOf(url: string) {
  function agent({ query, ...rest }: AgentOptions & { query?: Record<string, string> } = {}) {
    const made = new WebAgent(query ? `${url}?${new URLSearchParams(query).toString()}` : url, {
      token: OWNER_TOKEN,
      ...rest,
    });
    onTestFinished(() => made.sockets.destroy());
    return made.start();
  }
  /** `token: null` sends none. */
  async function api(method: string, route: string, body?: unknown, token: string | null = OWNER_TOKEN) {
    const headers = { "content-type": "application/json", ...(token && { authorization: `Bearer ${token}` }) };
    const response = await fetch(new URL(route, url), {
      method,
      headers,
      ...(body !== undefined && { body: JSON.stringify(body) }),
    });
    const text = await response.text();
    return {
      status: response.status,
      headers: response.headers,
      text,
      body: text.startsWith("{") ? JSON.parse(text) : undefined,
    };
  }
  /** A host's new session, and a modern agent that holds its token. */
  async function pinned(body: object, agentOptions: Parameters<typeof agent>[0] = {}) {
    const created = await api("POST", "/v1/sessions", body);
    if (created.status !== 201) throw new Error(`The session was not made: ${created.status} ${created.text}`);
    return Object.assign(await agent({ modern: true, token: created.body.token, ...agentOptions }), {
      session: created.body,
    });
  }
  return { url, agent, api, pinned };
}

export function world() {
  const files = scratch();
  const [home, projects, a, b, outside] = ["home", "projects", "projects/a", "projects/b", "outside"].map(files.dir);
  const stateDir = files.at("state");
  const env = {
    PATH: process.env.PATH,
    HOME: home,
    LANG: "C.UTF-8",
    WORKGATE_STATE_DIR: stateDir,
    WORKGATE_TOKEN: OWNER_TOKEN,
  };
  let configs = 0;

  /** Takes a configuration, or the path of one. */
  const config = (settings: object | string) =>
    typeof settings === "string"
      ? settings
      : files.write(`config/${++configs}.json`, JSON.stringify(settings, null, 2));

  function launch(args: string[], options: LaunchOptions = {}) {
    const [node, script] = options.program ?? [process.execPath, BIN];
    const spawned = spawn(node, [script, ...args], {
      ...options.ids,
      cwd: options.cwd ?? home,
      env: { ...env, ...options.env },
    });
    const exited = once(spawned, "exit").then(([status]) => status);
    const child = Object.assign(spawned, { log: "", exited, crash: () => (spawned.kill("SIGKILL"), exited) });
    child.stderr.on("data", (chunk) => (child.log = (child.log + chunk).slice(-1_000_000)));
    child.stdin.on("error", () => {});
    let state = "";
    onTestFailed(() => console.error(`workgate ${args[0]} ${state}. Its log ends:\n${child.log.slice(-2000)}`));
    onTestFinished(async () => {
      const end = child.exitCode ?? child.signalCode;
      state = end === null ? "was still running" : `had ended with ${end}`;
      // A second signal skips the wait for calls in flight.
      const timers = [setTimeout(() => child.kill("SIGTERM"), 1500), setTimeout(() => child.kill("SIGKILL"), 5000)];
      child.kill("SIGTERM");
      await exited;
      timers.forEach(clearTimeout);
    });
    return child;
  }

  async function run(args: string[], options?: LaunchOptions & { input?: string }) {
    const child = launch(args, options);
    let stdout = "";
    child.stdout.setEncoding("utf8").on("data", (chunk) => (stdout += chunk));
    child.stdin.end(options?.input);
    const [status] = await once(child, "close");
    return { status, stdout, stderr: child.log };
  }

  /** An agent on a gateway process of its own. */
  function stdio(
    settings: object | string | undefined,
    options: LaunchOptions & AgentOptions & { command?: string } = {},
  ) {
    const named = settings === undefined ? [] : ["--config", config(settings)];
    return new PipeAgent(
      launch([options.command ?? "stdio", ...named, ...(options.args ?? [])], options),
      options,
    ).start();
  }

  /** An agent on the background gateway, which is stopped after the test. */
  function connect(settings: object | string, options: LaunchOptions & AgentOptions = {}) {
    const file = config(settings);
    onTestFinished(() => {
      spawnSync(process.execPath, [BIN, "stop", "--config", file], { env: { ...env, ...options.env } });
    });
    return stdio(file, { ...options, command: "connect" });
  }

  async function serve(settings: object | string, options: LaunchOptions & { port?: number | string } = {}) {
    const child = launch(
      ["serve", "--config", config(settings), "--port", String(options.port ?? 0), ...(options.args ?? [])],
      options,
    );
    const lines = readline.createInterface({ input: child.stdout });
    const first = await Promise.race([once(lines, "line"), child.exited.then(() => [child.log])]);
    const url = /^workgate listening on (\S+)$/.exec(first[0])?.[1];
    if (!url) throw new Error(`serve did not start: ${first[0]}`);
    return { child, ...clientsOf(url) };
  }

  const journal = files.at("journal");
  /** What mirror servers with `journal` set have received. */
  const received = (method?: string) =>
    (fs.existsSync(journal) ? fs.readFileSync(journal, "utf8").split("\n").slice(0, -1) : [])
      .map((line) => JSON.parse(line))
      .filter((message) => method === undefined || message.method === method);

  return {
    ...files,
    home,
    projects,
    a,
    b,
    outside,
    stateDir,
    env,
    journal,
    received,
    config,
    launch,
    run,
    stdio,
    connect,
    serve,
  };
}
