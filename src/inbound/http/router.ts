import type { Batch, Message } from "../../protocol/message.js";
import type { Origin } from "../../session/origin.js";
import type { Requester } from "../local.js";
import type { Exchange } from "./exchange.js";

/** The body of a POST, as it came and as it was read. */
export interface Posted {
  readonly text: string;
  readonly message: Message | Batch;
}

/** In a cluster, sees that each exchange is served by the node that has its session or connection. */
export interface Router {
  /** Handles an exchange that says it comes from another node, and gives false for any other. */
  handleIfFromNode(exchange: Exchange): boolean;
  isFromNode(exchange: Exchange): boolean;
  /** Forwards or refuses an authenticated agent's exchange, and gives false if it is to be served here. */
  handleIfElsewhere(exchange: Exchange, origin: Origin, posted?: Posted): boolean | Promise<boolean>;
  /** The origin of a request that is served here, with what the node that forwarded it has added. */
  originFor(exchange: Exchange, origin: Origin): Origin;
  /** The `Mcp-Session-Id` for a new connection. */
  connectionId(origin: Origin): string;
  readonly request: Requester;
}
