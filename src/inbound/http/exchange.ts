import type { Writable } from "node:stream";
import type { Frame } from "../../protocol/framing.js";

export type HeaderList = Record<string, string>;

/** One HTTP request and its response, on Node's server or behind `fetch`. */
export interface Exchange {
  readonly method: string;
  readonly path: string;
  /** Without the `?`. */
  readonly query: string;
  /** The address that the request came in on, where that is known. */
  readonly localAddress: string | undefined;
  /** `name` is in lower case. */
  header(name: string): string | undefined;
  headerNames(): Iterable<string>;
  /**
   * A body past the limit is read to its end and not kept, so that the connection can be used again. `onLarge` is called
   * once if the body turns out not to be small, and reading waits for its promise.
   */
  body(limit: number, onLarge?: () => Promise<void> | undefined): Promise<Frame>;
  setHeader(name: string, value: string): void;
  /** A whole response. A body is JSON. */
  respond(status: number, body?: string): void;
  /** A response whose body is written to the stream. */
  open(status: number, headers: HeaderList): Writable;
  /** Called when the response has ended, or the client has gone. */
  onClose(listener: () => void): void;
}

export function respondWithError(exchange: Exchange, status: number, code: string, message: string): void {
  exchange.respond(status, JSON.stringify({ error: { code, message } }));
}
