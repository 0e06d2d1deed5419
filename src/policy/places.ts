// The one table of the places that a session may use. The file tools and the sandbox both obey it.
import { homedir } from "node:os";
import path from "node:path";
import { exists, hasEntry } from "../platform/files.js";
import { repositoryPlaces } from "./places-repository.js";
import { foldName } from "../platform/names.js";
import { configHome, isInside } from "../platform/paths.js";
import { gatewayFolderOf, tempBase } from "../platform/temp.js";
import type { CallContext } from "./context.js";
import { credentialPaths, homeSettingsIn, isHomeSetting, registrySettingsPaths } from "./places-private.js";
import { realPathOrSame } from "../platform/real-path.js";
import { DiskView, Remembered } from "../platform/remembered.js";
import type { Policy } from "./policy.js";
import { Protections } from "./protected.js";

export type Access = "write" | "read" | "hidden";

/** A real path, and what a session may do there and below, until a deeper place says otherwise. */
export interface Place {
  readonly path: string;
  readonly access: Access;
}

export interface PlacesOptions {
  /** The session's commands run in a sandbox, where `/tmp` is its own temporary directory. */
  readonly sandboxed?: boolean;
  /** The folders below the roots that hold a `.git`, where they are known. */
  readonly checkouts?: readonly string[];
  readonly disk?: DiskView;
}

interface ClosedPlace {
  readonly path: string;
  readonly folded: string;
  readonly why: string;
  /** The grants and roots that open a part of it, if they lie within it. One that holds all of it opens nothing. */
  readonly openedBy?: "named" | "configured" | undefined;
}

const CREDENTIALS = "holds credentials, and is closed unless policy.paths names it";
const HOME_SETTINGS = "is among the settings in the home directory, which are closed unless policy.paths opens them";
const realHome = new Remembered<string>(16);
const closedPlaces = new Remembered<readonly ClosedPlace[]>(16);
const realTmp = new Remembered<string>(1);

/** A session's places. It remembers what it has read from the disk, so make a new one for each call. */
export class Places {
  /** The root and a workspace's further roots. A session that is not set has `allowedPaths` in their place. */
  readonly roots: readonly string[];
  /** The real path of `/tmp`, if the session's temporary directory stands in for it. */
  readonly tmp: string | undefined;
  readonly #context: CallContext;
  readonly #checkouts: readonly string[];
  readonly #disk: DiskView;
  /** What the configuration itself grants. Only that can open a closed place, since a profile or a child only narrows. */
  readonly #configured: readonly Place[];
  /** The same with the roots, which for a child is that of its first ancestor. */
  readonly #named: readonly Place[];
  readonly #own: readonly Place[];
  /** The home directory, if a root holds it. */
  readonly #home: string | undefined;
  #keptInTmp: readonly string[] | undefined;
  #closedPlaces: readonly ClosedPlace[] | undefined;
  #repositoryPlaces: readonly Place[] | undefined;

