import { setImmediate as nextTurn } from "node:timers/promises";
import type { Cancellation } from "../../async/cancellation.js";
import type { Limits } from "../../config/config.js";
import type { CallContext } from "../../policy/context.js";
import { ALLOW, type Decision, stricter } from "../../policy/decision.js";
import type { RoutedCall } from "../request.js";

export interface RuleInput {
  readonly call: RoutedCall;
  readonly context: CallContext;
  readonly limits: Limits;
  readonly cancellation: Cancellation;
}

/**
 * Says whether a tool call may go on. A rule that throws refuses the call. Its settings are in `context.policy.layers`,
 * which holds `policy` and then the session's profile as they are written, and a call must pass every layer.
 */
export type Rule = (input: RuleInput) => Decision | Promise<Decision>;

const CHECKS_PER_TURN = 32;

/** Judges each of a call's values, and lets other calls run in between. The first refusal wins. */
export async function judgeEach<Value>(
  values: readonly Value[],
  cancellation: Cancellation,
  judge: (value: Value) => Decision | Promise<Decision>,
): Promise<Decision> {
  let result = ALLOW;
  for (const [index, value] of values.entries()) {
    if (index % CHECKS_PER_TURN === CHECKS_PER_TURN - 1) await cancellation.race(nextTurn());
    const answer = judge(value);
    const decision = answer instanceof Promise ? await answer : answer;
    if (decision.verdict === "deny") return decision;
    result = stricter(result, decision);
  }
  return result;
}
