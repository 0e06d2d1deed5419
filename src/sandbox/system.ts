// What every command sees of the machine: the operating system's programs, libraries and public settings.
import { mkdirSync, rmSync, symlinkSync } from "node:fs";
import { homedir } from "node:os";
import path from "node:path";
import { digestOf } from "../digest.js";
import { attempt, statsOf } from "../platform/files.js";
import { isInside } from "../platform/paths.js";
import { entryAt, linksOnTheWay, readableNamesIn, realPathIfThere } from "../platform/real-path.js";
import type { CallContext } from "../policy/context.js";
import type { Places } from "../policy/places.js";
import type { View } from "./view.js";

const SYSTEM = [
  ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/sys"],
  ["/nix/store", "/gnu/store", "/snap", "/run/current-system", "/run/opengl-driver"],
  // Files that /etc often holds only a link to.
  ["/etc/resolv.conf", "/etc/hosts", "/etc/localtime"],
  // What the system's packages keep under /var: their own records, certificates, fonts and the users of a directory.
  ["/var/lib/dpkg", "/var/lib/rpm", "/var/lib/pacman/local", "/var/lib/ca-certificates", "/var/cache/fontconfig"],
  ["/var/lib/gems", "/var/lib/ghc", "/var/lib/texmf", "/var/lib/sss/mc", "/var/lib/sss/pipes/nss"],
  // macOS. /System is not named whole, since it also holds a second way to every user's files.
  ["/System/Library", "/System/Cryptexes", "/System/Volumes/Preboot/Cryptexes", "/System/iOSSupport"],
  ["/Library/Apple", "/Library/Developer", "/Library/Frameworks", "/Library/Java", "/Library/Perl", "/Library/Ruby"],
  ["/var/select", "/var/db/xcode_select_link", "/var/db/timezone", "/var/db/dyld"],
  ["/Library/Preferences/com.apple.dt.Xcode.plist"],
  readableNamesIn("/Applications").flatMap((name) => (/^Xcode.*\.app$/.test(name) ? `/Applications/${name}` : [])),
].flat();
/** People keep their own work in these. The kernel's headers, and sources that packages install there, still show. */
const WORK_FOLDERS = ["/usr/src", "/usr/local/src", "/usr/local/var"];
const PACKAGED_SOURCES = /^(linux|kernels|googletest|gtest|rustc)/;
/** Nothing would run without these, whoever works in one. */
const ESSENTIAL = /^(\/usr(\/local)?)?(\/(s?bin|lib\w*|include|share|etc|sys))?$/;
/** In these, what lies beside a tree is the system's own. */
const PACKAGED = /^(\/usr(\/local)?)?\/(lib\w*|include|etc)\//;
const ETC_DEPTH = 3;
const RESCAN_AFTER_MS = 60_000;
const TREES = "system-trees/v1";

interface Layout {
  readonly shown: readonly string[];
  readonly links: readonly (readonly [string, string])[];
  readonly private: readonly string[];
  readonly scannedAt: number;
}

let layout: Layout | undefined;

export function showSystem(view: View, places: Places, context: CallContext): void {
  const { shown, links, private: closed } = currentLayout();
  for (const place of shown) view.reveal(place);
  for (const [link, target] of links) view.keepLink(link, target);
  view.keepLinksTo(homedir());
  for (const place of [...WORK_FOLDERS, ...closed, ...treesInSystem(context)].sort()) {
    if (!places.holds(place, "read")) view.conceal(place);
  }
  for (const name of readableNamesIn("/usr/src")) if (PACKAGED_SOURCES.test(name)) view.reveal(`/usr/src/${name}`);
}

/**
 * Keeps a session's root from other sessions' commands, if it lies in a folder that they all see. That lasts for as
 * long as the directory does, in every gateway that shares the state directory.
 */
export function noteSessionTree(stateDir: string, root: string): void {
  const note = path.join(stateDir, TREES, digestOf([root], 24));
  if (!isInSystem(root) || statsOf(note)) return;
  mkdirSync(path.dirname(note), { recursive: true, mode: 0o700 });
  try {
    symlinkSync(root, note);
  } catch (error) {
    // Another process may have made it meanwhile.
    if (!statsOf(note)) throw error;
  }
}

/** Users' and hosts' own folders that lie below a system folder. */
function treesInSystem({ root = "/", pinned, allowedPaths = [], stateDir }: CallContext): string[] {
  // The user may look into one of the system's own packages with an agent, and others still need it then.
  const isLocal = isInside("/usr/local", root) && !PACKAGED.test(root);
  if (pinned || isLocal || (isInSystem(root) && statsOf(path.join(root, ".git")))) noteSessionTree(stateDir, root);
  const notes = readableNamesIn(path.join(stateDir, TREES)).map((name) => path.join(stateDir, TREES, name));
  const noted = notes.flatMap((note) => {
    const tree = realPathIfThere(note);
    if (tree === undefined) rmSync(note, { force: true });
    return tree ?? [];
  });
  const home = realPathIfThere(homedir()) ?? "/";
  // A host keeps its sessions side by side, and a later one must be hidden from what already runs.
  const parents = [home, ...(pinned ? [root] : [])]
    .filter((tree) => !PACKAGED.test(tree))
    .map((tree) => path.dirname(tree));
  const gateway = (pinned && attempt(() => process.cwd())) || "/";
  return [...noted, ...parents, home, ...allowedPaths, gateway].filter(isInSystem);
}

function isInSystem(real: string): boolean {
  return !ESSENTIAL.test(real) && SYSTEM.some((folder) => folder !== real && isInside(folder, real));
}

function currentLayout(): Layout {
  if (layout !== undefined && Date.now() - layout.scannedAt < RESCAN_AFTER_MS) return layout;
  // Names such as /home and /var/run may be links, and what a grant shows must be found by them.
  const named = [...SYSTEM, ...readableNamesIn("/").map((name) => `/${name}`), "/var/run"];
  layout = {
    shown: SYSTEM.flatMap((place) => realPathIfThere(place) ?? []),
    links: named.flatMap(linksOnTheWay),
    private: privateIn("/etc", ETC_DEPTH),
    scannedAt: Date.now(),
  };
  return layout;
}

/** What this user can read and others cannot, such as /etc/shadow for root, is no part of the system. */
function privateIn(folder: string, depth: number): string[] {
  const groups = process.getgroups?.() ?? [];
  return readableNamesIn(folder).flatMap((name) => {
    const place = path.join(folder, name);
    const stats = entryAt(place);
    if (stats === undefined || stats.isSymbolicLink()) return [];
    if (stats.mode & 0o004) return stats.isDirectory() && depth > 1 ? privateIn(place, depth - 1) : [];
    return [0, stats.uid].includes(process.getuid?.() ?? 0) || groups.includes(stats.gid) ? place : [];
  });
}
