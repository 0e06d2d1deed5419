import { type Dirent, readdirSync, type Stats, statSync } from "node:fs";
import { readdir } from "node:fs/promises";
import path from "node:path";
import { pacer } from "../../../async/time.js";
import { inDirectory } from "../../disk/open.js";
import type { FileAccess } from "./access.js";
import { type GitIgnores, RULE_NAMES } from "./git-ignores.js";
import { type Globs, namePattern } from "./globs.js";

/** A folder of this size holds a few thousand names. Listing a smaller one costs less than handing it to a thread. */
const MAX_INLINE_FOLDER_BYTES = 128 << 10;

export interface Entry {
  readonly real: string;
  readonly type: "file" | "directory" | "symlink" | "other";
}

interface Scope {
  readonly depth: number;
  readonly pattern: Globs;
  readonly ignores: GitIgnores | undefined;
}

interface Found extends Entry {
  /** It is given whether or not it matches, and is not entered. */
  readonly isIgnored: boolean;
}

interface Pending {
  readonly folder: string;
  readonly entry: Dirent;
  readonly scope: Scope;
}

export function typeOf(entry: Dirent | Stats): Entry["type"] {
  if (entry.isFile()) return "file";
  if (entry.isDirectory()) return "directory";
  return entry.isSymbolicLink() ? "symlink" : "other";
}

/** What matches below a directory and is shown by the policy, by name and depth first. It enters neither links nor `.git`. */
export async function* walk(top: string, access: FileAccess, options: Partial<Scope> = {}): AsyncGenerator<Found> {
  const { depth = Infinity, pattern = namePattern(), ignores } = options;
  const pause = pacer(access.call.signal);
  const stack = await pendingIn(top, { depth, pattern, ignores });
  for (let next = stack.pop(); next; next = stack.pop()) {
    await pause();
    const { folder, entry, scope } = next;
    const { name } = entry;
    const isDirectory = entry.isDirectory();
    const isMatch = scope.pattern.matches(name, isDirectory);
    const inner = isDirectory && scope.depth > 1 && name !== ".git" ? scope.pattern.inside(name) : undefined;
    const real = folder.endsWith(path.sep) ? folder + name : folder + path.sep + name;
    if (!(isMatch || inner?.steps.length) || !access.shows(real, isDirectory)) continue;
    const isIgnored = scope.ignores?.has(name, isDirectory) ?? false;
    if (isMatch || isIgnored) yield { real, type: typeOf(entry), isIgnored };
    if (isIgnored || !inner?.steps.length) continue;
    // A folder that is closed, or gone by now, does not spoil the rest.
    const below = { depth: scope.depth - 1, pattern: inner, ignores: scope.ignores?.inside(name) };
    for (const pending of await pendingIn(real, below).catch(() => [])) stack.push(pending);
  }
}

export async function entriesOf(real: string): Promise<Entry[]> {
  return (await list(real)).map((entry) => ({ real: path.join(real, entry.name), type: typeOf(entry) }));
}

/** A folder's subfolders and matches, with the first name last. */
async function pendingIn(folder: string, inherited: Scope): Promise<Pending[]> {
  const entries = await list(folder);
  const rules = entries.filter(({ name }) => name.startsWith(".") && RULE_NAMES.has(name)).map(({ name }) => name);
  const scope =
    rules.length === 0
      ? inherited
      : { ...inherited, ignores: inherited.ignores?.withFilesOf(folder, (name) => rules.includes(name)) };
  return entries
    .filter((entry) => entry.isDirectory() || scope.pattern.matches(entry.name, false))
    .sort((a, b) => (a.name < b.name ? 1 : -1))
    .map((entry) => ({ folder, entry, scope }));
}

function list(real: string): Promise<Dirent[]> {
  return inDirectory(real, async (directory) => {
    const held = directory.at("");
    const isSmall = statSync(held).size <= MAX_INLINE_FOLDER_BYTES;
    const entries = isSmall ? readdirSync(held, { withFileTypes: true }) : await readdir(held, { withFileTypes: true });
    directory.confirm();
    return entries;
  });
}
