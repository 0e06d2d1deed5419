import { existsSync, mkdirSync, readdirSync } from "node:fs";
import path from "node:path";
import { isInside } from "../platform/paths.js";
import type { Confinement } from "../policy/confinement.js";
import { GIT_CONTROLS } from "../policy/protected.js";
import { foldersAbove, realPathIfThere } from "../policy/real-path.js";
import { smallText, statsOf, type View } from "./view.js";

const MOST_SIBLINGS = 100;
const MOST_MODULE_FOLDERS = 100;

/** Git cannot record an upstream here, and must not tidy away what belongs to worktrees that it cannot see. */
const SETTINGS = {
  "push.default": "current",
  "gc.auto": "0",
  "gc.reflogExpire": "never",
  "gc.reflogExpireUnreachable": "never",
};

interface Repository {
  /** The git directory that all its worktrees share. */
  readonly common: string;
  /** This checkout's own, which for a main checkout is the same. */
  readonly own: string;
}

/** The top of the repository that the session may commit to, else its root. */
export function topOf(root: string, { pinned, allowedPaths }: Confinement): string {
  const top = pinned ? root : [root, ...foldersAbove(root)].find((folder) => existsSync(path.join(folder, ".git")));
  return top !== undefined && (allowedPaths?.some((allowed) => isInside(allowed, top)) ?? true) ? top : root;
}

/** Lets git work in the checkout at `top`, wherever its git directory is. */
export function openRepository(view: View, top: string, access: "write" | "read"): void {
  const repository = repositoryAt(top);
  if (repository === undefined) return;
  const { common, own } = repository;
  if (access === "read") view.reveal(common);
  else if (view.accessTo(common) !== "write") view.show(common, "write");
  // What does not exist cannot be made read-only.
  if (access === "write") for (const name of ["hooks", "worktrees"]) makeFolder(path.join(common, name));
  protectGitDirectory(view, common);
  if (own !== common && access === "write") {
    view.show(own, "write");
    protectGitDirectory(view, own);
  }
  showSiblings(view, common);
}

/** Makes the hooks and configuration of the checkout at `top` read-only, and shows nothing new. */
export function protectRepository(view: View, top: string): void {
  const dotGit = path.join(top, ".git");
  if (statsOf(dotGit)?.isFile()) view.protect(dotGit);
  else protectGitDirectory(view, dotGit);
}

/** `env` with the settings that git needs in a sandbox, after any that it already holds. */
export function withGitSettings(env: Readonly<NodeJS.ProcessEnv>): NodeJS.ProcessEnv {
  const result = { ...env };
  let count = Number(env.GIT_CONFIG_COUNT) || 0;
  for (const [key, value] of Object.entries(SETTINGS)) {
    result[`GIT_CONFIG_KEY_${count}`] = key;
    result[`GIT_CONFIG_VALUE_${count++}`] = value;
  }
  return { ...result, GIT_CONFIG_COUNT: String(count) };
}

/** A command can write any `.git` file, so a git directory elsewhere counts only if it points back. */
function repositoryAt(top: string): Repository | undefined {
  const dotGit = path.join(top, ".git");
  if (statsOf(dotGit)?.isDirectory()) return { common: dotGit, own: dotGit };
  const own = pointedTo(dotGit, /^gitdir: (.+)/);
  if (own === undefined) return undefined;
  if (pointedTo(path.join(own, "config"), /^\s*worktree = (.+)/m) === top) return { common: own, own };
  const common = pointedTo(path.join(own, "commondir"));
  if (common === undefined || !["HEAD", "objects"].every((name) => existsSync(path.join(common, name))))
    return undefined;
  const isRegistered = path.dirname(own) === path.join(common, "worktrees");
  const pointsBack = pointedTo(path.join(own, "gitdir")) === dotGit;
  // A record inside the checkout is the session's own work, and vouches for nothing around it.
  return isRegistered && pointsBack && !isInside(top, own) ? { common, own } : undefined;
}

function pointedTo(file: string, pattern = /^(.+)/): string | undefined {
  const named = pattern.exec(smallText(file) ?? "")?.[1];
  return named === undefined ? undefined : realPathIfThere(path.resolve(path.dirname(file), named));
}

function protectGitDirectory(view: View, directory: string): void {
  const pending = [directory];
  for (const folder of pending) {
    const isGitDirectory = folder === directory || existsSync(path.join(folder, "HEAD"));
    if (isGitDirectory) for (const name of [...GIT_CONTROLS, "worktrees"]) view.protect(path.join(folder, name));
    // A submodule's git directory lies under its name, which may have slashes.
    const below = isGitDirectory ? path.join(folder, "modules") : folder;
    pending.push(...foldersIn(below).slice(0, MOST_MODULE_FOLDERS - pending.length));
  }
}

/** Without its `.git` file a hidden worktree looks deleted, and git keeps trying to prune it. */
function showSiblings(view: View, common: string): void {
  for (const record of foldersIn(path.join(common, "worktrees")).slice(0, MOST_SIBLINGS)) {
    const pointer = pointedTo(path.join(record, "gitdir"));
    if (pointer === undefined || path.basename(pointer) !== ".git" || view.accessTo(pointer) !== "hidden") continue;
    view.substitute(pointer, `gitdir: ${record}\n`, { incidental: true });
  }
}

function foldersIn(directory: string): string[] {
  try {
    const entries = existsSync(directory) ? readdirSync(directory, { withFileTypes: true }) : [];
    return entries.filter((entry) => entry.isDirectory()).map(({ name }) => path.join(directory, name));
  } catch {
    return [];
  }
}

function makeFolder(folder: string): void {
  try {
    if (!statsOf(folder) && existsSync(path.join(folder, "../HEAD"))) mkdirSync(folder);
  } catch {
    // Then a command cannot make it either.
  }
}
