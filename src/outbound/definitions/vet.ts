// The SDK's clients reject a whole list for one bad entry, which behind a gateway would hide every other server's too.
import { scan } from "../../protocol/json.js";
import { memberNamed, membersOf, objectText, stringAt, without } from "../../protocol/members.js";
import { whyNotCompilable } from "./output-schema.js";
import { BeyondRepair } from "./repair.js";
import { SHAPES } from "./shapes.js";

export type DefinitionKind = keyof typeof SHAPES;

export interface Vetted {
  /** Absent if the definition must be withheld. */
  readonly text: string | undefined;
  /** What was wrong with it, if anything. */
  readonly notes: readonly string[];
}

/** Repairs what is plain, and withholds the rest. A sound definition keeps its text. */
export async function vet(kind: DefinitionKind, given: string): Promise<Vetted> {
  const notes: string[] = [];
  try {
    const text = SHAPES[kind](given, "", notes);
    const hasOutput = kind === "tool" && text !== undefined && /outputSchema|\\u00/.test(text);
    return { text: hasOutput ? await withCompilableOutput(text, notes) : text, notes };
  } catch (error) {
    if (!(error instanceof BeyondRepair)) throw error;
    return { text: undefined, notes: [error.message] };
  }
}

/** A tool works as well without its output schema. Clients of the 1.x SDK are sent only those that describe objects. */
async function withCompilableOutput(tool: string, notes: string[]): Promise<string> {
  const members = membersOf(tool);
  const schema = memberNamed(members, "outputSchema")?.text ?? "{}";
  const { members: keywords = [], depth } = scan(schema);
  const reason = stringAt(keywords, "type") === "object" ? await whyNotCompilable(schema, depth) : undefined;
  if (reason === undefined) return tool;
  notes.push(`outputSchema does not compile (${reason}), so it is left out`);
  return objectText(without(members, "outputSchema"));
}