  constructor(context: CallContext, { sandboxed = false, checkouts = [], disk = new DiskView() }: PlacesOptions = {}) {
    const { root, otherRoots, allowedPaths = [], policy, ancestors } = context;
    this.#context = context;
    this.#checkouts = checkouts;
    this.#disk = disk;
    this.roots = root === undefined ? allowedPaths : [root, ...otherRoots];
    this.#configured = grantsIn(root === undefined ? {} : policy.layers[0]?.paths);
    this.#named = [...placesAt(ancestors[0] ? [ancestors[0].root] : this.roots, "write"), ...this.#configured];
    this.#own = [...placesAt(this.roots, "write"), ...grantsIn(root === undefined ? {} : policy.paths)].map((place) =>
      place.access === "write" && this.#liesInGuarded(place.path) ? { ...place, access: "read" } : place,
    );
    const home = realHome.get(disk.userFolders, () => realPathOrSame(homedir()), disk);
    this.#home = [ancestors[0]?.root ?? [], this.roots].flat().some((each) => isInside(each, home)) ? home : undefined;
    const tmp = sandboxed && root !== undefined ? realTmp.get("", () => realPathOrSame("/tmp"), disk) : undefined;
    this.tmp = tmp === undefined || this.isNamed(tmp) ? undefined : tmp;
  }

  /** Every path at which access may change, outermost first, for a sandbox to put in force. */
  get table(): Place[] {
    const closed = this.#closed.map((place) => place.path).filter((place) => exists(place));
    const settings = this.#home === undefined ? [] : homeSettingsIn(this.#home);
    const open = [...this.#own, ...this.#repository].map((place) => place.path);
    return [...new Set([...open, ...closed, ...settings, this.#context.tempDir])]
      .sort()
      .map((place) => ({ path: place, access: this.accessTo(place) }));
  }

  /** The directories that the session was given for a use, as a refusal lists them. */
  directoriesFor(use: "read" | "write"): string[] {
    const { root, tempDir } = this.#context;
    const open = this.#own.filter(({ access }) => use === "read" || access === "write").map((place) => place.path);
    return [...new Set(root === undefined ? open : [...open, tempDir])];
  }

  /** Whether the session was given this very path by name, and not as a part of a wider place. */
  isNamed(real: string): boolean {
    return [this.#named, this.#own].every((places) => places.some((place) => place.path === real));
  }

  accessTo(real: string): Access {
    const { tempDir, policy } = this.#context;
    if (this.whyClosed(real, "read") !== undefined || !this.holds(real, "read")) return "hidden";
    if (isInside(tempDir, real)) return "write";
    return !policy.readOnly && this.holds(real, "write") && this.whyClosed(real, "write") === undefined
      ? "write"
      : "read";
  }

  /** Whether a path lies in a place that is open for this use. It may still be closed, or the session read-only. */
  holds(real: string, use: "read" | "write"): boolean {
    const { root, tempDir } = this.#context;
    if (this.#isClosedSetting(real, use)) return false;
    const isOwn =
      (root !== undefined && isInside(tempDir, real)) ||
      this.#own.some((place) => (use === "read" || place.access === "write") && isInside(place.path, real));
    if (isOwn && (use === "read" || !real.includes(`${path.sep}worktrees`))) return true;
    const deepest = this.#repository.findLast((place) => isInside(place.path, real));
    if (deepest === undefined) return isOwn;
    if (use === "read" || deepest.access === "write") return true;
    // Another checkout is writable where a grant says so. Git's record of it never is.
    return isOwn && hasEntry(deepest.path, ".git");
  }

  /** Why a path is closed even where it lies in a root or a grant. */
  whyClosed(real: string, use: "read" | "write"): string | undefined {
    return this.whyPrivate(real, use) ?? (this.#isClosedSetting(real, use) ? HOME_SETTINGS : undefined);
  }

  /** The same, for what is closed even as a part of a toolchain. Letter case never matters: the disk may ignore it. */
  whyPrivate(real: string, use: "read" | "write"): string | undefined {
    const { root, ancestors, tempDir } = this.#context;
    if (isInside(tempDir, real)) {
      // Removing the folder that a root is mounted on would take the root out of the sandbox.
      const isMountPoint = this.tmp !== undefined && this.#keepsItsMeaning(this.tmp + real.slice(tempDir.length));
      return isMountPoint ? "is kept for the sandbox" : undefined;
    }
    // A root may lie in one, as when a session's command starts a gateway of its own.
    const temporary = gatewayFolderOf(real);
    if (temporary !== undefined && !isInside(temporary, ancestors[0]?.root ?? root ?? ""))
      return "belongs to another session";
    const folded = foldName(real);
    const isOpened = (closed: ClosedPlace): boolean =>
      closed.openedBy !== undefined &&
      (closed.openedBy === "named" ? this.#named : this.#configured).some(
        ({ path: grant, access }) =>
          (use === "read" || access === "write") && isInside(closed.folded, foldName(grant)) && isInside(grant, real),
      );
    return this.#closed.find((closed) => isInside(closed.folded, folded) && !isOpened(closed))?.why;
  }

  /** The folders in `/tmp` that are still the machine's, since they hold a root, a grant, the gateway's files or the home. */
  get keptInTmp(): readonly string[] {
    const { tmp } = this;
    if (tmp === undefined) return [];
    const { allowedPaths = [], stateDir, configFile, tempDir } = this.#context;
    this.#keptInTmp ??= [...this.#own, ...this.#repository]
      .map((place) => place.path)
      .concat(allowedPaths, stateDir, configFile === undefined ? [] : realPathOrSame(configFile), tempDir, tempBase())
      .concat(realPathOrSame(homedir()))
      .filter((place) => place !== tmp && isInside(tmp, place))
      .map((place) => outermostBelow(tmp, place));
    return this.#keptInTmp;
  }

  /** Where on this machine a command finds a path that has no links on its way. */
  readonly onMachine = (seen: string): string => {
    const tmp = this.tmp;
    if (tmp === undefined || !isInside(tmp, seen) || this.#keepsItsMeaning(seen)) return seen;
    return this.#context.tempDir + seen.slice(tmp.length);
  };

  /** An agent that happens to start in the home directory gets the user's documents by that, and not their settings. */
  #isClosedSetting(real: string, use: "read" | "write"): boolean {
    const home = this.#home;
    if (home === undefined || !isHomeSetting(home, real) || isInside(this.#context.tempDir, real)) return false;
    return ![...this.#configured, ...this.#named.filter((place) => isHomeSetting(home, place.path))].some(
      (place) => (use === "read" || place.access === "write") && isInside(place.path, real),
    );
  }

  /** Narrowing to a folder such as `.git/hooks` must not make that a place of its own, in which all can be changed. */
  #liesInGuarded(real: string): boolean {
    if (this.#named.some((place) => place.path === real)) return false;
    return (
      foldName(real).split(path.sep).includes(".git") ||
      new Protections(this.#context, this.#disk).whyFixed(real) !== undefined
    );
  }

  #keepsItsMeaning(inTmp: string): boolean {
    // Most paths lie in a root, and need not wait for git's files to be read.
    if (this.#own.some(({ path: own }) => isInside(own, inTmp) && !isInside(own, this.tmp ?? own))) return true;
    return gatewayFolderOf(inTmp) !== undefined || this.keptInTmp.some((kept) => isInside(kept, inTmp));
  }

  /** Outermost first. Most calls stay within a root, and never read git's files for these. */
  get #repository(): readonly Place[] {
    const roots = this.#context.root === undefined ? [] : this.roots;
    // Of two roots' opinions on one path, "write" sorts last and wins.
    this.#repositoryPlaces ??= roots
      .flatMap((root) => repositoryPlaces(root, this.#context, this.#checkouts))
      .sort((one, other) => one.path.length - other.path.length || one.access.localeCompare(other.access));
    return this.#repositoryPlaces;
  }

  get #closed(): readonly ClosedPlace[] {
    const { stateDir, configFile, pinned } = this.#context;
    const hostsConfig = pinned ? configFile : undefined;
    return (this.#closedPlaces ??= closedPlaces.get(
      `${stateDir}\0${hostsConfig}\0${this.#disk.userFolders}`,
      () => findClosedPlaces(stateDir, hostsConfig),
      this.#disk,
    ));
  }
}

function findClosedPlaces(stateDir: string, hostsConfig: string | undefined): ClosedPlace[] {
  const closed = (place: string, why: string, openedBy?: ClosedPlace["openedBy"]): ClosedPlace => ({
    path: place,
    folded: foldName(place),
    why,
    openedBy,
  });
  return [
    closed(stateDir, "is in the gateway's state directory"),
    ...(hostsConfig === undefined ? [] : [closed(realPathOrSame(hostsConfig), "is the host's configuration")]),
    closed(realPathOrSame(defaultsFolder()), "is in the gateway's configuration folder", "named"),
    closed("/proc", "holds other programs' variables, and is closed unless policy.paths names it", "configured"),
    closed("/run/user", "holds the user's sockets, and is closed unless policy.paths names it", "named"),
    ...[...credentialPaths(), ...registrySettingsPaths()].map((place) => closed(place, CREDENTIALS, "configured")),
  ];
}

/** Where the gateway looks for a configuration when it is given none. */
export function defaultsFolder(): string {
  return path.join(configHome(), "workgate");
}

function grantsIn({ readable = [], writable = [] }: Partial<Policy["paths"]> = {}): Place[] {
  return [...placesAt(writable, "write"), ...placesAt(readable, "read")];
}

function placesAt(paths: readonly string[], access: Access): Place[] {
  return paths.map((place) => ({ path: place, access }));
}

function outermostBelow(folder: string, place: string): string {
  return path.join(folder, path.relative(folder, place).split(path.sep)[0] ?? "");
}
