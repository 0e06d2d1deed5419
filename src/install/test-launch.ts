// Launches workgate's entry as its agent would: read back from the agent's file, with the agent's variables.
import { homedir } from "node:os";
import { createInterface } from "node:readline";
import { text as readAll } from "node:stream/consumers";
import type { Agent } from "../agents/agent.js";
import { permanentPath } from "../agents/entry-spec.js";
import { expand } from "../config/expand.js";
import type { ServerEntry } from "../config/server-schema.js";
import { type Launch, type RunningProcess, startProcess } from "../platform/processes.js";
import { NEWEST_LEGACY_VERSION } from "../protocol/versions.js";
import { within } from "../async/time.js";
import { readAgent } from "./entry.js";
import { Transaction } from "./transaction.js";

const ANSWER_TIMEOUT_MS = 120_000;

/** One line of what `workgate probe` prints. */
export interface ServerState {
  readonly name: string;
  readonly tools?: number | undefined;
  readonly problem?: string | undefined;
}

/** How the agent would launch workgate if it were opened in `project`. */
export function launchOf(agent: Agent, project: string = homedir()): Launch {
  const transaction = new Transaction();
  const entry: ServerEntry = readAgent(agent, transaction).own?.entry ?? {};
  const filled = (value: unknown): string =>
    expand(String(value))
      .template.map((part) => (typeof part === "string" ? part : project))
      .join("");
  const user: NodeJS.ProcessEnv = { ...process.env, PATH: permanentPath() };
  const named = Object.entries(entry.env ?? {}).filter(([, value]) => expand(String(value)).unset.length === 0);
  return {
    command: filled(entry.command),
    args: (entry.args ?? []).map(filled),
    cwd: agent.launchDirectory?.() ?? project,
    env: {
      ...(agent.environment?.(user, { read: (file) => transaction.open(file).source }) ?? user),
      ...Object.fromEntries((entry.inheritEnv ?? []).flatMap((name) => (name in user ? [[name, user[name]]] : []))),
      ...Object.fromEntries(named.map(([name, value]) => [name, filled(value)])),
    },
  };
}

/** Starts every server. A gateway would answer from its list cache, and so show nothing of a server that cannot start. */
export function probeServers(launch: Launch, configFile: string): Promise<ServerState[]> {
  const args = [...launch.args.slice(0, launch.args.indexOf("connect")), "probe", "--config", configFile];
  return whileRunning({ ...launch, args }, async ({ stdout }) => {
    const text = await readAll(stdout);
    return text === "" ? undefined : (JSON.parse(text) as ServerState[]);
  });
}

/** Opens a connection and lists the tools. Gives their number. */
export function countTools(launch: Launch): Promise<number> {
  return whileRunning(launch, ({ stdin, stdout }) => {
    const send = (message: object): boolean => stdin.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
    const clientInfo = { name: "workgate install", version: "1" };
    send({
      id: 1,
      method: "initialize",
      params: { protocolVersion: NEWEST_LEGACY_VERSION, capabilities: {}, clientInfo },
    });
    send({ method: "notifications/initialized" });
    send({ id: 2, method: "tools/list" });
    const count = async (): Promise<number | undefined> => {
      for await (const line of createInterface({ input: stdout })) {
        const { result, error } = JSON.parse(line) as { result?: { tools?: unknown[] }; error?: Error };
        if (error) throw new Error(error.message);
        if (result?.tools) return result.tools.length;
      }
      return undefined;
    };
    return within(ANSWER_TIMEOUT_MS, count());
  });
}

/** Afterwards it ends all that the process started, since a real agent must not find a daemon with this environment. */
async function whileRunning<T>(launch: Launch, work: (child: RunningProcess) => Promise<T | undefined>): Promise<T> {
  const child = startProcess(launch);
  let stderr = "";
  child.stderr.setEncoding("utf8").on("data", (chunk: string) => (stderr = (stderr + chunk).slice(-2000)));
  try {
    const result = await work(child);
    if (result !== undefined) return result;
    const exit = await within(1000, child.exited);
    throw new Error(exit?.error?.message ?? (stderr.trim() || "It did not answer."));
  } finally {
    await child.end();
  }
}
