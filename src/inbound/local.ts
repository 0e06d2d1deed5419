// Requests from the gateway's own process: the library, and the command line.
import { Failure } from "../errors.js";
import type { Agent } from "../pipeline/request.js";
import { HANDLERS, serve } from "../pipeline/serve.js";
import type { Services } from "../pipeline/services.js";
import type { Member } from "../protocol/json.js";
import { METHOD_NOT_FOUND, type Outcome, readMessage, requestText, RpcError } from "../protocol/message.js";
import { readParams } from "../protocol/params.js";
import type { Credential, ConnectionState, Origin } from "../session/origin.js";
import { cancellationFor } from "./in-flight.js";

export interface LocalOptions {
  readonly connection?: ConnectionState | undefined;
  readonly signal?: AbortSignal | undefined;
  readonly onProgress?: ((params: readonly Member[]) => void) | undefined;
}

/** Makes a request for a pinned session, on whichever node has it. */
export type Requester = (
  pinned: Credential,
  method: string,
  params: string,
  options?: LocalOptions,
) => Promise<Outcome>;

/** An agent that offers nothing, and so is asked nothing. */
export function quietAgent(
  origin: Origin,
  connection: ConnectionState | undefined,
  onProgress?: LocalOptions["onProgress"],
): Agent {
  return {
    origin,
    connection,
    modern: true,
    retries: false,
    capabilities: {},
    clientInfo: undefined,
    logLevel: undefined,
    wantsProgress: onProgress !== undefined,
    notify(method, params) {
      if (method === "notifications/progress") onProgress?.(params);
    },
    ask: () => Promise.reject(new Failure("server_unavailable", "There is no agent to ask.")),
  };
}

/** `params` is JSON text. It passes the same checks as an agent's, and throws an `RpcError` if it is malformed. */
export async function requestLocally(
  services: Services,
  origin: Origin,
  method: string,
  params: string,
  options: LocalOptions = {},
): Promise<Outcome> {
  const { connection, signal, onProgress } = options;
  const handler = HANDLERS.get(method);
  const message = readMessage(requestText("0", method, params), services.config.limits.nesting);
  if (message.kind === "unreadable") throw message.error;
  if (message.kind !== "request" || !handler)
    throw new RpcError(METHOD_NOT_FOUND, `There is no method ${method} here.`);
  const cancellation = cancellationFor(services, origin);
  const agent = quietAgent(origin, connection, onProgress);
  const request = { method, params: readParams(message.params), agent, cancellation };
  return (await cancellation.following(signal, () => serve(services, request, handler))).outcome;
}
