import { existsSync, readdirSync } from "node:fs";
import { homedir } from "node:os";
import path from "node:path";
import { isInside } from "../platform/paths.js";
import { foldersOnPath } from "../platform/programs.js";
import { realPathIfThere } from "../policy/real-path.js";
import { statsOf, type View } from "./view.js";

/** What a program in `PREFIX/bin` looks for in its prefix. */
const PREFIX_FOLDERS = ["lib", "lib64", "libexec", "share", "include"];
/** A prefix with one of these is a toolchain as a whole: a JDK, Go, a virtual environment, conda, a version manager. */
const TOOLCHAIN_MARKS = ["release", "pkg/tool", "pyvenv.cfg", "conda-meta", "versions", "installs", "Cellar"];
/** Dot folders of the home directory that hold far more than one tool. */
const SHARED_FOLDERS = [".local", ".config", ".cache"];
const MOST_REMEMBERED = 256;

const linkedFolders = new Map<string, { changed: bigint | undefined; folders: string[] }>();

interface Limits {
  /** Places that stay closed, whatever is on the PATH. */
  readonly closed: readonly string[];
  /** Where sessions work. A link there may be a command's doing, and is not followed to a hidden place. */
  readonly workplaces: readonly string[];
}

/** Keeps the programs on the PATH working where they are installed in a hidden place. */
export function revealInstalls(view: View, env: Readonly<NodeJS.ProcessEnv>, { closed, workplaces }: Limits): void {
  const home = realPathIfThere(homedir()) ?? homedir();
  const reveal = (place: string): void => {
    if (!closed.some((secret) => isInside(secret, place))) view.reveal(place);
  };
  const revealInstall = (folder: string): void => {
    if (view.accessTo(folder) !== "hidden") return;
    for (const place of installOf(folder, home)) if (!workplaces.some((work) => isInside(place, work))) reveal(place);
  };
  const isTrusted = (folder: string): boolean =>
    view.accessTo(folder) !== "write" &&
    (isInside(`${home}/bin`, folder) ||
      folder.startsWith(`${home}/.`) ||
      !workplaces.some((work) => isInside(work, folder)));

  for (const named of new Set([...foldersOnPath(env), path.dirname(process.execPath)])) {
    const folder = realPathIfThere(named);
    if (folder === undefined || (folder !== named && !isTrusted(named))) continue;
    revealInstall(folder);
    view.keepLink(named, folder);
    if (isTrusted(folder)) for (const linked of foldersLinkedFrom(folder)) revealInstall(linked);
  }
}

/** The places that the programs in `folder` need, outermost first. */
function installOf(folder: string, home: string): string[] {
  const [first = ""] = path.relative(home, folder).split(path.sep);
  if (/^\.[^.]/.test(first) && !SHARED_FOLDERS.includes(first)) {
    return [path.join(home, first), ...(first === ".cargo" ? [path.join(home, ".rustup")] : [])];
  }
  const packages = /^.*?\/node_modules(?=\/|$)/.exec(folder)?.[0];
  if (packages !== undefined) return [packages];
  const prefix = path.dirname(folder);
  if (!/^(s?bin|shims|condabin)$/.test(path.basename(folder)) || prefix === home) return [folder];
  if (TOOLCHAIN_MARKS.some((mark) => existsSync(path.join(prefix, mark))) && !isProject(prefix, home)) return [prefix];
  // ~/.local/share is where every program keeps the user's data.
  const siblings = prefix === path.join(home, ".local") ? ["lib", "share/uv/python"] : PREFIX_FOLDERS;
  return [folder, ...siblings.map((name) => path.join(prefix, name))];
}

function isProject(prefix: string, home: string): boolean {
  return existsSync(path.join(prefix, ".git")) && !prefix.startsWith(`${home}/.`);
}

/** The other folders that the links in `folder` lead to, as pipx and `npm link` make them. */
function foldersLinkedFrom(folder: string): string[] {
  const changed = statsOf(folder)?.ctimeNs;
  const known = linkedFolders.get(folder);
  if (known && known.changed === changed) return known.folders;
  const folders = new Set<string>();
  try {
    for (const entry of readdirSync(folder, { withFileTypes: true })) {
      const target = entry.isSymbolicLink() ? realPathIfThere(path.join(folder, entry.name)) : undefined;
      if (target !== undefined && path.dirname(target) !== folder) folders.add(path.dirname(target));
    }
  } catch {
    // A folder that cannot be listed has no links to follow.
  }
  if (linkedFolders.size >= MOST_REMEMBERED) linkedFolders.clear();
  linkedFolders.set(folder, { changed, folders: [...folders] });
  return [...folders];
}
