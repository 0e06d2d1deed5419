import { mkdirSync } from "node:fs";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { includedBy } from "../../git/includes.js";
import {
  linkedWorktrees,
  recordsIn,
  type Repository,
  repositoryAt,
  submoduleDirectories,
} from "../../git/repository.js";
import { trackedAmong } from "../../git/tracked.js";
import { attempt, entriesIn, exists, hasEntry, isFolder, statsOf } from "../../platform/files.js";
import { isInside } from "../../platform/paths.js";
import { realPathIfThere } from "../../platform/real-path.js";
import { IGNORE_FILES } from "../../policy/ignore-file.js";
import { MAX_WORKTREES, topOf } from "../../policy/places-repository.js";
import { nearbyFolders, type Site, type View } from "../view.js";

const MAX_PROTECTED_MODULES = 100;
const MAX_HOOKS = 64;
/** Each is a mount. What a command takes out of a further one stays in force, as for a tracked one. */
const MAX_PROTECTED_IGNORE_FILES = 128;
const INDEX_QUIET_MS = 100;
const INDEX_WAIT_TIMEOUT_MS = 10_000;
/** The main checkout's own files in the common directory. */
const MAIN_CHECKOUT_FILES = ["HEAD", "index", "config.worktree", "modules", "info/sparse-checkout"];
/** The other files there that a pinned session must not change under its siblings, besides the configuration and hooks. */
const SHARED_FILES = ["info/attributes", "info/exclude", "info/grafts", "objects/info/alternates"];

/** The tops of the checkouts that the session's roots lie in. */
export function sessionTops({ top, context }: Site): string[] {
  return [top, ...context.otherRoots.map((other) => topOf(other, context))];
}

/** The ignore files that bind the session, some of which may not exist. */
export function ignoreFilesOf(site: Site): string[] {
  const named = nearbyFolders(site).flatMap((folder) => IGNORE_FILES.map((name) => path.join(folder, name)));
  return [...new Set([...named, ...site.findings.ignoreFiles])];
}

/**
 * Makes read-only what decides the programs that the user's git runs, and the ignore files. A file that git tracks stays
 * writable, or a checkout would leave its old content in place. Returns the repositories that it guarded.
 */
export async function guardRepositories(view: View, site: Site): Promise<Repository[]> {
  const tops = sessionTops(site);
  const roots = [site.root, ...site.context.otherRoots];
  const isOurs = (place: string): boolean => roots.some((root) => isInside(root, place));
  const all = [...new Set([...tops, ...site.findings.checkouts])].flatMap((top) => repositoryAt(top) ?? []);
  const modules = all.flatMap(({ own }) => submoduleDirectories(own));
  const guarded = all.filter(({ top, common }) => {
    if (view.accessTo(common) !== "write") return false;
    // `git submodule update` rewrites each submodule's configuration, so those are checked afterwards instead.
    if (modules.includes(common)) return tops.includes(top);
    return tops.includes(top) || site.findings.firstCheckouts.includes(top) || !isOurs(common);
  });
  const unlessTracked = ignoreFilesOf(site).filter(exists).slice(0, MAX_PROTECTED_IGNORE_FILES);
  for (const { top, own, common } of guarded) {
    // What does not exist cannot be made read-only, and a new record needs its folder.
    for (const name of hasEntry(common, "HEAD") ? ["hooks", "worktrees"] : []) {
      if (!hasEntry(common, name)) attempt(() => mkdirSync(path.join(common, name)));
    }
    view.protect(path.join(common, "config"));
    unlessTracked.push(...includedBy(path.join(common, "config")), ...guardHooks(view, common));
    if (own !== common && tops.includes(top)) {
      for (const name of ["commondir", "gitdir"]) view.protect(path.join(own, name));
    }
    const ownsMainCheckout = isOurs(common) || guarded.some((each) => each.own === common);
    const isGranted = path.basename(common) === ".git" && view.accessTo(path.dirname(common)) === "write";
    if (!ownsMainCheckout && !isGranted) await guardMainCheckout(view, common, site.context.pinned);
    showSiblings(view, common);
  }
  for (const module of modules.slice(0, MAX_PROTECTED_MODULES)) {
    if (site.findings.firstCheckouts.includes(all.find(({ own }) => own === module)?.top ?? "")) {
      unlessTracked.push(...guardHooks(view, module));
    }
  }
  // The settings and hooks of an ancestor's repository may lead into a child's root.
  for (const { common } of site.context.ancestors.length > 0
    ? nearbyFolders(site).flatMap((top) => repositoryAt(top) ?? [])
    : [])
    unlessTracked.push(...includedBy(path.join(common, "config")), ...guardHooks(view, common));
  for (const top of tops) if (!isFolder(path.join(top, ".git"))) view.protect(path.join(top, ".git"));
  const files = unlessTracked.flatMap((file) => realPathIfThere(file) ?? []);
  const tracked = await trackedAmong(files.filter((file) => view.accessTo(file) === "write"));
  for (const file of files) if (!tracked.has(file)) view.protect(file);
  return guarded;
}

/** Makes a git directory's own hooks read-only, and returns those that are links, or lie in a linked folder. */
function guardHooks(view: View, gitDirectory: string): string[] {
  const hooks = path.join(gitDirectory, "hooks");
  const isLinked = statsOf(hooks)?.isSymbolicLink() ?? false;
  if (!isLinked) view.protect(hooks);
  const linked = entriesIn(hooks).filter((entry) => entry.isSymbolicLink() || (isLinked && entry.isFile()));
  const files = linked.slice(0, MAX_HOOKS).map(({ name }) => path.join(hooks, name));
  // A linked folder outside every checkout holds nothing that git could update.
  const folder = isLinked ? realPathIfThere(hooks) : undefined;
  if (folder !== undefined && (files.length === 0 || isInside(gitDirectory, folder))) view.protect(folder);
  return files;
}

/** The main checkout's own files lie in the common directory, which its linked worktrees must be able to write. */
async function guardMainCheckout(view: View, common: string, isPinned: boolean): Promise<void> {
  await untilQuiet(path.join(common, "index"));
  for (const name of [...MAIN_CHECKOUT_FILES, ...(isPinned ? SHARED_FILES : [])]) view.protect(path.join(common, name));
}

/** A file cannot be mounted while it keeps being replaced, as an index is during a rebase. */
async function untilQuiet(file: string): Promise<void> {
  const isFresh = (): boolean => Math.abs(Date.now() - Number(statsOf(file)?.ctimeMs ?? 0)) < INDEX_QUIET_MS;
  const deadline = Date.now() + INDEX_WAIT_TIMEOUT_MS;
  while (isFresh() && Date.now() < deadline) await sleep(INDEX_QUIET_MS / 4);
}

/** Without its `.git` file a hidden worktree looks deleted, and git keeps trying to prune it. */
function showSiblings(view: View, common: string): void {
  // With more than a sandbox can show, all the records are read-only, and some would look deleted anyway.
  if (view.accessTo(path.join(common, "worktrees")) !== "write" && recordsIn(common).length > MAX_WORKTREES) return;
  for (const { record, top } of linkedWorktrees(common, MAX_WORKTREES)) {
    const pointer = path.join(top ?? record, ".git");
    if (!exists(pointer) || view.accessTo(pointer) !== "hidden") continue;
    view.substitute(pointer, `gitdir: ${record}\n`, { incidental: true });
  }
}
