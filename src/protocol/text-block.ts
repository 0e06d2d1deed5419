import { memberNamed, rawMember, replacing } from "./members.js";
import { type Outcome, outcomeFrom } from "./message.js";
import { needsInput } from "./questions.js";

/** A tool's result with one more block of text. Any other outcome is left as it is. */
export function withTextBlock(outcome: Outcome, text: string): Outcome {
  const content = memberNamed(outcome.members, "content")?.text ?? "[]";
  if (outcome.kind !== "result" || needsInput(outcome) || !content.startsWith("[")) return outcome;
  const blocks = [content.slice(1, -1).trim(), JSON.stringify({ type: "text", text })].filter(Boolean);
  return outcomeFrom("result", replacing(outcome.members, rawMember("content", `[${blocks.join(",")}]`)));
}
