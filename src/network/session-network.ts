import type { AddressInfo, Server, Socket } from "node:net";
import PQueue from "p-queue";
import { errnoOf, Failure, messageOf } from "../errors.js";
import { formatTarget, type NetworkRules, type Target } from "../policy/network.js";
import type { AuditFacts } from "../telemetry/audit-entry.js";
import { Connections, MAX_CONNECTIONS, splice, untilClosed } from "./connections.js";
import { dial, reasonOf } from "./dial.js";
import { SocketHelper } from "./helper.js";
import { HostLog } from "./host-log.js";
import { type Loopback, MachinePort } from "./loopback.js";
import { createProxy } from "./proxy.js";
import { PublishedPorts } from "./published-ports.js";
import { findRoute, HostRefused, localPortRoute, type Machine, type Route, thisMachine } from "./route.js";
import { sessionNetworks } from "./sessions.js";

const NOTHING_GRANTED: NetworkRules = { allow: [[]], localPorts: [] };
/** Lookups share a few threads, so one session's must not all queue ahead of another's. */
const MAX_CONCURRENT_LOOKUPS = 2;

const NOTHING_PUBLISHED = { list: async () => [], machinePortOf: async () => undefined, close: async () => {} };

/**
 * Serves a session's proxy. On a loopback of the session's own it also serves `localPorts`, and publishes what the session
 * listens on. On the machine's, the sandbox lets `localPorts` through itself, and lets nothing listen.
 */
export class SessionNetwork {
  readonly #tempDir: string;
  readonly #machine: Machine;
  readonly #sockets: SocketHelper | MachinePort;
  readonly published: Pick<PublishedPorts, "list" | "machinePortOf" | "close">;
  readonly #note: (sentence: string) => void;
  readonly #hosts = new HostLog();
  readonly #connections = new Connections();
  readonly #localPorts = new Map<number, Server[]>();
  #proxy: { readonly port: number; close(): void } | undefined;
  #rules = NOTHING_GRANTED;
  #applied: Promise<void> | undefined;
  #isClosed = false;

