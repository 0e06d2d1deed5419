import type { Member } from "./json.js";
import { isRecord, memberNamed, membersAt, membersOf, stringAt } from "./members.js";
import type { Outcome } from "./message.js";

/** What a server or the gateway asks of an agent: a request of its own in one era, an `inputRequest` in the other. */
export interface Question {
  readonly key: string;
  readonly method: string;
  readonly params: readonly Member[];
}

export type Capabilities = Readonly<Record<string, unknown>>;

export const ELICIT = "elicitation/create";
export const SAMPLE = "sampling/createMessage";
export const LIST_ROOTS = "roots/list";
/** The most questions that one instance, or one result, may ask at once. */
export const MAX_QUESTIONS = 256;

export function needsInput(outcome: Outcome): boolean {
  return outcome.kind === "result" && memberNamed(outcome.members, "resultType")?.text === '"input_required"';
}

export function questionsOf(outcome: Outcome): Question[] {
  return membersAt(outcome.members, "inputRequests").map(({ key, text }) => {
    const request = membersOf(text);
    return { key, method: stringAt(request, "method") ?? "", params: membersAt(request, "params") };
  });
}

/** The capability that an agent would need for the question and has not declared, if any. */
export function missingCapability(capabilities: Capabilities, { method, params }: Question): Capabilities | undefined {
  const { elicitation, sampling, roots } = capabilities;
  if (method === LIST_ROOTS) return isRecord(roots) ? undefined : { roots: {} };
  if (method === SAMPLE) {
    if (!memberNamed(params, "tools")) return isRecord(sampling) ? undefined : { sampling: {} };
    return isRecord(sampling) && sampling.tools ? undefined : { sampling: { tools: {} } };
  }
  if (method !== ELICIT) return { [method]: {} };
  const mode = stringAt(params, "mode") ?? "form";
  // Before there were modes, every elicitation was a form.
  const offered = isRecord(elicitation) && (elicitation[mode] || (mode === "form" && !elicitation.url));
  return offered ? undefined : { elicitation: { [mode]: {} } };
}
