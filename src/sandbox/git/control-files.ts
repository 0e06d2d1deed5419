import { isUtf8 } from "node:buffer";
import { existsSync } from "node:fs";
import path from "node:path";
import { pacer } from "../../async/time.js";
import { commonOf, followPointers, recordsIn, resolveFrom, submoduleDirectories } from "../../git/repository.js";
import { parseSettings, pathSetting, type Setting } from "../../git/settings.js";
import { gitlinksOf } from "../../git/tracked.js";
import { attempt, contentAtRealPath, stampOf, statsOf } from "../../platform/files.js";
import { expandHome, isInside } from "../../platform/paths.js";
import { realPathIfThere, routeOf } from "../../platform/real-path.js";
import { dependOnName, noteReadError } from "../../platform/remembered.js";
import type { Findings } from "../tree-scanner.js";

const MAX_INCLUDED_FILES = 64;
/** The only hook that `git status` runs. */
const STATUS_HOOK = "post-index-change";

/** One of the files through which `git status` can come to run a program, as it was at one moment. */
export interface ControlFile {
  readonly kind: "pointer" | "commondir" | "config" | "include" | "hook";
  /** The path by which git opens it, and what that leads to, if anything. */
  readonly named: string;
  readonly real: string | undefined;
  readonly stamp: string;
  /** This is `undefined` unless it is a regular file that is small enough to read. */
  readonly content: Buffer | undefined;
  /** The checkout from which git comes here. A bare repository has none. */
  readonly top: string | undefined;
  readonly gitDirectory: string;
}

export interface ControlFiles {
  /** By kind and named path. */
  readonly files: Map<string, ControlFile>;
  /** The `.git` of each nested repository whose path is not text, and so cannot be looked into. */
  readonly unreadable: Buffer[];
}

/** Finds the control files of every repository that a command could have changed, or led git to. */
export async function findControlFiles(
  tops: readonly string[],
  findings: Findings,
  canWrite: (real: string) => boolean,
): Promise<ControlFiles> {
  const controls: ControlFiles = { files: new Map(), unreadable: [] };
  const letOthersRun = pacer();
  const usersHooks = await pathSetting("core.hooksPath");
  const checkouts = new Set([...tops, ...findings.checkouts]);
  const seen = new Set<string>();
  const others = new Set(findings.gitDirectories);
  for (const top of checkouts) {
    await letOthersRun();
    const repository = followPointers(top);
    if (!canWrite(top) && !canWrite(repository?.own ?? top)) continue;
    if (repository?.own !== path.join(top, ".git")) add(controls, "pointer", path.join(top, ".git"), top, top);
    if (repository === undefined) continue;
    seen.add(repository.own);
    await addGitDirectory(controls, repository.own, top, usersHooks);
    others.add(repository.common);
    for (const name of await gitlinksOf(repository)) {
      const dotGit = Buffer.concat([Buffer.from(top + path.sep), name, Buffer.from("/.git")]);
      // A name that is not text cannot be remembered, so it is looked for each time.
      if (isUtf8(name)) dependOnName(dotGit.toString());
      else noteReadError(undefined);
      const nested = existsSync(dotGit) && isUtf8(name) ? realPathIfThere(path.join(top, name.toString())) : undefined;
      if (nested !== undefined) checkouts.add(nested);
      else if (existsSync(dotGit) && isInside(top, path.join(top, name.toString()))) controls.unreadable.push(dotGit);
    }
  }
  // These may have no checkout now, or one that the session cannot see.
  for (const directory of others) {
    if (!canWrite(directory)) continue;
    await letOthersRun();
    if (!seen.has(directory)) await addGitDirectory(controls, directory, undefined, usersHooks);
    for (const record of recordsIn(directory)) others.add(record);
    for (const module of submoduleDirectories(directory)) others.add(module);
  }
  return controls;
}

async function addGitDirectory(
  controls: ControlFiles,
  own: string,
  top: string | undefined,
  usersHooks: string | undefined,
): Promise<void> {
  const common = commonOf(own);
  add(controls, "commondir", path.join(own, "commondir"), top, own);
  const hookFolders = [path.join(common, "hooks"), ...(usersHooks === undefined ? [] : [usersHooks])];
  // `config.worktree` counts even while git ignores it, since a command may turn it on later.
  const files = [path.join(common, "config"), path.join(own, "config.worktree")];
  for (const [index, file] of files.entries()) {
    const content = add(controls, index < 2 ? "config" : "include", file, top, own)?.content;
    if (content === undefined || !/include|hookspath/i.test(content.toString("latin1"))) continue;
    for (const setting of (await parseSettings(content)) ?? []) {
      const named = expandHome(setting.value);
      if (setting.key === "core.hookspath") hookFolders.push(named);
      if (isInclude(setting) && files.length < MAX_INCLUDED_FILES) files.push(resolveFrom(path.dirname(file), named));
    }
  }
  for (const folder of hookFolders)
    add(controls, "hook", resolveFrom(top ?? own, `${folder}/${STATUS_HOOK}`), top, own);
}

function isInclude({ key }: Setting): boolean {
  return /^include(if\..*)?\.path$/s.test(key);
}

function add(
  { files }: ControlFiles,
  kind: ControlFile["kind"],
  named: string,
  top: string | undefined,
  gitDirectory: string,
): ControlFile | undefined {
  const name = `${kind} ${named}`;
  if (files.has(name)) return files.get(name);
  const stamp = stampOf(named);
  // A link that leads nowhere for the gateway may lead somewhere for git.
  if (stamp === "" && !leadsThroughProc(named)) return undefined;
  const real = realPathIfThere(named);
  const content = real === undefined ? undefined : contentAtRealPath(real);
  const control = { kind, named, real, stamp, content, top, gitDirectory };
  files.set(name, control);
  return control;
}

/** Whether git could find another folder by this name than the gateway does. */
export function cannotBeFollowed(from: string, folder: string): boolean {
  return folder.includes("\0") || folder.includes("\ufffd") || leadsThroughProc(resolveFrom(from, `${folder}/entry`));
}

/** Whether a path means something else to each process, as one through /proc/self/cwd does. */
export function leadsThroughProc(named: string): boolean {
  if (realPathIfThere(path.dirname(named)) === path.dirname(named) && !statsOf(named)?.isSymbolicLink()) return false;
  const route = attempt(() => routeOf(named));
  return route !== undefined && [route.real, ...route.aliases].some((step) => isInside("/proc", step));
}