  /** `tempDir` is the session's, by which `sessionNetworks` finds this. `note` tells its running commands of a problem. */
  constructor(loopback: Loopback, tempDir: string, note: (sentence: string) => void, machine = thisMachine) {
    this.#note = note;
    this.#tempDir = tempDir;
    this.#machine = { ...machine, resolve: limitLookups(machine.resolve) };
    const isGatewayPort = (port: number): boolean => port === this.#proxy?.port || this.#localPorts.has(port);
    if (loopback instanceof MachinePort) [this.#sockets, this.published] = [loopback, NOTHING_PUBLISHED];
    else {
      const helper = new SocketHelper(loopback);
      [this.#sockets, this.published] = [helper, new PublishedPorts(loopback.pid, helper, isGatewayPort)];
    }
    sessionNetworks.set(tempDir, this);
  }

  /** Puts rules in force. Connections that they forbid are closed at once, and everything else goes on. */
  apply(rules: NetworkRules): Promise<void> {
    if (rules === this.#rules && this.#applied) return this.#applied;
    this.#rules = rules;
    this.#connections.closeForbidden();
    const listen = (): Promise<void> => this.#listen();
    const applied = (this.#applied ?? Promise.resolve()).then(listen, listen).catch((error: unknown) => {
      if (this.#applied === applied) this.#applied = undefined;
      throw new Failure("sandbox_unavailable", `The session's network did not start: ${messageOf(error)}. Try again.`);
    });
    this.#applied = applied;
    return applied;
  }

  /** The proxy's port, once `apply` has opened it. */
  get proxyPort(): number | undefined {
    return this.#proxy?.port;
  }

  takeFacts(): AuditFacts | undefined {
    return this.#hosts.takeFacts();
  }

  async close(): Promise<void> {
    if (sessionNetworks.get(this.#tempDir) === this) sessionNetworks.delete(this.#tempDir);
    this.#isClosed = true;
    this.#rules = NOTHING_GRANTED;
    this.#connections.close();
    await Promise.allSettled([
      this.#sockets instanceof SocketHelper ? this.#sockets.close() : undefined,
      this.#applied,
    ]);
    for (const server of [this.#proxy, ...[...this.#localPorts.values()].flat()]) server?.close();
    await this.published.close();
  }

  async #listen(): Promise<void> {
    if (this.#isClosed) return;
    const sockets = this.#sockets;
    if (sockets instanceof MachinePort) {
      sockets.serve ??= this.#admitting(this.#createProxy());
      this.#proxy = { port: sockets.port, close: () => (sockets.serve = undefined) };
      return;
    }
    const { localPorts } = this.#rules;
    for (const [port, servers] of this.#localPorts) {
      if (localPorts.includes(port)) continue;
      for (const server of servers) server.close();
      this.#localPorts.delete(port);
    }
    // These come first, so that the proxy cannot be given one of their numbers.
    for (const port of localPorts) if (!this.#localPorts.has(port)) await this.#openLocalPort(sockets, port);
    if (this.#proxy === undefined) {
      const server = (await sockets.listen("127.0.0.1", 0)).on("connection", this.#admitting(this.#createProxy()));
      this.#proxy = { port: (server.address() as AddressInfo).port, close: () => server.close() };
    }
    sockets.stopIfIdle();
  }

  #createProxy(): (client: Socket) => void {
    return createProxy({
      route: (client, target, scheme) => this.#route(client, target, scheme),
      reached: (target) => this.#hosts.add("hosts", formatTarget(target)),
      failed: (target, error) => this.#failed(target, error),
    });
  }

  async #openLocalPort(helper: SocketHelper, port: number): Promise<void> {
    const serve = this.#admitting((client) => void this.#forwardLocalPort(client, port));
    const open = async (host: string): Promise<Server> => (await helper.listen(host, port)).on("connection", serve);
    try {
      const ipv4 = await open("127.0.0.1");
      // Not every machine has IPv6.
      const ipv6 = await open("::1").catch(() => undefined);
      this.#localPorts.set(port, ipv6 ? [ipv4, ipv6] : [ipv4]);
    } catch (error) {
      // A program in the session has the port. With a copy of the rules, the next `apply` sees a change and tries again.
      if (errnoOf(error) !== "EADDRINUSE") throw error;
      this.#rules = { ...this.#rules };
    }
  }

  #admitting(serve: (client: Socket) => void): (client: Socket) => void {
    return (client) => {
      client.allowHalfOpen = true;
      if (this.#isClosed) client.destroy();
      else if (this.#connections.admit(client)) serve(client);
      else this.#note(`A connection was closed, since the session has ${MAX_CONNECTIONS} open already.`);
    };
  }

  async #forwardLocalPort(client: Socket, port: number): Promise<void> {
    const target = { host: "localhost", port };
    this.#connections.keepWhile(client, () => this.#rules.localPorts.includes(port));
    try {
      splice(client, await untilClosed(client, (signal) => dial(localPortRoute(target), signal, client)));
      this.#hosts.add("hosts", formatTarget(target));
    } catch (error) {
      if (!client.destroyed) this.#note(`This machine's port ${port} was not reached: ${reasonOf(error)}.`);
      client.destroy();
    }
  }

  async #route(client: Socket, target: Target, scheme: "http" | "https"): Promise<Route> {
    const rules = this.#rules;
    const machinePortOf = (port: number): Promise<number | undefined> => this.published.machinePortOf(port);
    const route = await findRoute({ rules, machinePortOf }, target, scheme, this.#machine);
    if (rules !== this.#rules) return this.#route(client, target, scheme);
    this.#connections.keepWhile(client, () => route.isAllowedBy(this.#rules));
    return route;
  }

  #failed(target: Target, error: unknown): string {
    const name = formatTarget(target);
    const isRefusal = error instanceof HostRefused;
    const sentence = isRefusal ? error.message : `The session's proxy did not reach ${name}: ${reasonOf(error)}.`;
    if (isRefusal) this.#hosts.add("refusedHosts", name);
    this.#note(sentence);
    return sentence;
  }
}

function limitLookups(resolve: Machine["resolve"]): Machine["resolve"] {
  const lookups = new PQueue({ concurrency: MAX_CONCURRENT_LOOKUPS });
  return async (name) => {
    if (lookups.size >= MAX_CONNECTIONS) throw new Error("too many names are being looked up");
    return lookups.add(() => resolve(name));
  };
}
