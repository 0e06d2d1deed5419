import type { Failure } from "../errors.js";

/** One reason to ask a person: a setting such as `commands.ask`, its rule, and the command of a script that matched it. */
export interface RuleMatch {
  readonly setting: string;
  readonly rule?: string;
  readonly command?: string;
  /** Tells apart rules of `arguments` that differ only in the tools that they are for. */
  readonly tools?: string | undefined;
}

/** What policy says about one call. `rule` is the configured pattern that matched. */
export type Decision =
  | { readonly verdict: "allow" }
  | { readonly verdict: "ask"; readonly rule: string; readonly matches?: readonly RuleMatch[] }
  | { readonly verdict: "deny"; readonly failure: Failure };

export const ALLOW: Decision = { verdict: "allow" };

export type Ask = Decision & { readonly verdict: "ask" };

/** Holds a call for each of these rules of one setting. */
export function askFor(setting: string, rules: readonly string[], tools?: string): Decision {
  if (rules.length === 0) return ALLOW;
  return { verdict: "ask", rule: rules.join(", "), matches: rules.map((rule) => ({ setting, rule, tools })) };
}

/** A refusal beats a question. Questions add up, so that one whose rule is remembered hides no other. */
export function stricter(one: Decision, other: Decision): Decision {
  if (one.verdict === "deny" || other.verdict === "allow") return one;
  if (one.verdict === "allow" || other.verdict === "deny") return other;
  return { verdict: "ask", rule: one.rule, matches: distinct([one, other].flatMap(matchesOf)) };
}

/** One match for each rule. */
export function distinct(matches: readonly RuleMatch[]): RuleMatch[] {
  return [...new Map(matches.map((match) => [nameOfRule(match), match])).values()];
}

/** A question that names no setting is one that must be asked every time. */
export function matchesOf({ rule, matches }: Ask): readonly RuleMatch[] {
  return matches ?? [{ setting: "", rule }];
}

export function nameOfRule({ setting, rule, tools }: RuleMatch): string {
  return [setting, rule].filter(Boolean).join(": ") + (tools === undefined ? "" : ` for ${tools}`);
}
