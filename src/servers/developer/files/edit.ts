import { z } from "zod";
import type { CallContext } from "../../server.js";
import { defineTool } from "../../tool.js";
import { editFile, safeguardInput } from "./change.js";
import { linesOf, replacements } from "./replacement.js";
import { counted, insertion, lineReplacement } from "./splices.js";

export const replaceInFile = defineTool({
  name: "replace_in_file",
  description:
    "Replace text in a file. search must match exactly, and only once unless replaceAll. Line endings and encoding are kept.",
  effect: "destroys",
  input: {
    path: z.string(),
    search: z.string().min(1),
    replace: z.string(),
    replaceAll: z.boolean().optional(),
    regex: z.boolean().optional().describe("search is a JavaScript regex; $1 in replace is its first group"),
    ...safeguardInput,
  },
  run: (input, context: CallContext) =>
    editFile(input, context, async (file) => {
      const splices = await replacements(file, input, context);
      const starts = splices.map(({ start }) => start);
      const lines = linesOf(file, starts);
      const summary = `Replaced ${counted(splices.length, "occurrence")}, from line ${lines[0]},`;
      return { splices, summary, data: { replacements: splices.length, lines } };
    }),
});

export const insertLines = defineTool({
  name: "insert_lines",
  description: "Insert whole lines into a file.",
  effect: "adds",
  input: {
    path: z.string(),
    afterLine: z.int().min(-1).describe("0 is the top, -1 the end"),
    content: z.string(),
    ...safeguardInput,
  },
  run: (input, context: CallContext) =>
    editFile(input, context, (file) => {
      const linesInserted = input.content.replace(/\n$/, "").split("\n").length;
      const splices = [insertion(file, input.afterLine, input.content)];
      return { splices, summary: `Inserted ${counted(linesInserted, "line")}`, data: { linesInserted } };
    }),
});

export const deleteLines = defineTool({
  name: "delete_lines",
  description: "Delete lines startLine to endLine of a file, both included.",
  effect: "destroys",
  input: { path: z.string(), startLine: z.int().min(1), endLine: z.int().min(1), ...safeguardInput },
  run: (input, context: CallContext) =>
    editFile(input, context, (file) => {
      const linesDeleted = input.endLine - input.startLine + 1;
      const splices = [lineReplacement(file, input.startLine, input.endLine, "")];
      return { splices, summary: `Deleted ${counted(linesDeleted, "line")}`, data: { linesDeleted } };
    }),
});
