import { matchesGlob } from "./glob.js";
import { hasRules, type Policy } from "./policy.js";

/** `name` is `PREFIX__name`, in the server's own spelling. */
export function allowsToolName({ tools }: Policy, name: string): boolean {
  const matches = (pattern: string): boolean => matchesGlob(pattern, name);
  if (tools.deny.some(matches)) return false;
  return tools.allow.every((list) => list.some(matches));
}

/** The rule that holds an allowed tool for a person, if any. */
export function askRuleFor({ tools }: Policy, name: string): string | undefined {
  return tools.ask.length === 0 ? undefined : tools.ask.find((pattern) => matchesGlob(pattern, name));
}

/** Under any of these, only listed names may be called: a server might take another spelling of a refused one. */
export function needsListedNames(policy: Policy): boolean {
  return policy.readOnly || hasRules(policy.tools);
}
