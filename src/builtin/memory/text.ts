// Memories as a model is shown them.
import type { CallContext } from "../../policy/context.js";
import type { Memory } from "./format.js";
import { MemoryStore } from "./store.js";

const HEADING = "The user's global memories follow. Keep them in mind, and bring one up only where it matters.";
const MORE = "[There are more: call retrieve_memories with category * and is_global true.]";

export function memoryText(category: string, { tags, data }: Memory): string {
  return `[${[category, ...tags].join(" #")}]\n${data}\n`;
}

/** As many whole global memories as fit in `maxChars`, for an agent's instructions. Gives nothing if there are none. */
export async function globalMemoriesText(
  context: CallContext,
  maxChars: number,
  signal: AbortSignal,
): Promise<string | undefined> {
  const store = new MemoryStore({ context, signal }, true, "read");
  const shown: string[] = [];
  let room = maxChars - HEADING.length - MORE.length - 2;
  let hasMore = false;
  for (const category of await store.expand("*")) {
    // One file that cannot be read must not hide the others, and the tool says what is wrong with it.
    const memories = await store.read(category).catch(() => undefined);
    hasMore ||= memories === undefined;
    for (const memory of memories ?? []) {
      const text = memoryText(category, memory);
      if (text.length < room) {
        shown.push(text);
        room -= text.length + 1;
      } else hasMore = true;
    }
  }
  if (shown.length === 0 && !hasMore) return undefined;
  return [HEADING, ...shown, ...(hasMore ? [MORE] : [])].join("\n").trimEnd();
}
