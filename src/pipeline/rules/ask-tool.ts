import { askFor } from "../../policy/decision.js";
import { askRulesFor } from "../../policy/tools.js";
import type { Rule } from "./rule.js";

/** `policy.tools.ask`. Its `allow` and `deny` act earlier: a tool that they refuse is not listed, and has no route. */
export const askToolRule: Rule = ({ call: { route, via }, context: { policy } }) => {
  const rules = askRulesFor(policy, route.ruleName);
  return askFor("tools.ask", via === undefined ? rules : [...new Set([...askRulesFor(policy, via), ...rules])]);
};
