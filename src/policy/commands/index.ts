import { Failure } from "../../errors.js";
import { loadModule } from "../../platform/headroom.js";
import type { CallContext } from "../context.js";
import { hasRules } from "../policy.js";
import type { CommandDecision, JudgeOptions } from "./jobs.js";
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
export async function judgeCommand(
  line: string,
  context: CallContext,
  options: JudgeOptions,
): Promise<CommandDecision> {
  const { judgeLines } = await loadModule(() => import("./jobs.js"));
  return judgeLines([line], context, options);
}

/** Judges text that a shell may read. Under command rules it must be whole lines, or a command could arrive in pieces. */
export async function judgeInput(
  input: string,
  context: CallContext,
  options: JudgeOptions & { isTty?: boolean },
): Promise<CommandDecision> {
  if (!hasRules(context.policy.commands)) return judgeCommand(input, context, options);
  const lines = input.split("\n");
  if (lines.pop() !== "" || lines.some((line) => line.endsWith("\\"))) {
    return refusal(input, "under command rules, input for a shell must be whole lines, each ending in a newline");
  }
  // An interactive shell completes a word at a tab.
  if (/[^\P{Cc}\n\t]/u.test(input) || (options.isTty && input.includes("\t"))) {
    return refusal(
      input,
      "under command rules, input for a shell may hold no control characters. Send Ctrl-C by itself",
    );
  }
  const { judgeLines } = await loadModule(() => import("./jobs.js"));
  return judgeLines(lines, context, { ...options, persistent: true, streamed: true });
}
