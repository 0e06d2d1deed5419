import { hkdfSync } from "node:crypto";
import { once } from "node:events";
import { createServer, type IncomingMessage, type Server, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import type { Hono } from "hono";
import { errnoOf, UsageError } from "./errors.js";
import { Access } from "./frontend/http/access.js";
import { Endpoint } from "./frontend/http/endpoint.js";
import type { Exchange } from "./frontend/http/exchange.js";
import { FetchExchange } from "./frontend/http/fetch-exchange.js";
import { passesGuard } from "./frontend/http/guard.js";
import { NodeExchange } from "./frontend/http/node-exchange.js";
import type { Gateway } from "./gateway/gateway.js";
import { spareDescriptors } from "./platform/descriptors.js";
import { isLoopback } from "./platform/loopback.js";
import { within } from "./time.js";

/** Longer than a load balancer keeps an idle connection, so that it is never we who close one under a request. */
const KEEP_ALIVE_MS = 125_000;
const DRAIN_MS = 10_000;
const LAST_RESPONSES_MS = 1000;

type NodeListener = (request: IncomingMessage, response: ServerResponse) => Promise<void>;

/** A gateway's HTTP side. `/mcp` is served directly; every other route is the admin app's, which is loaded when first asked for. */
export class HttpService {
  readonly access: Access;
  /** The `/mcp` address of the latest `listen`. */
  url: string | undefined;
  readonly endpoint: Endpoint;
  private readonly servers = new Set<Server>();
  private readonly hosts = new Set<string>();
  private app: Promise<Hono> | undefined;
  private appListener: Promise<NodeListener> | undefined;

  constructor(
    private readonly gateway: Gateway,
    ownerToken: string,
    noAuth = false,
  ) {
    gateway.redactor.add(ownerToken);
    // Gateways that share an owner token open each other's `requestState`, across restarts too.
    gateway.sealingKey = Buffer.from(hkdfSync("sha256", ownerToken, "", "workgate requestState", 32));
    this.access = new Access(gateway, ownerToken, noAuth);
    this.endpoint = new Endpoint(gateway, this.access);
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
      const remedy =
        errnoOf(error) === "EADDRINUSE"
          ? "Something else is using that port: choose another with --port."
          : "Check --host and --port.";
      throw new Error(`Cannot listen on ${host}:${port} (${errnoOf(error)}). ${remedy}`);
    }
    this.hosts.add(host.toLowerCase());
    this.url = `http://${host.includes(":") ? `[${host}]` : host}:${(server.address() as AddressInfo).port}/mcp`;
    await this.endpoint.router?.listening(this.url);
    return this.url;
  }

  /** A server that is not listening yet. It is closed with the service. */
  createServer(): Server {
    const server = createServer({ keepAliveTimeout: KEEP_ALIVE_MS, noDelay: true }, (request, response) => {
      if (this.handled(new NodeExchange(request, response))) return;
      this.appListener ??= Promise.all([this.loadApp(), import("@hono/node-server")]).then(
        ([app, { getRequestListener }]) => getRequestListener(app.fetch, { overrideGlobalObjects: false }),
      );
      this.appListener.then((listener) => listener(request, response)).catch(() => response.destroy());
    });
    // A connection that could not be accepted, for want of descriptors or memory, is no reason to stop.
    server.on(
      "error",
      (error) => server.listening && this.gateway.log.warn("A connection was lost", { reason: error.message }),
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

  /** Gives calls in flight `drainMs`, then closes the gateway and every socket. */
  async close(drainMs = DRAIN_MS): Promise<void> {
    this.endpoint.router?.handOver();
    await this.gateway.drain(drainMs);
    await this.gateway.close();
    await this.endpoint.router?.close();
    this.endpoint.close();
    const servers = [...this.servers];
    const closed = Promise.all(servers.map((server) => new Promise((resolve) => server.close(resolve))));
    await within(LAST_RESPONSES_MS, closed);
    for (const server of servers) server.closeAllConnections();
  }

  private handled(exchange: Exchange): boolean {
    if (this.endpoint.router?.takes(exchange)) return true;
    if (!passesGuard(exchange, this.gateway.config.http, this.hosts)) return true;
    if (exchange.path !== "/mcp" && exchange.path !== "/mcp/") return false;
    void this.endpoint.handle(exchange);
    return true;
  }

  private loadApp(): Promise<Hono> {
    this.app ??= import("./admin/app.js").then(({ createApp }) => createApp(this.gateway, this.access));
    return this.app;
  }
}
