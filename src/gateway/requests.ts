import { Withdrawn } from "../cancellation.js";
import { Failure, isRefusal, messageOf, StatusFailure } from "../errors.js";
import {
  errorOf,
  HEADER_MISMATCH,
  INTERNAL_ERROR,
  INVALID_PARAMS,
  type Outcome,
  RpcError,
  resultOf,
} from "../protocol/message.js";
import { failureResult } from "../servers/tool.js";
import { delayOf } from "../time.js";
import type { Call } from "./call.js";
import type { Gateway } from "./gateway.js";
import { listNamed } from "./lists.js";
import { complete, getPrompt } from "./prompts.js";
import { recordCall } from "./recording.js";
import { listResources, readResource } from "./resources.js";
import { unseat } from "./seating.js";
import { endSpans } from "./spans.js";
import { callTool } from "./tool-call.js";
import { isOurs } from "./view.js";

export type Handler = (gateway: Gateway, call: Call) => Promise<Outcome>;

/** The methods that mean the same in both eras. */
export const HANDLERS: ReadonlyMap<string, Handler> = new Map<string, Handler>([
  ["tools/call", callTool],
  ["tools/list", (gateway, call) => listNamed(gateway, call, "tools")],
  ["prompts/list", (gateway, call) => listNamed(gateway, call, "prompts")],
  ["prompts/get", getPrompt],
  ["resources/list", (gateway, call) => listResources(gateway, call, "resources")],
  ["resources/templates/list", (gateway, call) => listResources(gateway, call, "templates")],
  ["resources/read", readResource],
  ["completion/complete", complete],
]);

/** Runs a request to its end. It never rejects, and every tool call is audited, however it ends. */
export async function serve(gateway: Gateway, call: Call, handler: Handler): Promise<Outcome> {
  const { callSeconds } = gateway.config.limits;
  const deadline = setTimeout(overdue, delayOf(callSeconds), call, callSeconds);
  const isToolCall = call.method === "tools/call";
  if (isToolCall) gateway.metrics.inFlight++;
  let outcome: Outcome;
  let fault: unknown;
  gateway.callsInFlight++;
  // The gateway's requests to itself have no method.
  if (gateway.tracer && call.method)
    call.span = (await gateway.tracer)?.server(call.method, call.params.meta, call.startedAt);
  try {
    if (gateway.draining)
      throw new StatusFailure(503, "server_unavailable", "The gateway is shutting down. The call did not run.");
    outcome = await handler(gateway, call);
  } catch (error) {
    fault = error;
    outcome = outcomeOfFault(gateway, call, error);
  }
  clearTimeout(deadline);
  unseat(call);
  const entry = isToolCall ? recordCall(gateway, call, outcome, fault) : undefined;
  if (call.span) endSpans(gateway, call, outcome, entry);
  gateway.callEnded();
  return outcome;
}

function overdue({ cancellation }: Call, seconds: number): void {
  cancellation.cancel(
    new Failure(
      "timeout",
      `The call ran for ${seconds} s (limits.callSeconds), and was cancelled. Check how far it got.`,
    ),
  );
}

function outcomeOfFault({ log, catalogue }: Gateway, call: Call, fault: unknown): Outcome {
  if (fault instanceof RpcError && fault.code === HEADER_MISMATCH) call.status = 400;
  if (fault instanceof RpcError) return errorOf(fault);
  if (fault instanceof StatusFailure) call.status = fault.status;
  const failure = fault instanceof Failure ? fault : new Failure("io_error", messageOf(fault));
  if (failure !== fault && !(fault instanceof Withdrawn))
    log.error("A request failed unexpectedly", { method: call.method, error: (fault as Error).stack });
  if (call.method === "tools/call")
    return resultOf(failureResult(failure, call.route ? isOurs(call.route) : catalogue.isOurName(call.name)));
  const { code, message } = failure;
  return errorOf({
    code: isRefusal(code) ? INVALID_PARAMS : INTERNAL_ERROR,
    message,
    data: { "workgate/error": { code } },
  });
}
