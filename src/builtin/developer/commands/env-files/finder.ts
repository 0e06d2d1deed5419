import { type Dirent, readdirSync } from "node:fs";
import { homedir } from "node:os";
import path from "node:path";
import { errnoOf } from "../../../../errors.js";
import { statsOf } from "../../../../platform/files.js";
import { isInside } from "../../../../platform/paths.js";
import { isEnvName, isPythonEnvironment } from "../../../../policy/env-files.js";
import { FolderWatch, versionOf } from "../../../../sandbox/folder-watch.js";
import { pacer, wholeTurn } from "../../../../async/time.js";

const MAX_FOLDERS = 50_000;
/** So few folders cost little to examine each time, and leave the watches to larger trees. */
const UNWATCHED_FOLDERS = 32;
const MAX_WATCHED_FOLDERS = 10_000;
/** Looking for changes takes at most about one part in this many of the time. */
export const PAUSE_FACTOR = 20;
/** What is in these was installed or generated. */
const SKIPPED = new Set([".git", "node_modules", "site-packages", "__pycache__"]);
const SYSTEM_FOLDER = /^\/(?:proc|sys|dev|run|nix|snap|usr\/(?:include|lib|share)|var\/(?:cache|lib)|System|Library)$/;

interface Listing {
  readonly version: string | undefined;
  readonly folders: readonly string[];
}

const shared = new Map<string, EnvFileFinder>();

/** Finds the `.env` files below a folder. After the first time, it lists only the folders that have changed. */
export class EnvFileFinder {
  readonly #watch = new FolderWatch();
  readonly #listings = new Map<string, Listing>();
  readonly #files = new Map<string, readonly string[]>();
  #users = 0;
  #nextWalk = 0;

  private constructor(private readonly top: string) {}

  /** Sessions in one folder share its finder. Each `open` is followed by a `close`. */
  static open(top: string): EnvFileFinder {
    const finder = shared.get(top) ?? new EnvFileFinder(top);
    shared.set(top, finder);
    finder.#users++;
    return finder;
  }

  close(): void {
    if (--this.#users > 0) return;
    shared.delete(this.top);
    this.#watch.close();
  }

  get files(): string[] {
    return [...this.#files.values()].flat();
  }

  examineFirst(count: number): void {
    const walk = this.#walk();
    for (let left = count; left > 0 && !walk.next().done; ) left--;
  }

  /**
   * Examines `count` folders from the top down, and then the rest, unless a whole walk has only just ended. The home
   * directory and the folders above it hold too much to wait for, so their rest is walked in the background.
   */
  async refresh(count: number): Promise<void> {
    if (this.#listings.size > UNWATCHED_FOLDERS) await wholeTurn();
    const began = performance.now();
    if (count === 0 && began < this.#nextWalk) return;
    this.#watch.beginRound();
    const walk = this.#walk();
    const shareEventLoop = pacer();
    const advance = async (steps: number): Promise<boolean> => {
      for (let left = steps; left > 0; left--, await shareEventLoop())
        if (walk.next().done || this.#users === 0) return true;
      return false;
    };
    if ((await advance(count)) || began < this.#nextWalk) return;
    const isAwaited = !holdsHome(this.top);
    if (!isAwaited) this.#nextWalk = Infinity;
    const rest = advance(Infinity).then(() => (this.#nextWalk = began + (performance.now() - began) * PAUSE_FACTOR));
    if (isAwaited) await rest;
  }

  /** Yields after each folder that it had to examine. */
  *#walk(): Generator<void> {
    const pending = [this.top];
    for (const [index, folder] of pending.entries()) {
      let listing = this.#listings.get(folder);
      if (!listing || index < UNWATCHED_FOLDERS || !this.#watch.isQuiet(folder)) {
        if (listing?.version === undefined || listing.version !== versionOf(folder)) {
          this.#watch.renew(folder, index >= UNWATCHED_FOLDERS && index < MAX_WATCHED_FOLDERS);
          listing = this.#list(folder);
        }
        yield;
      }
      for (const below of listing.folders) if (pending.length < MAX_FOLDERS) pending.push(below);
    }
    if (this.#listings.size === pending.length) return;
    const found = new Set(pending);
    for (const map of [this.#listings, this.#files])
      for (const folder of map.keys()) if (!found.has(folder)) map.delete(folder);
    this.#watch.keepOnly(this.#listings);
  }

  #list(folder: string): Listing {
    const version = versionOf(folder);
    let entries: Dirent[] = [];
    try {
      entries = readdirSync(folder, { withFileTypes: true });
    } catch (error) {
      // After a shortage of descriptors, say, what was known stays until the folder can be listed again.
      if (!["ENOENT", "ENOTDIR", "EACCES"].includes(errnoOf(error) ?? "")) {
        this.#watch.renew(folder, false);
        return { version: undefined, folders: this.#listings.get(folder)?.folders ?? [] };
      }
    }
    // A grant may name one file.
    const isEnvFile = folder === this.top && isEnvName(path.basename(folder)) && statsOf(folder)?.isFile();
    // A folder named `.env` holds such files under other names.
    const holdsEnvFiles = folder !== this.top && isEnvName(path.basename(folder)) && !isPythonEnvironment(folder);
    const pathsOf = (wanted: (entry: Dirent) => boolean): string[] =>
      entries.filter(wanted).map(({ name }) => path.join(folder, name));
    const files = isEnvFile
      ? [folder]
      : pathsOf((entry) => !entry.isDirectory() && (holdsEnvFiles || isEnvName(entry.name)));
    if (files.length > 0) this.#files.set(folder, files);
    else this.#files.delete(folder);
    const listing = {
      version,
      folders: pathsOf((entry) => entry.isDirectory() && !SKIPPED.has(entry.name)).filter(
        (below) => !SYSTEM_FOLDER.test(below),
      ),
    };
    this.#listings.set(folder, listing);
    return listing;
  }
}

export function holdsHome(top: string): boolean {
  return isInside(top, homedir());
}
