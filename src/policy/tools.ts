import { matchesGlob } from "./glob.js";
import { hasRules, type Policy } from "./policy.js";

/** `name` is `PREFIX__name`, in the server's own spelling. */
export function allowsToolName({ tools }: Policy, name: string): boolean {
  const matches = (pattern: string): boolean => matchesGlob(pattern, name);
  if (tools.deny.some(matches)) return false;
  return tools.allow.every((list) => list.some(matches));
}

/** The rules that hold an allowed tool for a person. */
export function askRulesFor({ tools }: Policy, name: string): readonly string[] {
  return tools.ask.length === 0 ? tools.ask : tools.ask.filter((pattern) => matchesGlob(pattern, name));
}

/** Under any of these, only listed names may be called: a server might take another spelling of a refused one. */
export function needsListedNames(policy: Policy): boolean {
  return policy.readOnly || policy.hasArgumentRules || hasRules(policy.tools);
}

/** The gateway's own tool that gives what `limits.resultBytes` cut off. It exists only under that limit. */
export const READ_CUT_RESULT = "read_cut_result";
