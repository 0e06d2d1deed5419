import { type Dirent, existsSync, readdirSync } from "node:fs";
import path from "node:path";
import { errnoOf, Failure } from "../errors.js";
import { hasAliasedName } from "../platform/names.js";
import { expandHome, isInside } from "../platform/paths.js";
import type { CallContext } from "./context.js";
import { DiskView } from "../platform/remembered.js";
import { Exclusions } from "./exclusions.js";
import { Places, type PlacesOptions } from "./places.js";
import { Protections } from "./protected.js";
import { directRouteOf, entryAt, type Route, routeOf, spellingIn } from "../platform/real-path.js";

export type PathUse = "read" | "write";

const MAX_PATH_LENGTH = 4096;
/** How much of a directory `checkPath` examines, since it holds the event loop meanwhile. */
const MAX_CONTENTS = 10_000;

/**
 * Judges a path that another program will use, and gives its real path. Programs disagree on what `link/..` means and
 * on Unicode normalisation, so every reading must pass. A write may move or delete a directory, so its contents count.
 */
export function checkPath(context: CallContext, given: string, use: PathUse, options?: PlacesOptions): string {
  const policy = new PathPolicy(context, options);
  const real = policy.resolve(given, use);
  const absolute = policy.absolute(given);
  if (/\.\.|[^\0-\x7f]/.test(absolute)) {
    for (const reading of [absolute, path.normalize(absolute)])
      policy.checkRoute(policy.routeOf(reading, false), given, use);
  }
  if (use === "write" && policy.isDirectory(real) && !namesProject(context, real)) {
    let examined = 0;
    for (const _entry of policy.checkContents(real)) {
      if (++examined > MAX_CONTENTS)
        throw policy.refusal(real, "holds too many files to check; name a part of it", use);
    }
  }
  return real;
}

/** Throws `path_excluded`, and nothing else, wherever the path lies. */
export function checkNotExcluded(context: CallContext, absolutePath: string): void {
  let route: Route;
  try {
    route = routeOf(absolutePath, true);
  } catch {
    route = { real: path.resolve(absolutePath), aliases: [] };
  }
  const exclusions = new Exclusions(context);
  const isDirectory = existsSync(route.real + path.sep);
  for (const name of [route.real, ...route.aliases]) exclusions.check(name, isDirectory);
}

/** The path rules for one call. It remembers what it has read from the disk, so it must not outlive that call. */
export class PathPolicy {
  readonly #context: CallContext;
  readonly #exclusions: Exclusions;
  readonly #protections: Protections;
  readonly #places: Places;
  readonly #disk: DiskView;

  constructor(context: CallContext, { sandboxed, checkouts, disk = new DiskView() }: PlacesOptions = {}) {
    this.#disk = disk;
    this.#places = new Places(context, { sandboxed, checkouts, disk });
    this.#context = context;
    this.#exclusions = new Exclusions(context);
    this.#protections = new Protections(context, this.#disk);
  }

  /** The real path of what `given` leads to, if the session may use it so. */
  resolve(given: string, use: PathUse): string {
    return this.checkRoute(this.routeOf(this.absolute(given)), given, use);
  }

