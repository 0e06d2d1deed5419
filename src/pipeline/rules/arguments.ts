// `policy.arguments`: holds the value of a tool's argument to lists of globs, which may name a session's variables.
import { Failure } from "../../errors.js";
import type { CallContext } from "../../policy/context.js";
import { ALLOW, askFor, type Decision, stricter } from "../../policy/decision.js";
import { matchesGlob } from "../../policy/glob.js";
import type { PolicySettings } from "../../policy/policy.js";
import { type Member, scan } from "../../protocol/json.js";
import { foldKey, membersAt, membersOf } from "../../protocol/members.js";
import type { Rule } from "./rule.js";

type Variables = CallContext["vars"];
type ArgumentRule = NonNullable<PolicySettings["arguments"]>[number];

const VARIABLE = /\$\{session:([^}]+)\}/;

/** An ancestor's rules count with its own variables too, or a child could widen them by changing one. */
export const argumentsRule: Rule = ({ call, context }) => {
  if (!context.policy.hasArgumentRules) return ALLOW;
  const given = membersAt(call.params, "arguments");
  const decisions = [...context.ancestors, context].flatMap(({ policy, vars }) =>
    policy.layers
      .flatMap((layer) => layer.arguments ?? [])
      .filter(({ tools }) => tools.some((pattern) => matchesGlob(pattern, call.route.ruleName)))
      .map((rule) => judge(rule, given, vars)),
  );
  return decisions.reduce(stricter, ALLOW);
};

/** No message shows a variable's value. */
function judge(
  { tools, argument, allow, deny = [], ask = [] }: ArgumentRule,
  given: readonly Member[],
  vars: Variables,
): Decision {
  const refuse = (why: string): Decision => ({
    verdict: "deny",
    failure: new Failure("argument_not_allowed", `The argument '${argument}' ${why} (policy.arguments).`, { argument }),
  });
  const values = valuesAt(given, argument);
  const readings = values.flatMap(readingsOf);
  const isMatched = (pattern: string): boolean => readings.some((text) => matches(pattern, vars, text));

  const denied = deny.find(isMatched);
  if (denied !== undefined) return refuse(`is refused by the rule '${denied}'`);
  if (allow) {
    const unset = allow.flatMap(variablesIn).find((name) => !valueOf(vars, name));
    if (unset !== undefined)
      return refuse(`is held to the session's variable ${unset}, which this session does not have`);
    const isAllowed = (value: string | undefined): boolean =>
      value !== undefined &&
      !/^(\{|null$)/.test(value) &&
      allow.some((pattern) => matches(pattern, vars, textOf(value)));
    if (!values.every(isAllowed)) return refuse(`must be given, and match one of: ${allow.join(", ") || "(none)"}`);
  }
  return askFor(
    "arguments",
    ask.filter(isMatched).map((pattern) => `${argument}: ${pattern}`),
    tools.join(" "),
  );
}

/**
 * The source text of each value at a dotted path, through lists too, with `undefined` where one is missing. Servers differ
 * on repeated keys and on letter case, so every key that one might take counts, and the exact one must be there.
 */
function valuesAt(members: readonly Member[], path: string): (string | undefined)[] {
  const leadsTo = (key: string, wanted: string): boolean => wanted === key || wanted.startsWith(`${key}.`);
  const found = members.filter(({ key }) => leadsTo(foldKey(key), foldKey(path)));
  const values = found.flatMap(({ key, text }) => {
    const rest = path.split(".").slice(key.split(".").length).join(".");
    return itemsOf(text).flatMap((item) =>
      rest === "" || item === undefined ? item : valuesAt(membersOf(item), rest),
    );
  });
  return found.some(({ key }) => leadsTo(key, path)) ? values : [...values, undefined];
}

/** A server may take an empty list to mean everything, so it counts as missing. */
function itemsOf(text: string): (string | undefined)[] {
  if (!text.startsWith("[")) return [text];
  const { elements = [] } = scan(text);
  return elements.length === 0 ? [undefined] : elements.flatMap(itemsOf);
}

/** All that a server might make of a value: a number in its usual spelling too, and whatever an object holds. */
function readingsOf(value: string | undefined): string[] {
  if (value === undefined || value === "null") return [];
  if (value.startsWith("{")) return membersOf(value).flatMap(({ text }) => itemsOf(text).flatMap(readingsOf));
  return [textOf(value), String(JSON.parse(value))];
}

function textOf(value: string): string {
  return value.startsWith('"') ? String(JSON.parse(value)) : value;
}

/** A variable's value is literal text, so a `*` in it matches only itself. A pattern whose variable is not set matches nothing. */
function matches(pattern: string, vars: Variables, text: string): boolean {
  let filled = "";
  const literal: [from: number, to: number][] = [];
  for (const [index, part] of pattern.split(VARIABLE).entries()) {
    const value = index % 2 === 0 ? part : valueOf(vars, part);
    if (value === undefined) return false;
    if (index % 2 === 1) literal.push([filled.length, filled.length + value.length]);
    filled += value;
  }
  return matchesGlob(filled, text, (at) => literal.some(([from, to]) => at >= from && at < to));
}

function variablesIn(pattern: string): string[] {
  return pattern.split(VARIABLE).filter((_part, index) => index % 2 === 1);
}

/** An empty value counts as missing, since `${session:NAME}*` would otherwise match everything. */
function valueOf(vars: Variables, name: string): string | undefined {
  return (vars && Object.hasOwn(vars, name) && vars[name]) || undefined;
}
