import type { IncomingMessage, ServerResponse } from "node:http";
import type { Socket } from "node:net";
import type { Writable } from "node:stream";
import { type Frame, FrameBuffer } from "../../protocol/framing.js";
import type { Exchange, HeaderList } from "./exchange.js";

/** For each connection, the responses to pipelined requests that have yet to get their turn on it. */
const queued = new WeakMap<Socket, Set<ServerResponse>>();

/** Node does not close such a response when its connection breaks, so whatever it holds would be held for good. */
function closeWithSocket(response: ServerResponse, socket: Socket): void {
  const responses = queued.get(socket) ?? new Set<ServerResponse>();
  if (!queued.has(socket)) {
    queued.set(socket, responses);
    socket.once("close", () => {
      for (const each of responses) each.destroy().emit("close");
    });
  }
  responses.add(response);
  response.once("socket", () => responses.delete(response));
}

export class NodeExchange implements Exchange {
  readonly path: string;
  readonly query: string;

  constructor(
    private readonly request: IncomingMessage,
    private readonly response: ServerResponse,
  ) {
    const url = request.url ?? "/";
    const mark = url.indexOf("?");
    this.path = mark < 0 ? url : url.slice(0, mark);
    this.query = mark < 0 ? "" : url.slice(mark + 1);
    if (!response.socket) closeWithSocket(response, request.socket);
  }

  get method(): string {
    return this.request.method ?? "GET";
  }

  get localAddress(): string | undefined {
    return this.request.socket.localAddress;
  }

  header(name: string): string | undefined {
    return this.request.headers[name] as string | undefined;
  }

  headerNames(): Iterable<string> {
    return Object.keys(this.request.headers);
  }

  body(limit: number, onLarge?: () => Promise<void> | undefined): Promise<Frame> {
    const buffer = new FrameBuffer(() => limit);
    return new Promise((resolve, reject) => {
      this.request.on("data", (chunk: Buffer) => {
        const room = buffer.push(chunk) ? onLarge?.() : undefined;
        if (!room) return;
        this.request.pause();
        void room.then(() => this.request.resume());
      });
      this.request.on("end", () => resolve(buffer.take()));
      this.request.on("error", reject);
    });
  }

  setHeader(name: string, value: string): void {
    this.response.setHeader(name, value);
  }

  respond(status: number, body?: string): void {
    if (this.response.headersSent) return void this.response.destroy();
    const headers =
      body === undefined
        ? ["content-length", "0"]
        : ["content-type", "application/json", "content-length", String(Buffer.byteLength(body))];
    this.response.writeHead(status, headers).end(body);
  }

  open(status: number, headers: HeaderList): Writable {
    return this.response.writeHead(status, headers);
  }

  onClose(listener: () => void): void {
    if (this.response.closed || this.request.socket.closed) queueMicrotask(listener);
    else this.response.on("close", listener);
  }
}