  /** The path to move, replace or delete: a link itself, not what it leads to. */
  resolveEntry(given: string): string {
    const absolute = this.absolute(given);
    const name = path.basename(absolute);
    const parent = this.routeOf(path.dirname(absolute));
    const link = path.join(parent.real, spellingIn(parent.real, name));
    const real = entryAt(link)?.isSymbolicLink()
      ? this.checkRoute({ real: link, aliases: parent.aliases.map((alias) => path.join(alias, name)) }, given, "write")
      : this.resolve(given, "write");
    if (!this.#places.directoriesFor("write").some((directory) => isInside(real, directory))) return real;
    throw this.refusal(real, "is or holds one of the session's own directories, and must stay where it is", "write");
  }

  /** Whether a listing or a search may show something that it found below a directory that passed. */
  shows(real: string, isDirectory: boolean): boolean {
    return (
      this.#places.whyClosed(real, "read") === undefined && this.#exclusions.match(real, isDirectory) === undefined
    );
  }

  /** Throws if all that a directory holds is excluded for a reason that the user should hear of. */
  checkListable(directory: string): void {
    this.#exclusions.checkListable(directory);
  }

  /** Throws unless the session may make, change or remove exactly this entry. */
  checkChange(real: string, isDirectory: boolean): void {
    this.#checkOpen(real, "write");
    this.#exclusions.check(real, isDirectory);
    this.#checkNotFixed(real);
  }

  /** Checks all that a directory holds, where it is and where it would go. It yields each entry, so callers can pause. */
  *checkContents(directory: string, destination?: string): Generator<string> {
    for (const entry of this.#entriesOf(directory)) {
      const isDirectory = entry.isDirectory();
      const here = path.join(directory, entry.name);
      const there = destination === undefined ? undefined : path.join(destination, entry.name);
      this.checkChange(here, isDirectory);
      if (there !== undefined) this.checkChange(there, isDirectory);
      if (isDirectory) yield* this.checkContents(here, there);
      yield here;
    }
  }

  /** `given` as an absolute path, with its `..` left in place. */
  absolute(given: string): string {
    if (given === "" || given.includes("\0") || given.length > MAX_PATH_LENGTH) {
      throw new Failure("invalid_arguments", `A path has 1 to ${MAX_PATH_LENGTH} characters, and no NUL.`);
    }
    const expanded = expandHome(given);
    if (path.isAbsolute(expanded)) return expanded;
    const { workingDir } = this.#context;
    if (workingDir === undefined) throw this.#notSet(given);
    return workingDir + path.sep + expanded;
  }

  routeOf(absolutePath: string, respell = true): Route {
    const { onMachine } = this.#places;
    const direct = directRouteOf(absolutePath, this.#disk);
    return direct && onMachine(absolutePath) === absolutePath ? direct : routeOf(absolutePath, respell, onMachine);
  }

  /** Whether a real path was a directory when this call first looked. */
  isDirectory(real: string): boolean {
    return this.#disk.stats(real)?.isDirectory() ?? false;
  }

  checkRoute({ real, aliases }: Route, given: string, use: PathUse): string {
    this.#checkOpen(real, use);
    const stats = this.#disk.stats(real);
    const isDirectory = stats?.isDirectory() ?? /[\\/]$/.test(given);
    for (const name of [real, ...aliases]) {
      this.#exclusions.recall(path.dirname(name), this.#disk);
      this.#exclusions.check(name, isDirectory);
      // A reader must not learn whether an excluded directory exists.
      if (use === "read" && !stats) this.#exclusions.check(name, true);
      if (use === "write") this.#checkNotFixed(name);
    }
    return real;
  }

  refusal(attemptedPath: string, why: string, use: PathUse): Failure {
    return new Failure("path_not_allowed", `Path '${attemptedPath}' ${why}.`, {
      attemptedPath,
      allowedPaths: this.#places.directoriesFor(use),
    });
  }

  #entriesOf(directory: string): Dirent[] {
    try {
      return readdirSync(directory, { withFileTypes: true });
    } catch (error) {
      const why = `cannot be listed (${errnoOf(error)}), so what it holds cannot be checked`;
      throw this.refusal(directory, why, "write");
    }
  }

  #checkOpen(real: string, use: PathUse): void {
    const { root, policy } = this.#context;
    if (!this.#places.holds(real, use)) {
      if (root === undefined) throw this.#notSet(real);
      if (this.#places.roots.some((directory) => isInside(directory, real)))
        throw this.refusal(real, this.#places.whyClosed(real, use) ?? "is git's record of another worktree", use);
      const open = this.#places.directoriesFor(use).join(", ");
      throw this.refusal(real, `is outside the directories that this session may ${use}: ${open}`, use);
    }
    if (use === "write" && policy.readOnly)
      throw this.refusal(real, "cannot be changed: this session is read-only", use);
    if (hasAliasedName(real)) throw this.refusal(real, "has a name that Windows would take for another", use);
    const closed = this.#places.whyClosed(real, use);
    if (closed !== undefined) throw this.refusal(real, closed, use);
  }

  #checkNotFixed(absolutePath: string): void {
    const fixed = this.#protections.whyFixed(absolutePath);
    if (fixed !== undefined) throw this.refusal(absolutePath, fixed, "write");
  }

  #notSet(attemptedPath: string): Failure {
    const { notSetRemedy, allowedPaths } = this.#context;
    return new Failure("directory_not_set", `This session has no working directory. ${notSetRemedy}`, {
      attemptedPath,
      ...(allowedPaths && { allowedPaths }),
    });
  }
}

/** A tool such as `git_commit` takes the project itself as an argument, and does not move or delete it. */
function namesProject({ root, otherRoots, workingDir }: CallContext, real: string): boolean {
  return real === root || otherRoots.includes(real) || (real === workingDir && existsSync(path.join(real, ".git")));
}
