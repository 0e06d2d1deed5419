import { homedir } from "node:os";
import path from "node:path";
import { FifoMap } from "toad-cache";
import { includedBy } from "../git/includes.js";
import { looksLikeGitDirectory } from "../git/repository.js";
import { hasEntry } from "../platform/files.js";
import { foldName } from "../platform/names.js";
import { configHome, isInside } from "../platform/paths.js";
import { DiskView, Remembered } from "../platform/remembered.js";
import type { CallContext } from "./context.js";
import { IGNORE_FILES } from "./ignore-file.js";
import { foldersAbove, readableNamesIn, realPathOrSame, realPathsIn } from "../platform/real-path.js";

const MAX_FOLDERS = 20_000;
const usersSettings = new Remembered<string[]>(16);
const linkedSettings = new Remembered<string[]>(2000);

/** The names in a git directory that decide what git runs, or where it looks for that. */
const GIT_CONTROLS = ["config", "config.worktree", "hooks", "commondir", "gitdir"];

/** The files that a session may read and not change, even inside its root. Make a new one for each call. */
export class Protections {
  readonly #context: CallContext;
  readonly #disk: DiskView;
  readonly #linked = new FifoMap<string[]>(MAX_FOLDERS);
  #settings: string[] | undefined;

  constructor(context: CallContext, disk = new DiskView()) {
    this.#context = context;
    this.#disk = disk;
  }

  /** Why no tool may change this path. Letter case never matters, since the disk may ignore it. */
  whyFixed(absolutePath: string): string | undefined {
    const folded = foldName(absolutePath);
    const names = folded.split(path.sep);
    if (names.some((name) => IGNORE_FILES.includes(name))) return "is an ignore file, which only the user may change";
    if (isGitControl(absolutePath, names))
      return "is part of git's hooks or configuration, which only the user may change";
    const { root, configFile } = this.#context;
    const folder = path.dirname(absolutePath);
    this.#settings ??= usersSettings.get(
      `${configFile}\0${this.#disk.userFolders}`,
      () => userSettings(configFile),
      this.#disk,
    );
    const holdsIt = (place: string): boolean => isInside(place, folded);
    const isSettings =
      this.#settings.some(holdsIt) ||
      this.#linkedFrom(folder).some(holdsIt) ||
      (root !== undefined && !isInside(root, folder) && this.#linkedFrom(root).some(holdsIt));
    return isSettings ? "is configuration, which only the user may change" : undefined;
  }

  /** The real paths of the settings in a folder and above it: each may be a link to a file with an ordinary name. */
  #linkedFrom(folder: string): string[] {
    const known = this.#linked.get(folder);
    if (known) return known;
    // A walk comes to each folder once, from its parent, so only where it starts is worth keeping for later calls.
    const above = this.#linked.get(path.dirname(folder));
    const linked = above
      ? [...above, ...settingsOf(folder)]
      : linkedSettings.get(
          `${folder}\0${this.#disk.userFolders}`,
          () => [folder, ...foldersAbove(folder)].flatMap(settingsOf),
          this.#disk,
        );
    this.#linked.set(folder, linked);
    return linked;
  }
}

function settingsOf(folder: string): string[] {
  return [...IGNORE_FILES, ".git/config"]
    .filter((name) => hasEntry(folder, name))
    .map((name) => path.join(folder, name))
    .flatMap((file) => (path.basename(file) === "config" ? [file, ...gitControlsBeside(file)] : file))
    .map((file) => foldName(realPathOrSame(file)));
}

/** The files that a repository's configuration includes, and the scripts that its hooks are links to. */
function gitControlsBeside(configFile: string): string[] {
  const hooks = path.join(configFile, "../hooks");
  const names = readableNamesIn(hooks).filter((name) => !name.endsWith(".sample"));
  return [...includedBy(configFile), hooks, ...names.map((name) => path.join(hooks, name))];
}

function userSettings(configFile: string | undefined): string[] {
  return [
    ...(configFile === undefined ? [] : [configFile, realPathOrSame(configFile)]),
    ...realPathsIn(configHome(), ["workgate/gateway.config.json", "git/config"]),
    ...realPathsIn(homedir(), [".gitconfig"]),
  ].map(foldName);
}

function isGitControl(absolutePath: string, names: string[]): boolean {
  // The second is the one hook that `git status` runs, and core.hooksPath may name any folder.
  if (names.at(-1) === ".git" || names.at(-1) === "post-index-change") return true;
  // Submodules and linked worktrees keep their git directories inside the main one, under any name.
  const inNested = (index: number): boolean =>
    names
      .slice(0, index)
      .join("/")
      .search(/\/\.git\/(modules|worktrees)\//) >= 0;
  return names.some((name, index) => {
    const folder = (): string => absolutePath.split(path.sep).slice(0, index).join(path.sep);
    if (name === "head" || name === "objects") return completesGitDirectory(folder(), name);
    return GIT_CONTROLS.includes(name) && (names[index - 1] === ".git" || inNested(index) || isGitDirectory(folder()));
  });
}

/** A git directory could be built with its configuration first, while nothing yet marks it as one. */
function completesGitDirectory(directory: string, name: "head" | "objects"): boolean {
  const has = (entry: string): boolean => hasEntry(directory, entry);
  if (isGitDirectory(directory)) return false;
  return name === "head" ? has("commondir") || (has("objects") && has("config")) : has("HEAD") && has("config");
}

function isGitDirectory(directory: string): boolean {
  return looksLikeGitDirectory((name) => hasEntry(directory, name));
}
