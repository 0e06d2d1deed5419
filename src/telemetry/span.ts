import type { Member } from "../protocol/json.js";

export type Attributes = Readonly<Record<string, string | number | undefined>>;

export interface Span {
  /** The members of `_meta` that make this span a server's parent. */
  context(): Member[];
  /** Starts the span of a request that this one sends on. */
  client(): Span;
  /** The span is named only now, when it is known whether the tool or prompt exists. An `error.type` marks a failure. */
  end(name: string, attributes: Attributes): void;
}

export interface Tracer {
  /** Starts the span of a request that came with this `_meta`. `startedAt` is from `performance.now`. */
  server(method: string, meta: readonly Member[], startedAt: number): Span;
  /** Sends what is waiting. */
  close(): Promise<void>;
}
