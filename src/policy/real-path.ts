import { existsSync, lstatSync, readdirSync, readlinkSync, realpathSync, type Stats } from "node:fs";
import path from "node:path";
import { errnoOf, Failure } from "../errors.js";

const MAX_LINKS = 40;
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
  try {
    return existsSync(absolutePath) ? realpathSync.native(absolutePath) : undefined;
  } catch {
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

/** Follows a path as the kernel does. With `respell`, a missing name finds one that differs only in normalisation. */
export function routeOf(absolutePath: string, respell = false): Route {
  const aliases: string[] = [];
  const pending: string[] = [];
  const enter = (from: string, target: string): string => {
    const { root } = path.parse(target);
    pending.unshift(...target.slice(root.length).split(SEPARATORS));
    return root === "" ? from : path.resolve(from, root);
  };
  let current = enter(path.sep, absolutePath);
  for (let name = pending.shift(); name !== undefined; name = pending.shift()) {
    const next = path.join(current, respell ? spellingIn(current, name) : name);
    if (!entryAt(next)?.isSymbolicLink()) current = next;
    else if (aliases.push(pending.includes("..") ? next : path.join(next, ...pending)) > MAX_LINKS) {
      throw new Failure("invalid_arguments", `'${next}' is part of a loop of symbolic links.`);
    } else current = enter(current, readlinkSync(next));
  }
  return { real: asOnDisk(current), aliases };
}

/** What is there, without following a last link. */
export function entryAt(absolutePath: string): Stats | undefined {
  try {
    return lstatSync(absolutePath, { throwIfNoEntry: false });
  } catch (error) {
    // A path too long to examine may hold a link, which a shorter route to it would follow.
    if (errnoOf(error) !== "ENAMETOOLONG") return undefined;
    throw new Failure("invalid_arguments", "The path, or a name in it, is too long for this disk.");
  }
}

/** The name by which `directory` holds `name`, whichever Unicode normalisation either uses. */
export function spellingIn(directory: string, name: string): string {
  if (/^[\0-\x7f]*$/.test(name) || entryAt(path.join(directory, name))) return name;
  const wanted = name.normalize("NFC");
  try {
    return readdirSync(directory).find((entry) => entry.normalize("NFC") === wanted) ?? name;
  } catch {
    return name;
  }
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
