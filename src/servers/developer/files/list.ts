import { z } from "zod";
import { Page, pageInput } from "../../disk/page.js";
import type { CallContext } from "../../server.js";
import { defineTool } from "../../tool.js";
import { Locator, onOneLine } from "./locate.js";
import { namePattern, patternInput } from "./name-pattern.js";
import { type Entry, walk } from "./walk.js";

const SUFFIXES = { file: "", directory: "/", symlink: " (link)", other: " (special)" };

export const listDirectory = defineTool({
  name: "list_directory",
  description: "List a directory, by default the working directory. To find files by name, give a pattern and a depth.",
  effect: "reads",
  input: {
    path: z.string().optional(),
    pattern: patternInput,
    depth: z.int().min(1).optional().describe("Levels to list; 1 by default"),
    ...pageInput,
  },
  async run(input, context: CallContext) {
    const { pattern = "" } = input;
    // A pattern that names folders says how deep to look.
    const depth = input.depth ?? (pattern.includes("**") ? Number.POSITIVE_INFINITY : pattern.split("/").length);
    const locator = new Locator(context);
    const top = locator.resolve(input.path || ".", "read");
    const matches = namePattern(pattern, top);
    const page = new Page<{ path: string; type: Entry["type"] }>(input);
    for await (const { real, type } of walk(top, depth, locator, context.signal)) {
      if (matches(real) && !page.add({ path: locator.shown(real), type })) break;
    }
    const lines = page.items.map(({ path, type }) => onOneLine(path) + SUFFIXES[type]);
    const within = Number.isFinite(depth) ? ` at depth ${depth} or less` : "";
    return {
      text: page.text(lines, pattern ? `Nothing matches the pattern${within}.` : "The directory is empty."),
      data: { entries: page.items, ...page.position },
    };
  },
});
