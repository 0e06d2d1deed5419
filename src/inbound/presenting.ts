// The form in which an agent gets the results of workgate's own tools. Other servers' results pass as they are.
import { wholeAtEnd, wholeAtStart } from "../builtin/developer/utf8.js";
import { firstLines, lastLines } from "../builtin/lines.js";
import type { ToolResult } from "../builtin/tool.js";
import type { AgentRequest } from "../pipeline/request.js";
import type { Response } from "../pipeline/serve.js";
import { habitsOf, type ResultLimit } from "../protocol/agent-habits.js";
import { type Outcome, resultOf } from "../protocol/message.js";

const NOTE_BYTES = 200;

/** This runs after the audit, which records the result as the tool gave it. */
export function presented({ agent, params }: AgentRequest, { outcome, inOurFormat }: Response): Outcome {
  if (!inOurFormat || outcome.kind === "error") return outcome;
  const { wantsTextOnly, resultLimit, spoilsError } = habitsOf(agent.clientInfo, params.meta);
  if (!wantsTextOnly && !resultLimit) return outcome;

  const result = JSON.parse(outcome.text) as ToolResult;
  const [first] = result.content;
  if (first?.type !== "text") return outcome;
  if (wantsTextOnly) delete result.structuredContent;
  if (result.isError && spoilsError?.(first.text)) {
    delete result.isError;
    first.text = `[Failed.]\n${first.text}`;
  }
  if (resultLimit) first.text = fitted(first.text, resultLimit);
  return resultOf(result);
}

/** Cuts the middle out of a result that is too long and has no pages. Its end is kept, since that is where a tool says how it went. */
function fitted(text: string, { bytes, lines }: ResultLimit): string {
  const whole = Buffer.from(text);
  if (whole.length <= bytes && firstLines(whole, lines).length === whole.length) return text;
  const room = bytes - NOTE_BYTES;
  const head = wholeAtEnd(firstLines(whole.subarray(0, Math.floor(room * 0.8)), Math.floor(lines * 0.8)));
  const tail = wholeAtStart(lastLines(whole.subarray(-Math.floor(room * 0.2)), Math.floor(lines * 0.1)));
  const note = `[${whole.length - head.length - tail.length} bytes are left out here, to fit this agent. Ask for less at a time.]`;
  return `${head.toString()}\n${note}\n${tail.toString()}`;
}
