import { Failure } from "../../errors.js";
import type { Confinement } from "../confinement.js";
import type { Decision } from "../decision.js";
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
  try {
    const reading = readLines(lines, setting);
    const decision = applyRules(reading, confinement.policy.commands);
    if (decision.verdict !== "deny") await checkNamedFiles(reading, confinement, setting.sandboxed);
    return decision;
  } catch (error) {
    if (error instanceof Failure) return { verdict: "deny", failure: error };
    if (!(error instanceof TooComplex)) throw error;
    return refusal(
      lines.join("\n"),
      "it is nested too deeply, or too long, to be checked. Split it into simpler commands",
    );
  }
}
