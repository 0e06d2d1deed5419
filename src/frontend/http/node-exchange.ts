import type { IncomingMessage, ServerResponse } from "node:http";
import type { Writable } from "node:stream";
import { type Frame, FrameBuffer } from "../../protocol/framing.js";
import type { Exchange, HeaderList } from "./exchange.js";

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

  body(limit: number): Promise<Frame> {
    const buffer = new FrameBuffer(() => limit);
    return new Promise((resolve, reject) => {
      this.request.on("data", (chunk: Buffer) => buffer.push(chunk));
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
    if (this.response.closed) queueMicrotask(listener);
    else this.response.on("close", listener);
  }
}
