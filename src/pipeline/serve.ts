// Runs a request to its end. Agents, the library and the command line all come in here, so there is no second way to a server.
import { type Cancellation } from "../async/cancellation.js";
import { delayOf } from "../async/time.js";
import { Failure, StatusFailure } from "../errors.js";
import { usableDirectory } from "../policy/context.js";
import { HEADER_MISMATCH, type Outcome, RpcError } from "../protocol/message.js";
import { outcomeOfFault } from "./faults.js";
import { listNamed } from "./methods/lists.js";
import { complete, getPrompt } from "./methods/prompts.js";
import { listResources, readResource } from "./methods/resources.js";
import { record } from "./record.js";
import type { AgentRequest, Ending } from "./request.js";
import type { Handler, Services } from "./services.js";
import { endRequestSpan } from "./spans.js";
import { callTool } from "./tool-call.js";

/** The methods that mean the same in both eras. */
export const HANDLERS: ReadonlyMap<string, Handler> = new Map<string, Handler>([
  ["tools/call", callTool],
  ["tools/list", listNamed("tools")],
  ["prompts/list", listNamed("prompts")],
  ["prompts/get", getPrompt],
  ["resources/list", listResources("resources")],
  ["resources/templates/list", listResources("templates")],
  ["resources/read", readResource],
  ["completion/complete", complete],
]);

export interface Response {
  readonly outcome: Outcome;
  /** The HTTP status of a failure that is not about the call itself. */
  readonly status: number | undefined;
  /** Where the request ran. */
  readonly workingDir: string | undefined;
  /** The outcome is a tool's result in workgate's own format. */
  readonly inOurFormat: boolean;
}

/** It never rejects, and every tool call is recorded, however it ends. */
export async function serve(services: Services, given: AgentRequest, handler: Handler): Promise<Response> {
  const { config, calls, metrics, tracer } = services;
  const { method, cancellation } = given;
  const startedAt = performance.now();
  const deadline = setTimeout(overdue, delayOf(config.limits.callSeconds), cancellation, config.limits.callSeconds);
  const isToolCall = method === "tools/call";
  if (isToolCall) metrics.callBegan();
  calls.begin();
  const request = tracer ? { ...given, span: (await tracer)?.server(method, given.params.meta, startedAt) } : given;

  let ending: Ending;
  try {
    if (calls.isDraining)
      throw new StatusFailure(503, "server_unavailable", "The gateway is shutting down. The call did not run.");
    ending = await handler(services, request);
  } catch (fault) {
    ending = { fault };
  }
  clearTimeout(deadline);

  const inOurFormat = isToolCall && answersInOurFormat(services, ending);
  const outcome = ending.outcome ?? outcomeOfFault(services, method, ending.fault, inOurFormat);
  if (isToolCall) metrics.callEnded();
  const entry = isToolCall && !ending.isUnaudited ? record(services, ending, outcome, startedAt) : undefined;
  if (request.span) endRequestSpan(services, request, request.span, ending, outcome, entry);
  if (entry) await services.audit.written;
  calls.end();
  const workingDir = ending.context && usableDirectory(ending.context);
  return { outcome, status: statusOf(ending.fault), workingDir, inOurFormat };
}

function overdue(cancellation: Cancellation, seconds: number): void {
  const message = cancellation.isHeld
    ? `The call waited for ${seconds} s (limits.callSeconds), and was cancelled. It did not run.`
    : `The call ran for ${seconds} s (limits.callSeconds), and was cancelled. Check how far it got.`;
  cancellation.cancel(new Failure("timeout", message));
}

/** A call that was refused before it was routed goes by the servers that could have its name. */
function answersInOurFormat({ catalogue }: Services, { route, name, context }: Ending): boolean {
  if (route) return route.server.driver.answersInOurFormat;
  const owners = name === undefined ? [] : catalogue.possibleOwners("tools", name, context);
  return owners.length > 0 && owners.every(({ driver }) => driver.answersInOurFormat);
}

function statusOf(fault: unknown): number | undefined {
  if (fault instanceof StatusFailure) return fault.status;
  return fault instanceof RpcError && fault.code === HEADER_MISMATCH ? 400 : undefined;
}
