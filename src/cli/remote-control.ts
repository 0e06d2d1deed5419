// Reaches the HTTP API of a gateway that is already running.
import http from "node:http";
import https from "node:https";
import { text } from "node:stream/consumers";
import { configPlace, fingerprintConfig, locateConfig } from "../config/locate.js";
import { errnoOf, messageOf, UsageError } from "../errors.js";
import { knownOwnerToken } from "../frontend/http/owner-token.js";
import { isLoopback } from "../platform/loopback.js";
import { connectSocket } from "../platform/sockets.js";
import { gatewaysOf, type RunRecord, runDirectory, runningGateways } from "../store/run-records.js";
import type { Invocation } from "./usage.js";

const PATIENCE_MS = 30_000;

export class ApiError extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

export class RunningGateway {
  constructor(
    private readonly stateDir: string,
    readonly record: Partial<RunRecord>,
  ) {}

  get label(): string {
    const { url, pid } = this.record;
    return `${url ?? "the background gateway"}${pid === undefined ? "" : ` (process ${pid})`}`;
  }

  /** Gives the body's text. */
  async request(method: string, route: string, body?: object): Promise<string> {
    const { url = "http://localhost/", socket, token = this.ownerToken(url) } = this.record;
    const target = new URL(url.replace(/\/(mcp\/?)?([?#].*)?$/, "") + route);
    const headers = {
      "content-type": "application/json",
      ...(token !== undefined && { authorization: `Bearer ${token}` }),
    };
    const via =
      socket === undefined
        ? { agent: false }
        : { createConnection: () => connectSocket(runDirectory(this.stateDir), socket) };
    const response = await new Promise<http.IncomingMessage>((resolve, reject) => {
      const request = (target.protocol === "https:" ? https : http).request(
        target,
        { method, headers, signal: AbortSignal.timeout(PATIENCE_MS), ...via },
        resolve,
      );
      request.on("error", (error) =>
        reject(new Error(`${this.label} does not answer (${errnoOf(error) ?? messageOf(error)}). Is it running?`)),
      );
      request.end(body && JSON.stringify(body));
    });
    const [status, answer] = [response.statusCode ?? 0, await text(response)];
    if (status < 300) return answer;
    const problem =
      status === 401
        ? "Set WORKGATE_TOKEN to its owner token."
        : (/"message":"((?:[^"\\]|\\.)*)"/.exec(answer)?.[1] ?? "");
    throw new ApiError(status, `${this.label} answered ${status}. ${problem}`);
  }

  /** This machine's token file is for this machine's gateways, whatever `--url` names. */
  private ownerToken(url: string): string | undefined {
    const isHere = this.record.pid !== undefined || isLoopback(new URL(url).hostname);
    return isHere || process.env.WORKGATE_TOKEN?.trim() ? knownOwnerToken(this.stateDir) : undefined;
  }
}

export function stateDirOf(given: Invocation): string {
  return fingerprintConfig(locateConfig(given.text("config"))).stateDir;
}

/** The gateways of this configuration, the newest first. If it has none and was not asked for by name, any will do. */
function findGateways(given: Invocation): RunningGateway[] {
  const stateDir = stateDirOf(given);
  const url = given.text("url");
  if (url !== undefined) {
    if (!/^https?:\/\//.test(url) || !URL.canParse(url))
      throw new UsageError(`--url is '${url}'. Give one such as http://127.0.0.1:7733.`);
    return [new RunningGateway(stateDir, { url })];
  }
  const own = gatewaysOf(stateDir, configPlace(given.text("config")).file);
  const found = own.length > 0 || given.has("config") ? own : runningGateways(stateDir);
  return found.map((record) => new RunningGateway(stateDir, record));
}

export function requireGateways(given: Invocation): [RunningGateway, ...RunningGateway[]] {
  const [newest, ...others] = findGateways(given);
  if (!newest)
    throw new Error(
      "No gateway is running for this configuration. Start `workgate serve`, or an agent that uses `workgate connect`, or give --url.",
    );
  return [newest, ...others];
}

export function newestGateway(given: Invocation): RunningGateway {
  const [newest, ...others] = requireGateways(given);
  if (others.length > 0)
    process.stderr.write(`Showing ${newest.label}. Also running: ${others.map(({ label }) => label).join(", ")}.\n`);
  return newest;
}
