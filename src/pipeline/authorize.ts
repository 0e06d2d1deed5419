// The third phase: holds a call to every rule, and asks a person if one of them says so.
import { isDeepStrictEqual } from "node:util";
import type { CallContext } from "../policy/context.js";
import { ALLOW, type Ask, matchesOf, stricter } from "../policy/decision.js";
import { type ApprovalServices, CallPermit } from "./approval.js";
import { commandDirectoryOf } from "./arguments.js";
import type { AgentRequest, RoutedCall } from "./request.js";
import { argumentsRule } from "./rules/arguments.js";
import { askToolRule } from "./rules/ask-tool.js";
import { commandArgumentsRule } from "./rules/command-arguments.js";
import { directoryRule } from "./rules/directory.js";
import { pathArgumentsRule } from "./rules/path-arguments.js";
import type { Rule, RuleInput } from "./rules/rule.js";
import type { AuditFacts } from "../telemetry/audit-entry.js";

/** To add a rule, write its file in `rules/` and name it here. */
const RULES: readonly Rule[] = [directoryRule, argumentsRule, pathArgumentsRule, commandArgumentsRule, askToolRule];

/** Throws the first refusal. Deny beats ask, so every rule has spoken before a person is troubled. */
export async function authorize(
  services: ApprovalServices,
  request: AgentRequest,
  context: CallContext,
  call: RoutedCall,
  report: (facts: AuditFacts) => void,
): Promise<CallPermit> {
  const input = { call, context, limits: services.config.limits, cancellation: request.cancellation };
  const { server } = call.route;
  const ask = await judge(input);
  const permit = new CallPermit(services, { request, context, call, report }, ask);
  // A server that enforces the policy asks for itself, since it alone knows where a command will run.
  if (ask === undefined || server.driver.enforcesPolicy) return permit;
  const workingDir = commandDirectoryOf(call, context);
  await permit.approve(ask.rule, { workingDir });
  // Links may have changed while the person thought.
  const now = await judge(input);
  if (now && !isDeepStrictEqual(now, ask))
    await permit.approve(now.rule, { workingDir, always: true, matches: matchesOf(now) });
  return permit;
}

async function judge(input: RuleInput): Promise<Ask | undefined> {
  let result = ALLOW;
  for (const rule of RULES) {
    const answer = rule(input);
    // Most rules answer at once, and an await for each would be a measurable part of a call.
    result = stricter(result, answer instanceof Promise ? await answer : answer);
    if (result.verdict === "deny") throw result.failure;
  }
  return result.verdict === "ask" ? result : undefined;
}
