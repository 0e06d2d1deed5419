import { Failure } from "../../errors.js";
import type { Confinement } from "../confinement.js";
import { ALLOW, type Decision } from "../decision.js";
import { withoutBlocking } from "./aside.js";
import { checkNamedFiles } from "./named-files.js";
import { type ReadOptions, readLines } from "./reader.js";
import { TooComplex } from "./reading.js";
import { applyRules, refusal } from "./rules.js";

export interface Setting extends ReadOptions {
  readonly sandboxed: boolean;
}

export async function judgeLines(
  lines: readonly string[],
  confinement: Confinement,
  setting: Setting,
): Promise<Decision> {
  const length = lines.reduce((sum, line) => sum + line.length + 1, 0);
  try {
    const rule = await withoutBlocking(
      { name: "askedRuleOf", input: [lines, confinement, setting], length },
      confinement,
      (mostMs) => askedRuleOf(lines, confinement, { ...setting, mostMs }),
    );
    return rule === undefined ? ALLOW : { verdict: "ask", rule };
  } catch (error) {
    if (error instanceof Failure) return { verdict: "deny", failure: error };
    throw error;
  }
}

/** Throws a refusal, or gives the rule that wants a person asked. */
export async function askedRuleOf(
  lines: readonly string[],
  confinement: Confinement,
  setting: Setting,
): Promise<string | undefined> {
  let decision: Decision;
  try {
    const reading = readLines(lines, setting);
    decision = applyRules(reading, confinement.policy.commands);
    if (decision.verdict !== "deny") await checkNamedFiles(reading, confinement, setting.sandboxed);
  } catch (error) {
    if (!(error instanceof TooComplex)) throw error;
    decision = refusal(
      lines.join("\n"),
      "it is nested too deeply, or too long, to be checked. Split it into simpler commands",
    );
  }
  if (decision.verdict === "deny") throw decision.failure;
  return decision.verdict === "ask" ? decision.rule : undefined;
}
