import { existsSync, lstatSync, readdirSync, readlinkSync, realpathSync, type Stats } from "node:fs";
import path from "node:path";
import { errnoOf, Failure } from "../errors.js";
import { type DiskView, dependOnContent, dependOnName, noteReadError } from "./remembered.js";

const MAX_LINKS = 40;
/** In ASCII, no longer than one name may be, and with no empty name, `.` or `..`. */
const TIDY_PATH = /^(?!.*\/\.{0,2}(?:\/|$))\/[ -~]{1,255}$/;
const SEPARATORS = path.sep === "/" ? "/" : /[\\/]/;

export interface Route {
  readonly real: string;
  /** What the path is called on the way: each link that it passes, with the names that follow that link. */
  readonly aliases: readonly string[];
}

/** The real path of something that need not exist yet. Dangling links are followed, and `..` acts after links. */
export function realPathOf(absolutePath: string): string {
  return realPathIfThere(absolutePath) ?? routeOf(absolutePath).real;
}

export function realPathIfThere(absolutePath: string): string | undefined {
  dependOnName(absolutePath);
  try {
    return existsSync(absolutePath) ? realpathSync.native(absolutePath) : undefined;
  } catch (error) {
    noteReadError(error);
    return undefined;
  }
}

/** For a place that a rule names: one that leads nowhere, such as a loop of links, stands for itself. */
export function realPathOrSame(absolutePath: string): string {
  try {
    return realPathOf(absolutePath);
  } catch {
    return absolutePath;
  }
}

/** The real paths of names in a folder, whether or not they exist. */
export function realPathsIn(directory: string, names: readonly string[]): string[] {
  const real = realPathOrSame(directory);
  // Most of the names lead nowhere, so only a link is worth following.
  const entries = new Map<string, Stats | undefined>();
  return names.map((name) => {
    let step = real;
    for (const part of name.split("/")) {
      step += step.endsWith(path.sep) ? part : path.sep + part;
      if (!entries.has(step)) entries.set(step, entryAt(step));
      if (entries.get(step)?.isSymbolicLink()) return realPathOrSame(path.join(real, name));
      if (entries.get(step) === undefined) break;
    }
    return path.join(real, name);
  });
}

/**
 * Follows a path as the kernel does. With `respell`, a missing name finds one that differs only in normalisation.
 * `onMachine` translates each step, for a path as a sandbox shows it.
 */
export function routeOf(absolutePath: string, respell = false, onMachine = (seen: string) => seen): Route {
  const aliases: string[] = [];
  const pending: string[] = [];
  const enter = (from: string, target: string): string => {
    const { root } = path.parse(target);
    pending.unshift(...target.slice(root.length).split(SEPARATORS));
    return root === "" ? from : path.resolve(from, root);
  };
  let current = enter(path.sep, absolutePath);
  for (let name = pending.shift(); name !== undefined; name = pending.shift()) {
    const next = path.join(current, respell ? spellingIn(onMachine(current), name) : name);
    const entry = onMachine(next);
    if (!entryAt(entry)?.isSymbolicLink()) current = next;
    else if (aliases.push(pending.includes("..") ? entry : path.join(entry, ...pending)) > MAX_LINKS) {
      throw new Failure("invalid_arguments", `'${next}' is part of a loop of symbolic links.`);
    } else current = enter(current, readlinkSync(entry));
  }
  return { real: asOnDisk(onMachine(current)), aliases };
}

/** What `routeOf` gives for a short, tidy path that passes no link, at a fraction of the cost. Gives nothing for any other. */
export function directRouteOf(absolutePath: string, disk: DiskView): Route | undefined {
  if (path.sep !== "/" || !TIDY_PATH.test(absolutePath)) return undefined;
  dependOnName(absolutePath);
  for (let end = 0; end < absolutePath.length; ) {
    end = absolutePath.indexOf("/", end + 1);
    if (end < 0) end = absolutePath.length;
    const stats = disk.stats(absolutePath.slice(0, end));
    if (stats?.isSymbolicLink()) return undefined;
    if (!stats) break;
  }
  // Linux reports a real path in the letter case that it was asked in.
  return { real: process.platform === "linux" ? absolutePath : asOnDisk(absolutePath), aliases: [] };
}

/** The links that a path passes, each with what it holds. There are none for a path that leads nowhere. */
export function linksOnTheWay(absolutePath: string): [link: string, target: string][] {
  const real = realPathIfThere(absolutePath);
  const links: [string, string][] = [];
  const note = (step: string): string => {
    if (entryAt(step)?.isSymbolicLink()) links.push([step, readlinkSync(step)]);
    return step;
  };
  try {
    if (real !== undefined && real !== absolutePath) routeOf(absolutePath, false, note);
  } catch {
    // It changed meanwhile.
  }
  return links;
}

/** What is there, without following a last link. */
export function entryAt(absolutePath: string): Stats | undefined {
  dependOnName(absolutePath);
  try {
    return lstatSync(absolutePath, { throwIfNoEntry: false });
  } catch (error) {
    noteReadError(error);
    // A path too long to examine may hold a link, which a shorter route to it would follow.
    if (errnoOf(error) !== "ENAMETOOLONG") return undefined;
    throw new Failure("invalid_arguments", "The path, or a name in it, is too long for this disk.");
  }
}

/** The name by which `directory` holds `name`, whichever Unicode normalisation either uses. */
export function spellingIn(directory: string, name: string): string {
  if (/^[\0-\x7f]*$/.test(name) || entryAt(path.join(directory, name))) return name;
  const wanted = name.normalize("NFC");
  return readableNamesIn(directory).find((entry) => entry.normalize("NFC") === wanted) ?? name;
}

/** The folders above a path, nearest first. */
export function* foldersAbove(absolutePath: string): Generator<string> {
  for (let below = absolutePath, above = path.dirname(below); above !== below; above = path.dirname(below)) {
    yield above;
    below = above;
  }
}

/** On a disk that ignores letter case, gives the part that exists its stored spelling. */
function asOnDisk(linkless: string): string {
  const existing = [linkless, ...foldersAbove(linkless)].find((candidate) => existsSync(candidate));
  try {
    return existing === undefined
      ? linkless
      : path.join(realpathSync.native(existing), linkless.slice(existing.length));
  } catch {
    return linkless;
  }
}

/** What a folder holds, by name. Nothing, if it cannot be listed. */
export function readableNamesIn(folder: string): string[] {
  dependOnContent(folder);
  try {
    return existsSync(folder) ? readdirSync(folder) : [];
  } catch (error) {
    noteReadError(error);
    return [];
  }
}
