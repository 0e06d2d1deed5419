import { randomBytes } from "node:crypto";
import { once } from "node:events";
import type { IncomingMessage } from "node:http";
import type { Socket } from "node:net";
import { followedFile } from "../config/locate.js";
import { messageOf } from "../errors.js";
import { checkOrigin, type Sideband, serveStream } from "../frontend/stdio.js";
import type { Gateway } from "../gateway/gateway.js";
import { HttpService } from "../http-service.js";
import { socketName } from "../platform/sockets.js";
import type { Line, Origin } from "../session/origin.js";
import { announce } from "../store/run-records.js";
import { CONTROL, firstLine, type Hello, type Memory, PING, type Welcome } from "./wire.js";

const LONELY_MS = 600_000;

/** The background gateway's socket. The process's current directory must be `run/`. */
export class BackgroundHost {
  /** Resolves when `workgate stop` asks, or no agent has been connected for `lonelyMs`. */
  readonly unwanted: Promise<void>;
  private readonly token = randomBytes(32).toString("base64url");
  private readonly service: HttpService;
  private readonly agents = new Map<Socket, Origin>();
  private readonly loneliness: NodeJS.Timeout;
  private giveUp = (): void => {};
  private withdraw: (() => void) | undefined;

  constructor(
    private readonly gateway: Gateway,
    lonelyMs = LONELY_MS,
  ) {
    this.service = new HttpService(gateway, this.token);
    this.unwanted = new Promise((resolve) => (this.giveUp = resolve));
    this.loneliness = setTimeout(() => {
      if (this.agents.size === 0) this.giveUp();
    }, lonelyMs);
  }

  async listen(name: string): Promise<void> {
    const { stateDir, file } = this.gateway.config;
    const socket = socketName(randomBytes(8).toString("hex"));
    const server = this.service.createServer();
    server.on(
      "upgrade",
      (request: IncomingMessage, stream: Socket, head: Buffer) =>
        void this.admit(request, stream, head).catch(() => stream.destroy()),
    );
    await once(server.listen(socket), "listening");
    this.withdraw = await announce(stateDir, name, { configFile: followedFile(file), socket, token: this.token });
  }

  /** An edit may bring in a variable for which an agent has another value. That agent then finds a gateway of its own. */
  dismissMisfits(): void {
    const { variables } = this.gateway.config;
    for (const [socket, { launch }] of this.agents)
      if (variables.some((name) => launch?.env[name] !== process.env[name])) socket.destroySoon();
  }

  async close(): Promise<void> {
    clearTimeout(this.loneliness);
    this.withdraw?.();
    await this.service.close();
  }

  private async admit(request: IncomingMessage, socket: Socket, head: Buffer): Promise<void> {
    socket.on("error", () => {});
    const identity = await Promise.resolve(this.service.access.identify(request.headers.authorization)).catch(
      () => "stranger",
    );
    if (identity !== "owner" || this.gateway.draining) return void socket.destroy();
    socket.unshift(head);
    const hello = await firstLine<Hello>(socket);
    if (!hello) return;
    const welcome = (answer: Welcome): boolean => socket.write(`${JSON.stringify(answer)}\n`);
    if ("stop" in hello) {
      // The socket stays open until this process is gone, which is how the caller knows.
      welcome({ refusal: "It is stopping." });
      return this.giveUp();
    }
    try {
      checkOrigin(hello.origin, this.gateway.config);
    } catch (error) {
      welcome({ refusal: messageOf(error) });
      return void socket.end();
    }
    welcome({ messageBytes: this.gateway.config.limits.messageBytes });
    this.agents.set(socket, hello.origin);
    await serveStream(this.gateway, hello.origin, socket, socket, sidebandFor(hello.memory));
    this.agents.delete(socket);
    this.loneliness.refresh();
  }
}

function sidebandFor(memory: Memory | undefined): Sideband {
  let told: { record: unknown; resolutions: string } = { record: undefined, resolutions: "[]" };
  return {
    prepare(line: Line) {
      line.inherited = memory?.record;
      for (const [value, real] of memory?.resolutions ?? []) line.resolutions.set(value, real);
    },
    answer: (text) => (text === PING ? PING : undefined),
    beforeResponse(line: Line) {
      const now: Memory = { record: line.session?.state ?? line.inherited, resolutions: [...line.resolutions] };
      const resolutions = JSON.stringify(now.resolutions);
      if (now.record === told.record && resolutions === told.resolutions) return undefined;
      told = { record: now.record, resolutions };
      return CONTROL + JSON.stringify(now);
    },
  };
}
