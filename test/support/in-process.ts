// Runs the built gateway in the test's own process, which saves starting Node and loading the gateway for each test.
import { EventEmitter } from "node:events";
import path from "node:path";
import { PassThrough } from "node:stream";
import { parseArgs } from "node:util";
import { onTestFinished, vi } from "vitest";
import { run } from "../../dist/cli/program.js";
import { followConfig } from "../../dist/cli/running.js";
import { loadConfig } from "../../dist/config/load.js";
import { Gateway } from "../../dist/gateway.js";
import { serveStream } from "../../dist/inbound/stdio.js";
import { openGateway } from "../../dist/open-gateway.js";
import { PipeAgent } from "./agent.js";
import { clientsOf, type LaunchOptions, world } from "./gateway.js";

/** Options that only a process of its own can honour. */
const PROCESS_OPTIONS = ["env", "program", "ids", "command", "port"];

const AGENT_FLAGS = { dir: { type: "string" }, session: { type: "string" }, profile: { type: "string" } } as const;

const needsProcess = (options: LaunchOptions) => PROCESS_OPTIONS.some((name) => options[name] !== undefined);

/**
 * Like `world`, but `stdio` and `serve` start no process unless an option needs one. Their `child` cannot be signalled,
 * and its `log` has what any of the test's gateways has said since it started. This process has the world's environment
 * until the test ends. Use `world` where the process is the subject: signals, crashes, exit statuses and memory.
 */
export function inProcessWorld(): ReturnType<typeof world> {
  const place = world();
  useEnvironment(place.env);
  const logFromNow = captureLog();

  async function stdio(...[settings, options = {}]: Parameters<typeof place.stdio>) {
    if (needsProcess(options)) return place.stdio(settings, options);
    const { values: flags } = parseArgs({ args: options.args ?? [], options: AGENT_FLAGS });
    if (flags.dir !== undefined && !path.isAbsolute(flags.dir)) return place.stdio(settings, options);
    const log = logFromNow();
    const gateway = new Gateway(loadConfig(settings && place.config(settings)));
    onTestFinished(() => gateway.close());
    followConfig(gateway, loadConfig);
    const [stdin, stdout] = [new PassThrough(), new PassThrough()];
    const launch = { cwd: options.cwd ?? place.home, env: place.env, pid: process.pid };
    void serveStream(gateway.services, { ...flags, launch }, stdin, stdout);
    const child = Object.assign(Object.create(new EventEmitter(), { log: { get: log } }), { stdin, stdout });
    return new PipeAgent(child, options).start();
  }

  async function serve(...[settings, options = {}]: Parameters<typeof place.serve>) {
    if (needsProcess(options) || options.args || options.cwd) return place.serve(settings, options);
    const log = logFromNow();
    const { gateway, service } = await openGateway(loadConfig(place.config(settings)), {});
    onTestFinished(() => service.close(0));
    followConfig(gateway, loadConfig);
    const child = Object.create(null, { log: { get: log } });
    return { child, ...clientsOf(await service.listen("127.0.0.1", 0)) };
  }

  return { ...place, stdio, serve };
}

/** Runs a command that ends by itself, and gives its status and output. Bad usage is thrown. */
export async function runInProcess(args: string[], env: Record<string, string | undefined>) {
  useEnvironment(env);
  const output = { stdout: "", stderr: "" };
  const spies = (["stdout", "stderr"] as const).map((name) =>
    vi.spyOn(process[name], "write").mockImplementation((chunk) => Boolean((output[name] += String(chunk)))),
  );
  const status = await run(args).finally(() => spies.forEach((spy) => spy.mockRestore()));
  return { status, ...output };
}

function useEnvironment(env: Record<string, string | undefined>) {
  for (const name of Object.keys({ ...process.env, ...env })) vi.stubEnv(name, env[name]);
  onTestFinished(() => void vi.unstubAllEnvs());
}

/** Keeps what is written to stderr during the test, and gives a function that makes readers of what follows. */
function captureLog() {
  let log = "";
  const spy = vi.spyOn(process.stderr, "write").mockImplementation((chunk) => {
    log += String(chunk);
    return true;
  });
  onTestFinished(() => spy.mockRestore());
  return () => {
    const start = log.length;
    return () => log.slice(start);
  };
}
