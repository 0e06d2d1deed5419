// Reaches the HTTP API of a gateway that is already running.
import { once } from "node:events";
import { configPlace, fingerprintConfig, locateConfig } from "../../config/locate.js";
import { messageOf, UsageError } from "../../errors.js";
import type { HttpClientOptions, HttpRequest, Reply } from "../../http/client.js";
import { knownOwnerToken } from "../../inbound/http/owner-token.js";
import { isLoopback } from "../../platform/loopback.js";
import { connectSocket } from "../../platform/sockets.js";
import { EventStreamParser } from "../../protocol/event-stream.js";
import { gatewaysOf, type RunRecord, runDirectory, runningGateways } from "../../store/run-records.js";
import { printable } from "../../telemetry/printable.js";
import type { Invocation } from "../usage.js";

const REQUEST_TIMEOUT_MS = 30_000;
const MAX_EVENT_BYTES = 8 << 20;

class ApiError extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

export class RunningGateway {
  private isCurrent: Promise<unknown> | undefined;

  constructor(
    private readonly stateDir: string,
    readonly record: Partial<RunRecord>,
  ) {}

  get label(): string {
    const { url, pid } = this.record;
    return `${url ?? "the background gateway"}${pid === undefined ? "" : ` (process ${pid})`}`;
  }

  async get<T>(route: string): Promise<T> {
    return JSON.parse(await this.request("GET", route)) as T;
  }

  /** Gives the body's text. */
  async request(method: string, route: string, body?: object): Promise<string> {
    await (this.isCurrent ??= this.checkVersion());
    return this.fetchText(method, route, body);
  }

  /** A gateway that has run since before an upgrade answers in other shapes. It is known by a route that it lacks. */
  private async checkVersion(): Promise<void> {
    if ((await this.fetchText("GET", "/v1/config").catch(unlessNotFound)) !== undefined) return;
    const remedy = this.record.socket ? "Run `workgate stop`, and its agents will start a new one." : "Restart it.";
    throw new Error(`${this.label} is not this version of workgate. ${remedy}`);
  }

  private fetchText(method: string, route: string, body?: object): Promise<string> {
    const signal = AbortSignal.timeout(REQUEST_TIMEOUT_MS);
    return this.send(route, { method, body: body && JSON.stringify(body), signal }, (reply) => reply.body.text());
  }

  /** Resolves when the gateway ends its stream of events. */
  async follow(onEvent: (name: string, data: string) => void): Promise<void> {
    const parser = new EventStreamParser(
      () => MAX_EVENT_BYTES,
      (name, data) => typeof data === "string" && onEvent(name, data),
    );
    await this.send("/v1/events", { method: "GET", signal: new AbortController().signal }, async ({ body }) => {
      for await (const chunk of body) parser.push(chunk as Buffer);
    });
  }

  private async send<T>(
    route: string,
    request: Omit<HttpRequest, "headers">,
    read: (reply: Reply) => Promise<T>,
  ): Promise<T> {
    const { url = "http://localhost/", socket, token = this.ownerToken(url) } = this.record;
    const target = new URL(url.replace(/\/(mcp\/?)?([?#].*)?$/, "") + route);
    const headers = {
      "content-type": "application/json",
      ...(token !== undefined && { authorization: `Bearer ${token}` }),
    };
    const { causeOf, HttpClient } = await import("../../http/client.js");
    const client = new HttpClient({ connect: socket === undefined ? undefined : this.connectorTo(socket) });
    try {
      const reply = await client.request(target, { ...request, headers });
      const status = reply.statusCode;
      if (status < 300) return await read(reply);
      const [, message = ""] = /"message":"((?:[^"\\]|\\.)*)"/.exec(await reply.body.text()) ?? [];
      const problem = status === 401 ? "Set WORKGATE_TOKEN to its owner token." : printable(message);
      throw new ApiError(status, `${this.label} answered ${status}. ${problem}`);
    } catch (error) {
      if (error instanceof ApiError) throw error;
      throw new Error(`${this.label} does not answer (${causeOf(error)}). Is it running?`, { cause: error });
    } finally {
      await client.close();
    }
  }

  private connectorTo(name: string): HttpClientOptions["connect"] {
    return (_options, done) => {
      const socket = connectSocket(runDirectory(this.stateDir), name);
      once(socket, "connect").then(
        () => done(null, socket),
        (error: Error) => done(error, null),
      );
    };
  }

  /** The token file is sent only to gateways on this machine. Another one needs WORKGATE_TOKEN. */
  private ownerToken(url: string): string | undefined {
    const isHere = this.record.pid !== undefined || isLoopback(new URL(url).hostname);
    return isHere || process.env.WORKGATE_TOKEN?.trim() ? knownOwnerToken(this.stateDir) : undefined;
  }
}

export function stateDirOf(given: Invocation): string {
  return fingerprintConfig(locateConfig(given.text("config"))).stateDir;
}

/** Gives a function that finds this configuration's gateways, the newest first. If it has none and was not named, any will do. */
export function gatewayFinder(given: Invocation): () => RunningGateway[] {
  const stateDir = stateDirOf(given);
  const url = given.text("url");
  if (url !== undefined) {
    if (!/^https?:\/\//.test(url) || !URL.canParse(url))
      throw new UsageError(`--url is '${url}'. Give one such as http://127.0.0.1:7733.`);
    return () => [new RunningGateway(stateDir, { url })];
  }
  const { file } = configPlace(given.text("config"));
  return () => {
    const own = gatewaysOf(stateDir, file);
    const found = own.length > 0 || given.has("config") ? own : runningGateways(stateDir);
    return found.map((record) => new RunningGateway(stateDir, record));
  };
}

export function requireGateways(given: Invocation): [RunningGateway, ...RunningGateway[]] {
  const [newest, ...others] = gatewayFinder(given)();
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

/** Asks every gateway, and throws only if all of them fail. */
export async function askEach<T>(
  gateways: readonly RunningGateway[],
  ask: (gateway: RunningGateway) => Promise<T>,
): Promise<T[]> {
  const outcomes = await Promise.allSettled(gateways.map(ask));
  const problems = outcomes.flatMap((outcome) => (outcome.status === "rejected" ? [messageOf(outcome.reason)] : []));
  if (problems.length === gateways.length) throw new Error(problems.join("\n"));
  for (const problem of problems) process.stderr.write(`workgate: ${problem}\n`);
  return outcomes.flatMap((outcome) => (outcome.status === "fulfilled" ? [outcome.value] : []));
}

/** For `catch`, where only one of several gateways has what is asked for. */
export function unlessNotFound(error: unknown): undefined {
  if (!(error instanceof ApiError && error.status === 404)) throw error;
  return undefined;
}

/** The one item whose id is `given`, or begins with it. */
export function withId<Item extends { readonly id: string }>(items: readonly Item[], given: string): Item | undefined {
  const found = items.filter(({ id }) => given !== "" && id.startsWith(given));
  const exact = found.find(({ id }) => id === given);
  // One name can stand for a session under each profile.
  const distinct = [...new Set(found.map(({ id }) => id))];
  if (exact || distinct.length < 2) return exact ?? found[0];
  const ids = distinct.slice(0, 5).map(printable);
  throw new UsageError(`several ids begin with '${printable(given)}', such as ${ids.join(", ")}. Give more of it.`);
}
