import { Failure } from "../../errors.js";
import type { Confinement } from "../confinement.js";
import type { Decision } from "../decision.js";
import { hasRules } from "../policy.js";
import type { Setting } from "./judge.js";
import { refusal } from "./rules.js";

export function checkCommandLength(text: string, name: string, commandBytes: number): void {
  const bytes = Buffer.byteLength(text);
  if (bytes <= commandBytes) return;
  throw new Failure(
    "too_large",
    `${name} has ${bytes} bytes, and limits.commandBytes is ${commandBytes}. Write long text to a file instead.`,
  );
}

/** Judges one command line: its commands by the rules, and the files that it names by the path policy. */
export async function judgeCommand(line: string, confinement: Confinement, setting: Setting): Promise<Decision> {
  const { judgeLines } = await import("./judge.js");
  return judgeLines([line], confinement, setting);
}

/** Judges text for a terminal. Under command rules it must be whole lines, or a command could arrive in pieces. */
export async function judgeInput(input: string, confinement: Confinement, setting: Setting): Promise<Decision> {
  if (!hasRules(confinement.policy.commands)) return judgeCommand(input, confinement, setting);
  const lines = input.split("\n");
  if (lines.pop() !== "" || lines.some((line) => line.endsWith("\\"))) {
    return refusal(input, "under command rules, input must be whole lines, each ending in a newline");
  }
  if (/[^\P{Cc}\n\t]/u.test(input)) {
    return refusal(input, "under command rules, input may hold no control characters. close_terminal stops a command");
  }
  const { judgeLines } = await import("./judge.js");
  return judgeLines(lines, confinement, { ...setting, persistent: true, streamed: true });
}
