import { z } from "zod";
import { Page, pageInput } from "../disk/page.js";
import { type BuiltinServer, combineToolsets, type ToolCall } from "../server.js";
import { defineTool } from "../tool.js";
import { type Memory, wordsOf } from "./format.js";
import { MemoryStore } from "./store.js";
import { memoryText } from "./text.js";

const INSTRUCTIONS =
  "Memories last from one conversation to the next. Local ones belong to this project, and global ones to the user. " +
  "Retrieve category * when you start a task, and remember what the user wants kept, never secrets.";

const text = z.string().refine((value) => value.trim() !== "" && !value.includes("\0"), "must be text, and not empty");

const rememberMemory = defineTool({
  name: "remember_memory",
  description: "Save a note for later conversations: for this project, or with is_global for all of the user's.",
  effect: "adds",
  input: { category: z.string(), data: text, tags: z.array(text).optional(), is_global: z.boolean() },
  async run({ category, data, tags = [], is_global }, call: ToolCall) {
    await new MemoryStore(call, is_global, "write").add(category, { tags: tags.flatMap(wordsOf), data });
    return { text: `Remembered in '${category}'.`, data: { category } };
  },
});

const retrieveMemories = defineTool({
  name: "retrieve_memories",
  description: "Get the saved notes of a category, or of all with *.",
  effect: "reads",
  input: { category: z.string(), is_global: z.boolean(), offset: pageInput.offset },
  async run(input, call: ToolCall) {
    const store = new MemoryStore(call, input.is_global, "read");
    const page = new Page<Memory & { category: string }>(input, call.pageLimit);
    for (const category of await store.expand(input.category)) {
      const memories = await store.read(category);
      if (!memories.every(({ tags, data }) => page.add({ category, tags, data }, data.split("\n").length + 2))) break;
    }
    const lines = page.items.map((memory) => memoryText(memory.category, memory));
    return { text: page.text(lines, "There are no such memories."), data: { memories: page.items, ...page.position } };
  },
});

const removeMemoryCategory = defineTool({
  name: "remove_memory_category",
  description: "Delete a category of notes, or all with *.",
  effect: "destroys",
  input: { category: z.string(), is_global: z.boolean() },
  async run(input, call: ToolCall) {
    const store = new MemoryStore(call, input.is_global, "write");
    let removed = 0;
    for (const category of await store.expand(input.category)) if (await store.remove(category)) removed++;
    return { text: `Categories removed: ${removed}.`, data: { removed } };
  },
});

const removeSpecificMemory = defineTool({
  name: "remove_specific_memory",
  description: "Delete every note in a category that contains memory_content.",
  effect: "destroys",
  input: { category: z.string(), memory_content: text, is_global: z.boolean() },
  async run({ category, memory_content, is_global }, call: ToolCall) {
    const removed = await new MemoryStore(call, is_global, "write").removeMatching(category, memory_content);
    return { text: `Memories removed from '${category}': ${removed}.`, data: { removed } };
  },
});

export async function createServer(): Promise<BuiltinServer> {
  const tools = [rememberMemory, retrieveMemories, removeMemoryCategory, removeSpecificMemory];
  return combineToolsets(INSTRUCTIONS, [{ tools }]);
}
