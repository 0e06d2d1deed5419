import { closeSync, fstatSync, openSync } from "node:fs";
import path from "node:path";
import { errnoOf } from "../../../errors.js";
import {
  descriptorPath,
  hasDescriptorPaths,
  type HeldDirectory,
  holdDirectory,
} from "../../../platform/held-directory.js";
import { SAFE_OPEN_FLAGS } from "../../disk/open.js";
import { ripgrep, type Run } from "./ripgrep.js";

const LIMITS = ["--max-columns=500", "--max-columns-preview", "--no-mmap"];
const FORMAT = ["--null", "--with-filename", "--line-number", "--no-heading", "--no-context-separator", "--threads=1"];
const FIRST_DESCRIPTOR = 3;

export interface FoundLine {
  readonly real: string;
  readonly line: number;
  readonly text: string;
  /** False for a line of context. */
  readonly isMatch: boolean;
}

/**
 * The lines that ripgrep finds in some files, in their order. It is handed files that were opened here, so no link
 * that is swapped in can show it another. Without /proc it gets their names, and their directories are checked after.
 */
export async function* linesIn(
  files: readonly string[],
  args: readonly string[],
  run: Run,
): AsyncGenerator<FoundLine[]> {
  const directories = new Map<string, HeldDirectory>();
  const opened: { real: string; descriptor: number }[] = [];
  try {
    for (const real of files) {
      const descriptor = openIfRegular(real, directories);
      if (descriptor !== undefined) opened.push({ real, descriptor });
    }
    if (opened.length === 0) return;
    const byDescriptor = hasDescriptorPaths();
    const names = new Map(
      opened.map(({ real }, index) => [byDescriptor ? descriptorPath(FIRST_DESCRIPTOR + index) : real, real]),
    );
    const descriptors = byDescriptor ? opened.map(({ descriptor }) => descriptor) : [];
    let unfinished = "";
    for await (const chunk of ripgrep([...args, ...FORMAT, ...LIMITS, "--", ...names.keys()], {
      ...run,
      descriptors,
    })) {
      for (const directory of directories.values()) directory.confirm();
      const output = unfinished + chunk;
      const found: FoundLine[] = [];
      let parsed = 0;
      for (const [record, name = "", line, kind, text = ""] of output.matchAll(/([^\0]*)\0(\d+)([:-])([^\n]*)\n/gy)) {
        parsed += record.length;
        // A notice about a binary file is a line with no NUL, and so comes out in front of the next name.
        const real = names.get(name) ?? names.get(name.slice(name.lastIndexOf("\n") + 1));
        if (real) found.push({ real, line: Number(line), text: text.replace(/\r$/, ""), isMatch: kind === ":" });
      }
      unfinished = output.slice(parsed);
      yield found;
    }
  } finally {
    for (const { descriptor } of opened) closeSync(descriptor);
    for (const directory of directories.values()) directory.close();
  }
}

/** A file that has gone, or is no longer what it was, is left out. */
function openIfRegular(real: string, directories: Map<string, HeldDirectory>): number | undefined {
  try {
    const parent = path.dirname(real);
    const directory = directories.get(parent) ?? holdDirectory(parent);
    directories.set(parent, directory);
    const descriptor = openSync(directory.at(path.basename(real)), SAFE_OPEN_FLAGS);
    if (fstatSync(descriptor).isFile()) return descriptor;
    closeSync(descriptor);
  } catch (error) {
    if (errnoOf(error) === "EMFILE") throw error;
  }
  return undefined;
}
