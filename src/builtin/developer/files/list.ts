import { z } from "zod";
import { Page, pageInput } from "../../disk/page.js";
import { defineFileTool, onOneLine } from "./access.js";
import { GitIgnores, skippedNote } from "./git-ignores.js";
import { namePattern, patternHint, patternInput } from "./globs.js";
import { type Entry, walk } from "./walk.js";

const SUFFIXES = { file: "", directory: "/", symlink: " (link)", other: " (special)" };

export const listDirectory = defineFileTool({
  name: "list_directory",
  description: "List a directory, or find files by name with a pattern such as **/*.ts, which skips what git ignores.",
  effect: "reads",
  input: {
    path: z.string().optional(),
    pattern: patternInput,
    depth: z.int().min(1).optional().describe("Levels to list; 1 by default"),
    includeIgnored: z.boolean().optional(),
    ...pageInput,
  },
  async run(input, access) {
    const { pattern = "", includeIgnored } = input;
    // A pattern that names folders says how deep to look.
    const depth = input.depth ?? (pattern.includes("**") ? Infinity : pattern.split("/").length);
    const top = access.resolve(input.path || ".", "read");
    const { ignores } = includeIgnored || (!pattern && depth === 1) ? {} : await GitIgnores.above(top);
    const page = new Page<{ path: string; type: Entry["type"]; ignored?: true }>(input, access.call.pageLimit);
    const skipped: string[] = [];
    for await (const found of walk(top, access, { depth, ignores, pattern: namePattern(pattern || undefined) })) {
      const entry = { path: access.shown(found.real), type: found.type };
      if (!found.isIgnored || !pattern) {
        if (!page.add(found.isIgnored ? { ...entry, ignored: true } : entry)) break;
      } else if (skipped.length < 3) skipped.push(onOneLine(entry.path));
    }
    const lines = page.items.map(
      (item) => onOneLine(item.path) + SUFFIXES[item.type] + (item.ignored ? " (ignored)" : ""),
    );
    const within = Number.isFinite(depth) ? ` at depth ${depth} or less` : "";
    const deeper = input.depth === undefined && depth === 1 ? " Start it with **/ to look in every folder." : "";
    const hints = (patternHint(pattern) || deeper) + (skipped.length > 0 ? skippedNote(skipped) : "");
    const nothing = `Nothing matches the pattern${within}.${hints}`;
    return {
      text: page.text(lines, pattern ? nothing : "The directory is empty."),
      data: { entries: page.items, ...page.position, ...(skipped.length > 0 && { skippedIgnored: true }) },
    };
  },
});
