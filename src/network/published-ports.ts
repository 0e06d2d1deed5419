import { once } from "node:events";
import { type AddressInfo, createServer, type Server, type Socket } from "node:net";
import { LruMap } from "toad-cache";
import { sharedRun } from "../async/shared-run.js";
import { Connections, splice } from "./connections.js";
import type { SocketHelper } from "./helper.js";
import { listenersOf, socketCountOf } from "./listeners.js";
import type { PublishedPort } from "./sessions.js";

const MAX_PORTS = 64;
const MAX_REMEMBERED_PORTS = 256;
const POLL_MS = 1000;

interface Publication {
  readonly server: Server;
  readonly machinePort: number;
  addresses: readonly string[];
}

/**
 * Publishes what a session listens on, on free loopback ports of the machine. Nobody can know a URL without asking for it,
 * so polling starts only when someone has asked and a port was found.
 */
export class PublishedPorts {
  readonly #pid: number;
  readonly #helper: SocketHelper;
  readonly #isGatewayPort: (port: number) => boolean;
  readonly #connections = new Connections();
  readonly #published = new Map<number, Publication>();
  /** A dev server that restarts keeps its URL, unless another program has taken that port meanwhile. */
  readonly #remembered = new LruMap<number>(MAX_REMEMBERED_PORTS);
  readonly #update = sharedRun(() => this.#matchListeners());
  #polling: NodeJS.Timeout | undefined;
  #socketCount = "";
  #isClosed = false;

  /** `isGatewayPort` picks out the session's ports on which the gateway itself listens. Those are not published. */
  constructor(pid: number, helper: SocketHelper, isGatewayPort: (port: number) => boolean) {
    this.#pid = pid;
    this.#helper = helper;
    this.#isGatewayPort = isGatewayPort;
  }

  async list(): Promise<PublishedPort[]> {
    await this.#update();
    return [...this.#published]
      .map(([port, { machinePort }]) => ({ port, url: `http://127.0.0.1:${machinePort}` }))
      .sort((one, other) => one.port - other.port);
  }

  /** The machine's port that leads to this one of the session's, if the session listens there. */
  async machinePortOf(port: number): Promise<number | undefined> {
    await this.#update();
    return this.#published.get(port)?.machinePort;
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    clearInterval(this.#polling);
    this.#connections.close();
    await this.#update();
  }

  async #matchListeners(): Promise<void> {
    const listeners = this.#isClosed ? new Map<number, string[]>() : await listenersOf(this.#pid);
    for (const [port, publication] of this.#published) {
      publication.addresses = listeners.get(port) ?? [];
      if (publication.addresses.length > 0) continue;
      publication.server.close();
      this.#published.delete(port);
    }
    // The lowest come first, since programs pick high ports for their own use.
    for (const [port, addresses] of [...listeners].sort(([one], [other]) => one - other)) {
      if (this.#published.size < MAX_PORTS && !this.#published.has(port) && !this.#isGatewayPort(port))
        await this.#publish(port, addresses);
    }
    if (this.#published.size > 0 && !this.#isClosed)
      this.#polling ??= setInterval(() => void this.#poll().catch(() => {}), POLL_MS).unref();
  }

  async #poll(): Promise<void> {
    const count = await socketCountOf(this.#pid);
    if (count !== this.#socketCount) await this.#update();
    this.#socketCount = count;
  }

  async #publish(port: number, addresses: readonly string[]): Promise<void> {
    const server = createServer({ allowHalfOpen: true }, (client) => void this.#forward(client, port));
    const listen = (on: number): Promise<unknown> => once(server.listen(on, "127.0.0.1"), "listening");
    await listen(this.#remembered.get(port) ?? 0).catch(() => listen(0));
    const { port: machinePort } = server.on("error", () => {}).address() as AddressInfo;
    this.#published.set(port, { server, machinePort, addresses });
    this.#socketCount = "";
    this.#remembered.set(port, machinePort);
  }

  async #forward(client: Socket, port: number): Promise<void> {
    if (!this.#connections.admit(client)) return;
    for (const address of this.#published.get(port)?.addresses ?? []) {
      const inner = await this.#helper.connect(address, port).catch(() => undefined);
      if (inner) return splice(client, inner);
    }
    client.destroy();
    this.#socketCount = "";
  }
}
