// Requests from the gateway's own process: the library, and the command line.
import { Cancellation, Withdrawn } from "../cancellation.js";
import { Failure } from "../errors.js";
import { type Agent, Call } from "../gateway/call.js";
import type { Gateway } from "../gateway/gateway.js";
import { HANDLERS, type Handler, serve } from "../gateway/requests.js";
import type { Member } from "../protocol/json.js";
import { type Outcome, type Request, readMessage, requestText } from "../protocol/message.js";
import { readParams } from "../protocol/params.js";
import type { Credential, Line, Origin } from "../session/origin.js";

export interface LocalOptions {
  readonly line?: Line | undefined;
  readonly signal?: AbortSignal | undefined;
  readonly onProgress?: ((params: readonly Member[]) => void) | undefined;
  /** In place of the method's own. */
  readonly handler?: Handler;
}

/** Makes a request for a pinned session, on whichever node has it. */
export type Requester = (
  pinned: Credential,
  method: string,
  params: string,
  options?: LocalOptions,
) => Promise<Outcome>;

/** An agent that offers nothing, and so is asked nothing. */
export function quietAgent(origin: Origin, line: Line | undefined, onProgress?: LocalOptions["onProgress"]): Agent {
  return {
    origin,
    line,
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
  gateway: Gateway,
  origin: Origin,
  method: string,
  params: string,
  options: LocalOptions = {},
): Promise<Outcome> {
  const { line, signal, onProgress, handler = HANDLERS.get(method) as Handler } = options;
  const message = readMessage(requestText("0", method, params), gateway.config.limits.nesting);
  if (message.kind === "unreadable") throw message.error;
  signal?.throwIfAborted();
  const cancellation = new Cancellation();
  const cancel = (): void => cancellation.cancel(new Withdrawn("The caller cancelled it."));
  const call = new Call(
    method,
    readParams((message as Request).params),
    quietAgent(origin, line, onProgress),
    cancellation,
  );
  signal?.addEventListener("abort", cancel);
  const outcome = await serve(gateway, call, handler);
  signal?.removeEventListener("abort", cancel);
  signal?.throwIfAborted();
  return outcome;
}
