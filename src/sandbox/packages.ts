// Works out, from where a program lies, what else it needs to run. Too much would show the user's own files.
import path from "node:path";
import { hasEntry } from "../platform/files.js";
import { isInside } from "../platform/paths.js";
import { foldersAbove } from "../platform/real-path.js";

/** What a program in `PREFIX/bin` looks for in its prefix. */
const PREFIX_FOLDERS = ["lib", "lib64", "libexec", "share", "include"];
/** A prefix with one of these is a toolchain as a whole: a JDK, Go, a virtual environment, conda, Homebrew, Maven. */
const TOOLCHAIN_MARKS = ["release", "pkg/tool", "pyvenv.cfg", "conda-meta", "Cellar", "bin/m2.conf"];
const PROGRAM_FOLDER = /^(s?bin|shims|condabin)$/;
/** Every folder in one of these is one program's. */
const PROGRAM_STORES = ["/opt", "~/.local/share", "~/.local/opt", "~/.local/lib"];
/** How far above a script its package.json may lie. */
const MAX_PACKAGE_DEPTH = 3;

export interface UserFolders {
  readonly home: string;
  /** Where sessions work. A folder that holds one is no package. */
  readonly workplaces: readonly string[];
  /** Whether a project that is linked onto the PATH, as by `npm link`, may be shown. */
  readonly showsProjects: boolean;
}

/** The places that the programs in a folder of the PATH need. */
export function installOf(folder: string, around: UserFolders): string[] {
  // The gateway's own rg needs nothing else, and the packages beside it may be a host's private ones.
  if (/\/@vscode\/ripgrep[^/]*\/bin$/.test(folder)) return [folder];
  const modules = nodeModulesAround(folder);
  if (modules !== undefined) return [modules];
  if (holdsMuchElse(folder, around) || (isCheckout(folder) && !around.showsProjects)) return [];
  const prefix = path.dirname(folder);
  if (!PROGRAM_FOLDER.test(path.basename(folder))) return [folder];
  // ~/.local/share is where every program keeps the user's data.
  if (prefix === path.join(around.home, ".local")) return [folder, ...inFolder(prefix, ["lib", "libexec", "include"])];
  if (holdsMuchElse(prefix, around)) return [folder];
  // Version managers are often clones, so a dot folder's `.git` does not make it a project.
  if (isCheckout(prefix) && !prefix.startsWith(`${around.home}/.`) && !around.showsProjects) return [folder];
  const isWhole = path.basename(folder) === "shims" || TOOLCHAIN_MARKS.some((mark) => hasEntry(prefix, mark));
  return isWhole ? [prefix] : [folder, ...inFolder(prefix, PREFIX_FOLDERS)];
}

/** The package of a program that a link on the PATH leads to. */
export function packageOf(program: string, around: UserFolders): string[] {
  const folder = path.dirname(program);
  if (nodeModulesAround(folder) !== undefined) return installOf(folder, around);
  const above = [...foldersAbove(program)].filter((each) => !holdsMuchElse(each, around));
  const nodePackage = above.slice(0, MAX_PACKAGE_DEPTH).find((each) => hasEntry(each, "package.json"));
  if (projectAround(program, around.home) !== undefined) {
    if (!around.showsProjects) return [program];
    if (nodePackage === undefined && !PROGRAM_FOLDER.test(path.basename(folder))) return [program];
  }
  if (nodePackage !== undefined) return [nodePackage];
  const top = PROGRAM_FOLDER.test(path.basename(folder)) ? path.dirname(folder) : folder;
  const isInStore = storesOf(around).some((store) => isInside(store, top));
  if (isInStore && above.includes(top)) return [top];
  // A script may have been linked from ~/Downloads, or from beside a tool's own login.
  if (top === folder && path.dirname(folder) === around.home) return [program];
  return [program, ...installOf(folder, around)];
}

/** The package of a server's script, whose modules lie beside it. */
export function serverPackageOf(script: string, around: UserFolders): string[] {
  const above = [...foldersAbove(script)].filter((each) => !holdsMuchElse(each, around)).slice(0, MAX_PACKAGE_DEPTH);
  const project = above.find((each) => hasEntry(each, "pyproject.toml"));
  return [...packageOf(script, around), ...(project === undefined ? [] : [project])];
}

/** The checkout that holds a path. The home directory and its dot folders are no projects, even if git keeps them. */
export function projectAround(real: string, home: string): string | undefined {
  const checkout = [...foldersAbove(real)].find(isCheckout);
  return checkout === undefined || isInside(checkout, home) || checkout.startsWith(`${home}/.`) ? undefined : checkout;
}

/** Whether a folder is one of those that everything is kept in, such as the home directory or `/srv`. */
export function holdsMuchElse(folder: string, around: UserFolders): boolean {
  const { home, workplaces } = around;
  const shared = [home, ...workplaces, ...storesOf(around), ...inFolder(home, [".config", ".cache", ".local/state"])];
  return /^(\/var)?(\/(?!s?bin$)[^/]*)?$/.test(folder) || shared.some((place) => isInside(folder, place));
}

function storesOf({ home }: UserFolders): string[] {
  return PROGRAM_STORES.map((store) => store.replace(/^~/, () => home));
}

/** The outermost one, since a package's dependencies lie beside it. */
function nodeModulesAround(folder: string): string | undefined {
  return /^.*?\/node_modules(?=\/|$)/.exec(folder)?.[0];
}

/** On Apple silicon, Homebrew's prefix is a clone of Homebrew itself. */
function isCheckout(folder: string): boolean {
  return hasEntry(folder, ".git") && !(hasEntry(folder, "Cellar") && hasEntry(folder, "Library/Homebrew"));
}

function inFolder(folder: string, names: readonly string[]): string[] {
  return names.map((name) => path.join(folder, name));
}
