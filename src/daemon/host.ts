import { randomBytes } from "node:crypto";
import { once } from "node:events";
import type { IncomingMessage } from "node:http";
import type { Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { Cancellation, Withdrawn } from "../async/cancellation.js";
import { IdleTimer } from "../async/time.js";
import { followedFile } from "../config/locate.js";
import { Failure, messageOf } from "../errors.js";
import { checkOrigin, type ControlChannel, serveStream } from "../inbound/stdio.js";
import type { Gateway } from "../gateway.js";
import { HttpService } from "../http-service.js";
import { socketName } from "../platform/sockets.js";
import type { Origin, SavedConnection } from "../session/origin.js";
import { announce } from "../store/run-records.js";
import { CONTROL, DEAF, firstLine, HELD, type Hello, PING, RELEASED, type Welcome } from "./wire.js";

const IDLE_TIMEOUT_MS = 600_000;
const BACKLOG_POLL_MS = 20;
const BACKLOG_TIMEOUT_MS = 10_000;

/** The background gateway's socket. The process's current directory must be `run/`. */
export class Daemon {
  /** Resolves when `workgate stop` asks, or no agent has been connected for `idleTimeoutMs`. */
  readonly unwanted: Promise<void>;
  private readonly token = randomBytes(32).toString("base64url");
  private readonly service: HttpService;
  private readonly agents = new Map<Socket, Origin>();
  private readonly idleTimer: IdleTimer;
  private requestStop = (): void => {};
  private removeRecord: (() => void) | undefined;

  constructor(
    private readonly gateway: Gateway,
    idleTimeoutMs = IDLE_TIMEOUT_MS,
  ) {
    this.service = new HttpService(gateway, this.token);
    let loopbackUrl: Promise<string> | undefined;
    this.service.listenForPage = () =>
      (loopbackUrl ??= this.service.listen("127.0.0.1", 0).catch((error: unknown) => {
        loopbackUrl = undefined;
        throw error;
      }));
    this.unwanted = new Promise((resolve) => (this.requestStop = resolve));
    this.idleTimer = new IdleTimer(idleTimeoutMs, () => {
      if (this.agents.size === 0) this.requestStop();
    });
  }

  async listen(name: string): Promise<void> {
    const { stateDir, file } = this.gateway.services.config;
    const socket = socketName(randomBytes(8).toString("hex"));
    const server = this.service.createServer();
    server.on(
      "upgrade",
      (request: IncomingMessage, stream: Socket, head: Buffer) =>
        void this.admit(request, stream, head).catch(() => stream.destroy()),
    );
    await once(server.listen(socket), "listening");
    this.removeRecord = await announce(stateDir, name, { configFile: followedFile(file), socket, token: this.token });
  }

  /** An edit may bring in a variable for which an agent has another value. That agent then finds a gateway of its own. */
  dismissMisfits(): void {
    const { variables } = this.gateway.services.config;
    for (const [socket, { launch }] of this.agents)
      if (variables.some((name) => launch?.env[name] !== process.env[name])) socket.destroySoon();
  }

  async close(): Promise<void> {
    this.idleTimer.stop();
    this.removeRecord?.();
    await this.service.close();
  }

  private async admit(request: IncomingMessage, socket: Socket, head: Buffer): Promise<void> {
    socket.on("error", () => {});
    const identity = await Promise.resolve(this.service.access.identify(request.headers.authorization)).catch(
      () => "stranger",
    );
    if (identity !== "owner" || this.gateway.services.calls.isDraining) return void socket.destroy();
    socket.unshift(head);
    const hello = await firstLine<Hello>(socket);
    if (!hello) return;
    const welcome = (answer: Welcome): boolean => socket.write(`${JSON.stringify(answer)}\n`);
    if ("stop" in hello) {
      // The socket stays open until this process is gone, which is how the caller knows.
      welcome({ refusal: "It is stopping." });
      return this.requestStop();
    }
    try {
      checkOrigin(hello.origin, this.gateway.services.config);
    } catch (error) {
      welcome({ refusal: messageOf(error) });
      return void socket.end();
    }
    welcome({ messageBytes: this.gateway.services.config.limits.messageBytes });
    this.agents.set(socket, hello.origin);
    const deaf = new Cancellation();
    const origin = { ...hello.origin, onHeld: (id: string, isHeld: boolean) => reportHeld(socket, deaf, id, isHeld) };
    await serveStream(this.gateway.services, origin, socket, socket, controlChannelFor(hello.saved, deaf));
    this.agents.delete(socket);
    this.idleTimer.refresh();
  }
}

/** Resolves once the line has left this process. It waits out a backlog, so that it cannot land in the middle of a message. */
async function reportHeld(socket: Socket, deaf: Cancellation, id: string, isHeld: boolean): Promise<void> {
  // The call has its turn at a server meanwhile, which other sessions may be waiting for.
  const deadline = Date.now() + BACKLOG_TIMEOUT_MS;
  while (socket.writableNeedDrain && !deaf.reason) {
    if (Date.now() > deadline)
      throw new Failure("busy", "The agent is not reading its answers, so this call did not run.");
    await sleep(BACKLOG_POLL_MS);
  }
  if (deaf.reason) return;
  const written = new Promise((resolve) => socket.write(`${isHeld ? HELD : RELEASED}${id}\n`, resolve));
  // A client that has not heard of the release will say that the call did not run, so it must not.
  if (await deaf.race(written).catch(() => false)) throw new Withdrawn("The agent has gone.");
}

function controlChannelFor(saved: SavedConnection | undefined, deaf: Cancellation): ControlChannel {
  let told: { records: readonly unknown[]; resolutions: string } = { records: [undefined], resolutions: "[]" };
  return {
    saved,
    answer(text) {
      if (text === DEAF) deaf.cancel(new Withdrawn("The agent has stopped reading."));
      return text === PING || text === DEAF ? text : undefined;
    },
    beforeResponse(now) {
      const resolutions = JSON.stringify(now.resolutions);
      const records = [now.record, ...(now.checkouts ?? []).map(([, record]) => record)];
      if (resolutions === told.resolutions && records.every((each) => told.records.includes(each))) return undefined;
      told = { records, resolutions };
      return CONTROL + JSON.stringify(now);
    },
  };
}
