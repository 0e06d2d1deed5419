// `policy.limits.resultBytes`: cuts another server's long text, and keeps the rest for `read_cut_result`.
import { keepCutResult } from "../builtin/gateway/results.js";
import { wholeAtEnd } from "../builtin/developer/utf8.js";
import type { Route } from "../catalogue/tool-table.js";
import type { CallContext } from "../policy/context.js";
import { READ_CUT_RESULT } from "../policy/tools.js";
import { type Member, scan } from "../protocol/json.js";
import {
  member,
  memberNamed,
  membersAt,
  membersOf,
  objectText,
  rawMember,
  replacing,
  stringAt,
  without,
} from "../protocol/members.js";
import { type Outcome, outcomeFrom } from "../protocol/message.js";
import type { Services } from "./services.js";

/** A result within the limit passes untouched. In a longer one, so does everything but its text. */
export function withinResultLimit(
  { catalogue }: Pick<Services, "catalogue">,
  context: CallContext,
  { server }: Route,
  outcome: Outcome,
): Outcome {
  const { resultBytes: limit = Infinity } = context.policy;
  if (server.driver.answersInOurFormat || outcome.kind === "error" || outcome.text.length * 3 <= limit) return outcome;
  const blocks = (scan(memberNamed(outcome.members, "content")?.text ?? "[]").elements ?? []).map(blockOf);
  const structured = memberNamed(outcome.members, "structuredContent")?.text ?? "";
  const texts = blocks.flatMap(({ text }) => text ?? []);
  const isTextLong = texts.reduce((sum, text) => sum + Buffer.byteLength(text), 0) > limit;
  if (!isTextLong && Buffer.byteLength(structured) <= limit) return outcome;

  // Some agents show structured content in place of the text, so it goes as well. Usually it only repeats the text.
  const rest: string[] = [];
  let room = limit;
  const kept = blocks.flatMap(({ source, text, withText }) => {
    if (text === undefined) return source;
    const bytes = Buffer.from(text);
    const head = wholeAtEnd(bytes.subarray(0, room));
    room = head.length < bytes.length ? 0 : room - head.length;
    if (head.length === bytes.length) return source;
    rest.push(bytes.toString("utf8", head.length));
    return head.length > 0 ? withText(head.toString()) : [];
  });
  if (structured !== "" && !repeats(structured, texts)) rest.push(`[structuredContent]\n${structured}`);
  if (rest.length > 0) {
    const bytes = Buffer.from(rest.join("\n"));
    const canRead = catalogue.tableFor(context).toolsUnder(context.policy).get(READ_CUT_RESULT)?.server.config.internal;
    const id = canRead ? keepCutResult(context, bytes) : undefined;
    const remedy = id ? `Call ${READ_CUT_RESULT} with id ${id} for them.` : "Ask for less at a time.";
    const text = `[${bytes.length} more bytes are cut (policy.limits.resultBytes). ${remedy}]`;
    kept.push(JSON.stringify({ type: "text", text }));
  }
  const members = replacing(without(outcome.members, "structuredContent"), rawMember("content", `[${kept.join(",")}]`));
  return outcomeFrom("result", members);
}

interface Block {
  readonly source: string;
  /** Of a text block, or of an embedded resource. */
  readonly text: string | undefined;
  withText(this: void, text: string): string;
}

function blockOf(source: string): Block {
  const block = membersOf(source);
  const resource = membersAt(block, "resource");
  const put = (holder: readonly Member[], text: string): string => objectText(replacing(holder, member("text", text)));
  if (resource.length === 0) return { source, text: stringAt(block, "text"), withText: (text) => put(block, text) };
  const withText = (text: string): string => objectText(replacing(block, rawMember("resource", put(resource, text))));
  return { source, text: stringAt(resource, "text"), withText };
}

/** Whether the structured content is one of the texts, as its JSON or as its only field. */
function repeats(structured: string, texts: readonly string[]): boolean {
  const [only, other] = membersOf(structured);
  const field = only && !other ? stringAt([only], only.key) : undefined;
  const squeezed = structured.replace(/\s+/g, "");
  return texts.some((text) => text === field || text.replace(/\s+/g, "") === squeezed);
}
