import type { Toolset } from "../../server.js";
import { deleteLines, insertLines, replaceInFile } from "./edit.js";
import { createDirectory, deleteEntry, move } from "./entries.js";
import { getFileInfo } from "./info.js";
import { listDirectory } from "./list.js";
import { applyPatch } from "./patch/index.js";
import { readFile } from "./read.js";
import { searchFiles } from "./search.js";
import { writeFile } from "./write.js";

export function createToolset(): Toolset {
  return {
    tools: [
      readFile,
      writeFile,
      replaceInFile,
      applyPatch,
      insertLines,
      deleteLines,
      listDirectory,
      searchFiles,
      getFileInfo,
      createDirectory,
      move,
      deleteEntry,
    ],
  };
}
