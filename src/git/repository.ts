import path from "node:path";
import { contentOf, foldersIn, hasEntry, isFolder } from "../platform/files.js";
import { isInside } from "../platform/paths.js";
import { foldersAbove, realPathIfThere, realPathOrSame } from "../platform/real-path.js";

const MAX_MODULE_FOLDERS = 1000;

/** A checkout and its git directories, as real paths. */
export interface Repository {
  /** The folder that holds `.git`. */
  readonly top: string;
  /** The git directory that all its worktrees share. */
  readonly common: string;
  /** This checkout's own git directory. For a main checkout or a submodule it is the same as `common`. */
  readonly own: string;
}

/** A linked worktree: its record in `worktrees`, and the folder that the record names, which may be gone. */
export interface Worktree {
  readonly record: string;
  readonly top: string | undefined;
}

/** The nearest folder, from this one up, that holds a `.git`. */
export function checkoutAround(folder: string): string | undefined {
  return [folder, ...foldersAbove(folder)].find((candidate) => hasEntry(candidate, ".git"));
}

/** Where git would look from `top`. A command may have written the pointers, so grant access only by `repositoryAt`. */
export function followPointers(top: string): Repository | undefined {
  const dotGit = path.join(top, ".git");
  const own = isFolder(dotGit) ? realPathIfThere(dotGit) : pointedTo(dotGit, /^gitdir: ([^\0]+)/);
  return own === undefined ? undefined : { top, own, common: commonOf(own) };
}

/** Git's own test of a folder with these entries. A bare repository has no name to know it by. */
export function looksLikeGitDirectory(has: (name: string) => boolean): boolean {
  return has("HEAD") && (has("objects") || has("commondir"));
}

export function commonOf(gitDirectory: string): string {
  return pointedTo(path.join(gitDirectory, "commondir")) ?? gitDirectory;
}

/** The repository at `top`. A command can write any `.git` file, so a git directory elsewhere must point back. */
export function repositoryAt(top: string): Repository | undefined {
  const found = followPointers(top);
  if (found === undefined) return undefined;
  const { own, common } = found;
  const isSubmodule = (): boolean => pointedTo(path.join(own, "config"), /^[ \t]*worktree = (.+)/m) === top;
  if (own === path.join(top, ".git") || isSubmodule()) return { top, own, common: own };
  // The session could have written a record that lies inside the checkout, so such a record proves nothing.
  return isRecordOf(common, own) && worktreeOf(own).top === top && !isInside(top, own) ? found : undefined;
}

/** Whether `directory` is where the repository at `common` keeps the record of a linked worktree. */
export function isRecordOf(common: string, directory: string): boolean {
  if (path.dirname(directory) !== path.join(common, "worktrees")) return false;
  return ["HEAD", "objects"].every((name) => hasEntry(common, name));
}

/** The records of a repository's linked worktrees. */
export function recordsIn(common: string): string[] {
  return foldersIn(path.join(common, "worktrees"));
}

/** The first `most` that are wanted. A host may have a thousand, and each takes several reads. */
export function linkedWorktrees(
  common: string,
  most: number,
  isWanted: (worktree: Worktree) => boolean = () => true,
): Worktree[] {
  const found: Worktree[] = [];
  for (const record of recordsIn(common)) {
    const worktree = worktreeOf(record);
    if (isWanted(worktree) && found.push(worktree) === most) break;
  }
  return found;
}

/** The git directories of a checkout's submodules, at any depth. */
export function submoduleDirectories(gitDirectory: string): string[] {
  const found: string[] = [];
  const pending = foldersIn(path.join(gitDirectory, "modules"));
  for (const folder of pending) {
    // A submodule's git directory lies under its name, which may have slashes.
    const isGitDirectory = hasEntry(folder, "HEAD");
    if (isGitDirectory) found.push(folder);
    const below = foldersIn(isGitDirectory ? path.join(folder, "modules") : folder);
    pending.push(...below.slice(0, Math.max(0, MAX_MODULE_FOLDERS - pending.length)));
  }
  return found;
}

function worktreeOf(record: string): Worktree {
  const named = namedIn(path.join(record, "gitdir"));
  const pointer = named === undefined ? "" : realPathOrSame(named);
  return { record, top: path.basename(pointer) === ".git" ? path.dirname(pointer) : undefined };
}

function pointedTo(file: string, pattern?: RegExp): string | undefined {
  const named = namedIn(file, pattern);
  return named === undefined ? undefined : realPathIfThere(named);
}

function namedIn(file: string, pattern = /^([^\0]+)/): string | undefined {
  const text = contentOf(file)?.toString() ?? "";
  const named = pattern.exec(text.replace(/(?<![\r\n])[\r\n]+$/, ""))?.[1];
  return named === undefined ? undefined : resolveFrom(path.dirname(file), named);
}

/** Like `path.resolve`, but leaves each `..` for the system to follow, since it may come after a link. */
export function resolveFrom(folder: string, named: string): string {
  return path.isAbsolute(named) ? named : `${folder}${path.sep}${named}`;
}
