import type { Dirent, Stats } from "node:fs";
import { readdir } from "node:fs/promises";
import path from "node:path";
import type { PathPolicy } from "../../../policy/paths.js";
import { pacer } from "../../../time.js";
import { inDirectory } from "../../disk/open.js";

export interface Entry {
  readonly real: string;
  readonly type: "file" | "directory" | "symlink" | "other";
}

export function typeOf(entry: Dirent | Stats): Entry["type"] {
  if (entry.isFile()) return "file";
  if (entry.isDirectory()) return "directory";
  return entry.isSymbolicLink() ? "symlink" : "other";
}

/** What the policy shows below a directory, by name and depth first. It enters neither links nor `.git`. */
export async function* walk(
  top: string,
  depth: number,
  policy: PathPolicy,
  signal: AbortSignal,
): AsyncGenerator<Entry> {
  const pause = pacer(signal);
  async function* below(entries: Entry[], levels: number): AsyncGenerator<Entry> {
    for (const entry of entries) {
      await pause();
      const isDirectory = entry.type === "directory";
      if (!policy.shows(entry.real, isDirectory)) continue;
      yield entry;
      if (!isDirectory || levels === 1 || path.basename(entry.real) === ".git") continue;
      // A folder that is closed, or gone by now, does not spoil the rest.
      yield* below(await entriesOf(entry.real).catch(() => []), levels - 1);
    }
  }
  yield* below(await entriesOf(top), depth);
}

export function entriesOf(real: string): Promise<Entry[]> {
  return inDirectory(real, async (directory) => {
    const entries = await readdir(directory.at(""), { withFileTypes: true });
    directory.confirm();
    return entries
      .sort((a, b) => (a.name < b.name ? -1 : 1))
      .map((entry) => ({ real: path.join(real, entry.name), type: typeOf(entry) }));
  });
}
