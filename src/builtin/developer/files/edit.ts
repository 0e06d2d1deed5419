import { z } from "zod";
import { defineFileTool } from "./access.js";
import { editFile, editInput } from "./change.js";
import { counted } from "./splices.js";

export const replaceInFile = defineFileTool({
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
    ...editInput,
  },
  run: (input, access) =>
    editFile(access, input, [input], ({ count, lines }) => ({
      text: `Replaced ${counted(count, "occurrence")}, from line ${lines[0]},`,
      data: { replacements: count, lines },
    })),
});

export const insertLines = defineFileTool({
  name: "insert_lines",
  description: "Insert whole lines into a file.",
  effect: "adds",
  input: {
    path: z.string(),
    afterLine: z.int().min(-1).describe("0 is the top, -1 the end"),
    content: z.string(),
    ...editInput,
  },
  run: (input, access) =>
    editFile(access, input, [input], () => {
      const linesInserted = input.content.replace(/\n$/, "").split("\n").length;
      return { text: `Inserted ${counted(linesInserted, "line")}`, data: { linesInserted } };
    }),
});

export const deleteLines = defineFileTool({
  name: "delete_lines",
  description: "Delete lines startLine to endLine of a file, both included.",
  effect: "destroys",
  input: {
    path: z.string(),
    startLine: z.int().min(1),
    endLine: z.int().min(1),
    ...editInput,
  },
  run: (input, access) =>
    editFile(access, input, [{ ...input, content: "" }], () => {
      const linesDeleted = input.endLine - input.startLine + 1;
      return { text: `Deleted ${counted(linesDeleted, "line")}`, data: { linesDeleted } };
    }),
});
