import { PassThrough, Readable, type Writable } from "node:stream";
import { type Frame, FrameBuffer } from "../../protocol/framing.js";
import type { Exchange, HeaderList } from "./exchange.js";

/** For a gateway that is mounted in another program's server. */
export class FetchExchange implements Exchange {
  readonly method: string;
  readonly path: string;
  readonly query: string;
  readonly localAddress = undefined;
  readonly response: Promise<Response>;
  readonly headers: Headers = new Headers();
  private readonly host: string;
  private readonly stream = new PassThrough();
  private settle!: (response: Response) => void;

  constructor(private readonly request: Request) {
    const url = new URL(request.url);
    this.method = request.method;
    this.path = url.pathname;
    this.query = url.search.slice(1);
    this.host = url.host;
    this.response = new Promise((resolve) => (this.settle = resolve));
    this.stream.on("error", () => {});
    if (request.signal.aborted) this.stream.destroy();
    request.signal.addEventListener("abort", () => this.stream.destroy(), { once: true });
  }

  header(name: string): string | undefined {
    return this.request.headers.get(name) ?? (name === "host" ? this.host : undefined);
  }

  headerNames(): Iterable<string> {
    return this.request.headers.keys();
  }

  async body(limit: number, onLarge?: () => Promise<void> | undefined): Promise<Frame> {
    const buffer = new FrameBuffer(() => limit);
    for await (const chunk of (this.request.body ?? []) as AsyncIterable<Uint8Array>)
      if (buffer.push(Buffer.from(chunk))) await onLarge?.();
    return buffer.take();
  }

  setHeader(name: string, value: string): void {
    this.headers.set(name, value);
  }

  respond(status: number, body?: string): void {
    if (body !== undefined) this.headers.set("content-type", "application/json");
    this.settle(new Response(body, { status, headers: this.headers }));
    this.stream.destroy();
  }

  open(status: number, headers: HeaderList): Writable {
    for (const [name, value] of Object.entries(headers)) this.headers.set(name, value);
    // By bytes, since by default the web stream would count chunks, and hold thousands of them.
    const strategy = { highWaterMark: 64 << 10, size: (chunk: Buffer) => chunk.length };
    this.settle(new Response(Readable.toWeb(this.stream, { strategy }), { status, headers: this.headers }));
    return this.stream;
  }

  onClose(listener: () => void): void {
    if (this.stream.closed) queueMicrotask(listener);
    else this.stream.once("close", listener);
  }
}
