import { Withdrawn } from "../async/cancellation.js";
import { failureResult } from "../builtin/tool.js";
import { Failure, isRefusal, messageOf } from "../errors.js";
import { errorOf, INTERNAL_ERROR, INVALID_PARAMS, type Outcome, resultOf, RpcError } from "../protocol/message.js";
import type { Services } from "./services.js";

/** The answer to a request that a phase stopped by throwing. */
export function outcomeOfFault(
  { log }: Pick<Services, "log">,
  method: string,
  fault: unknown,
  inOurFormat: boolean,
): Outcome {
  if (fault instanceof RpcError) return errorOf(fault);
  const failure = fault instanceof Failure ? fault : new Failure("io_error", messageOf(fault));
  if (failure !== fault && !(fault instanceof Withdrawn))
    log.error("A request failed unexpectedly", { method, error: fault instanceof Error ? fault.stack : fault });
  if (method === "tools/call") return resultOf(failureResult(failure, inOurFormat));
  const { code, message } = failure;
  const data = { "workgate/error": { code } };
  return errorOf({ code: isRefusal(code) ? INVALID_PARAMS : INTERNAL_ERROR, message, data });
}
