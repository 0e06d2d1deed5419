import { judgeCommand } from "../../../src/policy/commands/index.js";
import type { Decision } from "../../../src/policy/decision.js";
import type { PolicySettings } from "../../../src/policy/policy.js";
import { confined } from "../../support/bundled.js";

export const outcomeOf = (decision: Decision) =>
  decision.verdict === "deny" ? decision.failure.code : decision.verdict;

/** Judges lines in a scratch root. Nothing is run. */
export function judging(policy: PolicySettings, setting: { sandboxed?: boolean; persistent?: boolean } = {}) {
  const world = confined(policy);
  const decide = (line: string) =>
    judgeCommand(line, world.confinement, { cwd: world.root, sandboxed: false, ...setting });
  return {
    ...world,
    decide,
    /** The lines whose outcome is not the one expected, with what became of them. */
    exceptions: async (expected: string, lines: string[]) => {
      const found = [];
      for (const line of lines) {
        const decision = await decide(line);
        if (outcomeOf(decision) === expected) continue;
        found.push([line, decision.verdict === "deny" ? decision.failure.message : decision.verdict]);
      }
      return found;
    },
  };
}

/** A command to a line. `⏎` stands for a newline, and `´` and `§` for the backtick and `$` that a template cannot hold. */
export function table(text: TemplateStringsArray) {
  return text.raw[0]
    .split("\n")
    .map((line) => line.trim().replaceAll("⏎", "\n").replaceAll("´", "`").replaceAll("§", "$"))
    .filter(Boolean);
}
