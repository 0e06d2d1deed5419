// Rewrites a server's results for an agent of the other era. Nothing else in them changes.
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
} from "./members.js";
import type { Member } from "./json.js";
import { errorCodeOf, INTERNAL_ERROR, INVALID_PARAMS, type Outcome, outcomeFrom } from "./message.js";
import { needsInput } from "./questions.js";

/** Codes that a modern peer must not send: resource not found, and URL elicitation required. */
const RETIRED_CODES = new Map([
  [-32002, INVALID_PARAMS],
  [-32042, INTERNAL_ERROR],
]);
const CACHEABLE = new Set([
  "server/discover",
  "tools/list",
  "prompts/list",
  "resources/list",
  "resources/templates/list",
  "resources/read",
]);
const PRIVATE = member("cacheScope", "private");
const STALE_AT_ONCE = member("ttlMs", 0);

export function forModernAgent(method: string, outcome: Outcome): Pick<Outcome, "kind" | "text"> {
  if (outcome.kind === "error") {
    const code = RETIRED_CODES.get(errorCodeOf(outcome) ?? 0);
    return code === undefined ? outcome : outcomeFrom("error", replacing(outcome.members, member("code", code)));
  }
  const { text, members } = CACHEABLE.has(method) && !needsInput(outcome) ? markedPrivate(outcome) : outcome;
  if (memberNamed(members, "resultType")) return { kind: "result", text };
  return { kind: "result", text: `{"resultType":"complete"${members.length > 0 ? "," : ""}${text.slice(1)}` };
}

/** What one session sees depends on its directory and policy, so no cache may hand it to another. */
function markedPrivate({ members }: Outcome): Outcome {
  return outcomeFrom(
    "result",
    replacing(memberNamed(members, "ttlMs") ? members : [...members, STALE_AT_ONCE], PRIVATE),
  );
}

/** In the legacy era structured content is an object, and clients refuse the whole result otherwise. */
export function forLegacyAgent(method: string, outcome: Outcome): Outcome {
  const structured = method === "tools/call" ? memberNamed(outcome.members, "structuredContent") : undefined;
  if (!structured || structured.text.startsWith("{") || !memberNamed(outcome.members, "resultType")) return outcome;
  return outcomeFrom(
    outcome.kind,
    replacing(outcome.members, rawMember(structured.key, `{"result":${structured.text}}`)),
  );
}

/** For the same reason, an output schema that describes anything but an object is left out. */
export function toolForLegacyAgent(tool: readonly Member[]): readonly Member[] {
  return stringAt(membersAt(tool, "outputSchema"), "type") === "object" ? tool : without(tool, "outputSchema");
}

/** The gateway runs a tool's task itself, and clients refuse to call a tool that says it needs one. */
export function asPlainCall(tool: string): string {
  if (!/"taskSupport"\s*:\s*"required"/.test(tool)) return tool;
  const members = membersOf(tool);
  const execution = membersAt(members, "execution");
  if (stringAt(execution, "taskSupport") !== "required") return tool;
  const plain = objectText(replacing(execution, member("taskSupport", "forbidden")));
  return objectText(replacing(members, rawMember("execution", plain)));
}
