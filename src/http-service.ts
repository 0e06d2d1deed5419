import { once } from "node:events";
import { createServer, type IncomingMessage, type Server, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import type { Hono } from "hono";
import { within } from "./async/time.js";
import type { Cluster } from "./cluster/cluster.js";
import { errnoOf, messageOf, UsageError } from "./errors.js";
import type { Gateway } from "./gateway.js";
import { Access } from "./inbound/http/access.js";
import { Endpoint } from "./inbound/http/endpoint.js";
import { type Exchange, respondWithError } from "./inbound/http/exchange.js";
import { FetchExchange } from "./inbound/http/fetch-exchange.js";
import { passesGuard } from "./inbound/http/guard.js";
import { NodeExchange } from "./inbound/http/node-exchange.js";
import { type Requester, requestLocally } from "./inbound/local.js";
import { spareDescriptors } from "./platform/descriptors.js";
import { isOutOfDescriptors, loadModule } from "./platform/headroom.js";
import { isLoopback } from "./platform/loopback.js";

/** Longer than a load balancer keeps an idle connection, so that it is never we who close one under a request. */
const KEEP_ALIVE_MS = 125_000;
const DRAIN_TIMEOUT_MS = 10_000;
const LAST_RESPONSES_TIMEOUT_MS = 1000;
/** The admin app cannot be loaded once descriptors are short, when a host needs it most. It must not slow the start either. */
const APP_PRELOAD_DELAY_MS = 2000;

type NodeListener = (request: IncomingMessage, response: ServerResponse) => Promise<void>;

/** A gateway's HTTP side. `/mcp` is served directly; every other route is the admin app's, which is loaded later. */
export class HttpService {
  readonly access: Access;
  /** The `/mcp` address of the latest `listen`. */
  url: string | undefined;
  readonly request: Requester;
  /** Set by a gateway that listens only on a socket, until somebody wants its status page. */
  listenForPage: (() => Promise<string>) | undefined;
  private readonly endpoint: Endpoint;
  private readonly servers = new Set<Server>();
  private readonly hosts = new Set<string>();
  private preloadTimer: NodeJS.Timeout | undefined;
  private app: Hono | undefined;
  private appListener: NodeListener | undefined;

  constructor(
    private readonly gateway: Gateway,
    ownerToken: string,
    noAuth = false,
    private readonly cluster?: Cluster,
  ) {
    const { services } = gateway;
    this.access = new Access(services, ownerToken, noAuth);
    this.endpoint = new Endpoint(services, this.access, (endpoint) => cluster?.createRouter(services, endpoint));
    this.request =
      this.endpoint.router?.request ?? ((pinned, ...rest) => requestLocally(services, { pinned }, ...rest));
  }

  async listen(address: string, port: number): Promise<string> {
    const host = address.replace(/^\[(.+)\]$/, "$1");
    if (this.access.noAuth && !isLoopback(host)) {
      throw new UsageError(
        `--no-auth would open your files and shell to the network on ${host}. Use it on 127.0.0.1, or use the token.`,
      );
    }
    const server = this.createServer();
    try {
      await once(server.listen({ host, port, backlog: 4096 }), "listening");
    } catch (error) {
      this.servers.delete(server);
      if (isOutOfDescriptors(error)) throw error;
      const remedy =
        errnoOf(error) === "EADDRINUSE"
          ? "Something else is using that port: choose another with --port."
          : "Check --host and --port.";
      throw new Error(`Cannot listen on ${host}:${port} (${errnoOf(error)}). ${remedy}`);
    }
    this.hosts.add(host.toLowerCase());
    this.url = `http://${host.includes(":") ? `[${host}]` : host}:${(server.address() as AddressInfo).port}/mcp`;
    await this.cluster?.advertise(this.url);
    return this.url;
  }

  /** A server that is not listening yet. It is closed with the service. */
  createServer(): Server {
    const server = createServer({ keepAliveTimeout: KEEP_ALIVE_MS, noDelay: true }, (request, response) => {
      const exchange = new NodeExchange(request, response);
      if (this.handled(exchange)) return;
      this.loadListener()
        .then(
          (listener) => listener(request, response),
          (error: unknown) => respondWithError(exchange, 503, "io_error", messageOf(error)),
        )
        .catch(() => response.destroy());
    });
    this.preloadTimer ??= setTimeout(() => this.preload(), APP_PRELOAD_DELAY_MS).unref();
    // A connection that could not be accepted, for want of descriptors or memory, is no reason to stop.
    server.on(
      "error",
      (error) => server.listening && this.gateway.services.log.warn("A connection was lost", { reason: error.message }),
    );
    spareDescriptors(server);
    this.servers.add(server);
    return server;
  }

  async fetch(request: Request): Promise<Response> {
    const exchange = new FetchExchange(request);
    if (this.handled(exchange)) return exchange.response;
    const response = await (await this.loadApp()).fetch(request);
    for (const [name, value] of exchange.headers) response.headers.set(name, value);
    return response;
  }

  /** Serves the agents' route alone, at whatever path the request has. */
  fetchMcp(request: Request): Promise<Response> {
    const exchange = new FetchExchange(request);
    this.handled(exchange, true);
    return exchange.response;
  }

  /** Gives calls in flight `drainMs`, then closes the gateway and every socket. */
  async close(drainMs = DRAIN_TIMEOUT_MS): Promise<void> {
    clearTimeout(this.preloadTimer);
    this.preloadTimer = undefined;
    this.cluster?.handOver();
    await this.gateway.services.calls.drain(drainMs);
    await this.gateway.close();
    await this.cluster?.leave();
    this.endpoint.close();
    const servers = [...this.servers];
    const closed = Promise.all(servers.map((server) => new Promise((resolve) => server.close(resolve))));
    await within(LAST_RESPONSES_TIMEOUT_MS, closed);
    for (const server of servers) server.closeAllConnections();
  }

  private handled(exchange: Exchange, isMcp = exchange.path === "/mcp" || exchange.path === "/mcp/"): boolean {
    if (this.endpoint.router?.handleIfFromNode(exchange)) return true;
    if (!passesGuard(exchange, this.gateway.services.config.http, this.hosts)) return true;
    if (isMcp) void this.endpoint.handle(exchange);
    return isMcp;
  }

  private preload(): void {
    this.loadListener().catch(() => this.preloadTimer?.refresh());
  }

  private async loadListener(): Promise<NodeListener> {
    const app = await this.loadApp();
    const { getRequestListener } = await loadModule(() => import("@hono/node-server"));
    return (this.appListener ??= getRequestListener(app.fetch, { overrideGlobalObjects: false }));
  }

  private async loadApp(): Promise<Hono> {
    const { createApp } = await loadModule(() => import("./admin/app.js"));
    const { access, request, listenForPage } = this;
    return (this.app ??= createApp({ services: this.gateway.services, access, request, listenForPage }));
  }
}
