import { Failure } from "../../errors.js";
import { printable } from "../../telemetry/printable.js";
import { ALLOW, type Decision } from "../decision.js";
import { hasRules, type Rules } from "../policy.js";
import { textOf } from "./argument.js";
import { beginsWith, matcherOf, wordsOf } from "./patterns.js";
import type { Reading } from "./reading.js";

const MAX_QUOTE_LENGTH = 200;

/** Holds what a line would run to the command rules. Deny beats ask, and ask beats allow. */
export function applyRules({ invocations, redirections, unreadable, unlisted }: Reading, rules: Rules): Decision {
  if (!hasRules(rules)) return ALLOW;
  const matching = (list: readonly string[]): { rule: string; command: string; certain: boolean }[] =>
    list.flatMap((rule) => {
      const match = matcherOf(rule);
      const certain = invocations.find((invocation) => match(invocation) === "yes");
      const found = certain ?? invocations.find((invocation) => match(invocation) === "maybe");
      return found ? [{ rule, command: textOf(found.words), certain: certain !== undefined }] : [];
    });

  const denials = matching(rules.deny);
  const denied = denials.find(({ certain }) => certain);
  if (denied)
    return refusal(denied.command, `it matches '${denied.rule}' in commands.deny`, "commands.deny", denied.rule);
  if (unreadable) return refusal(unreadable.text, `command rules cannot tell what it runs, as ${unreadable.reason}`);
  const [doubted] = denials;
  if (doubted) {
    const reason = `its computed arguments could match '${doubted.rule}' in commands.deny. Write them out`;
    return refusal(doubted.command, reason, "commands.deny", doubted.rule);
  }
  if (unlisted && rules.allow.length > 0) {
    return refusal(unlisted.text, `commands.allow is in force, and ${unlisted.reason}`, "commands.allow");
  }
  for (const list of rules.allow) {
    const allowed = list.map(wordsOf);
    // `ask` opens nothing that `allow` leaves out, or a profile could widen its policy with it.
    const stray = invocations.find(
      ({ words, incidental }) => !incidental && !allowed.some((globs) => beginsWith(globs, words)),
    );
    if (stray)
      return refusal(
        textOf(stray.words),
        `it matches nothing in commands.allow (${quoted(list.join(", ")) || "empty"})`,
        "commands.allow",
      );
  }
  // A line can empty a file with no command at all.
  const [redirection] = rules.allow.some((list) => list.length === 0) ? redirections : [];
  if (redirection)
    return refusal(redirection.path, "commands.allow is empty, and allows no redirection either", "commands.allow");
  const matches = matching([...new Set(rules.ask)]).map(({ rule, command }) => ({
    setting: "commands.ask",
    rule,
    command: quoted(command),
  }));
  return matches.length > 0 ? { verdict: "ask", rule: matches.map(({ rule }) => rule).join(", "), matches } : ALLOW;
}

export function refusal(
  command: string,
  reason: string,
  setting = "commands",
  matchedPattern?: string,
): Decision & { verdict: "deny" } {
  const message = `\`${quoted(command)}\` is not allowed: ${quoted(reason, 3 * MAX_QUOTE_LENGTH)}.`;
  const details = { setting, command: quoted(command), ...(matchedPattern !== undefined && { matchedPattern }) };
  return { verdict: "deny", failure: new Failure("command_not_allowed", message, details) };
}

function quoted(text: string, longest = MAX_QUOTE_LENGTH): string {
  return printable(text.length > longest ? `${text.slice(0, longest)}…` : text);
}
