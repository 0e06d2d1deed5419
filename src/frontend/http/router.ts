import type { Batch, Message } from "../../protocol/message.js";
import type { Origin } from "../../session/origin.js";
import type { Exchange } from "./exchange.js";

export interface Posted {
  readonly text: string;
  readonly message: Message | Batch;
}

/** In a cluster, sees that each exchange is served by the node that has its session or connection. */
export interface Router {
  /** Takes an exchange that says it comes from another node, and leaves any other alone. */
  takes(exchange: Exchange): boolean;
  /** For an authenticated agent's exchange. True if it has been dealt with, and is not to be served here. */
  diverts(exchange: Exchange, origin: Origin, posted?: Posted): boolean | Promise<boolean>;
  /** The `Mcp-Session-Id` for a new connection. */
  connectionId(origin: Origin): string;
  /** The node can be reached at this address now. */
  listening(url: string): Promise<void>;
  /** The node takes no more calls, so other nodes can have each session that has none left. */
  handOver(): void;
  close(): Promise<void>;
}
