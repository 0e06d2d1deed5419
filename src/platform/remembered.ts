// Keeps the result of reading the disk for as long as all that was read is unchanged. That is checked at every use.
import { lstatSync, readlinkSync, type Stats } from "node:fs";
import path from "node:path";
import { LruMap } from "toad-cache";
import { errnoOf } from "../errors.js";
import { keepsChangeTimes } from "./disks.js";
import { realDirectoryPath, userFolders } from "./paths.js";

/** Two changes within one tick of a disk's clock have the same time, so a time proves nothing until it is this old. */
const SETTLED_MS = { fineClock: 100, wholeSeconds: 2500 };
const MAX_LINKS = 40;
const MAX_VIEWED = 1000;

let recording: Dependencies | undefined;
const caches: Remembered<unknown>[] = [];
let viewCount = 0;
let comingView: Promise<DiskView> | undefined;

/** One look at the disk. It may serve only calls that had arrived when it was made, and must not outlive them. */
export class DiskView {
  readonly id = ++viewCount;
  readonly #seen = new Map<string, Stats | undefined>();
  #directories: Map<string, string> | undefined;
  #userFolders: string | undefined;

  /** A view that is made once all waiting input has been read, so that the calls which came together share it. */
  static next(): Promise<DiskView> {
    return (comingView ??= new Promise((resolve) =>
      setImmediate(() => {
        comingView = undefined;
        resolve(new DiskView());
      }),
    ));
  }

  /** For the key of whatever is worked out from the home or the configuration directory. */
  get userFolders(): string {
    return (this.#userFolders ??= userFolders());
  }

  /** The real path of a directory. It throws for anything else. */
  realDirectory(spelled: string): string {
    const known = (this.#directories ??= new Map<string, string>()).get(spelled);
    if (known !== undefined) return known;
    const real = realDirectoryPath(spelled);
    if (this.#directories.size < MAX_VIEWED) this.#directories.set(spelled, real);
    return real;
  }

  /** What is at a path, without following a last link. */
  stats(place: string): Stats | undefined {
    const seen = this.#seen.get(place);
    if (seen || this.#seen.has(place)) return seen;
    if (this.#seen.size >= MAX_VIEWED) this.#seen.clear();
    const stats = statsOf(place);
    this.#seen.set(place, stats);
    return stats;
  }
}

/**
 * `compute` must be synchronous, and must read the disk only through `real-path.ts` and `files.ts`, which tell this
 * module what they read. Whatever else it depends on belongs in the key.
 */
export class Remembered<T> {
  readonly #entries: LruMap<{ readonly value: T; readonly dependencies: Dependencies; isUsed?: boolean }>;

  constructor(maxKeys: number) {
    this.#entries = new LruMap(maxKeys);
    caches.push(this);
  }

  /** Drops what has not been asked for since the last call. Most results are about a root, whose sessions come and go. */
  static forgetUnused(): void {
    for (const cache of caches)
      for (const key of cache.#entries.keys()) {
        const entry = cache.#entries.get(key);
        if (entry?.isUsed) entry.isUsed = false;
        else cache.#entries.delete(key);
      }
  }

  get(key: string, compute: () => T, disk = new DiskView()): T {
    const outer = recording;
    let entry = this.#entries.get(key);
    if (!entry?.dependencies.hold(disk)) {
      const dependencies = (recording = new Dependencies());
      try {
        entry = { value: compute(), dependencies };
      } finally {
        recording = outer;
        dependencies.finish();
        // A caller may catch a failure, and remember what it made of that.
        if (entry?.dependencies !== dependencies) outer?.include(dependencies);
      }
      this.#entries.set(key, entry);
    }
    entry.isUsed = true;
    outer?.include(entry.dependencies);
    return entry.value;
  }
}

/** A result, and a way to ask whether all that was read for it is unchanged. */
export interface Reading<T> {
  readonly value: T;
  isCurrent(): boolean;
}

/**
 * For work that awaits answers which it usually has already. All that anyone reads meanwhile is taken as read by it. If it
 * really has to wait, or other such work begins meanwhile, its result is never current.
 */
export async function recordReads<T>(work: () => Promise<T>): Promise<Reading<T>> {
  recording?.markUnsure();
  const dependencies = (recording = new Dependencies());
  const stop = (): void => {
    if (recording === dependencies) recording = undefined;
    dependencies.finish();
  };
  const waited = setImmediate(() => {
    dependencies.markUnsure();
    stop();
  });
  try {
    return { value: await work(), isCurrent: () => dependencies.hold(new DiskView()) };
  } finally {
    clearImmediate(waited);
    stop();
  }
}

/** Call this before asking whether a path exists, what type it has, or where its links lead. */
export function dependOnName(place: string): void {
  recording?.follow(place);
}

/** Call this before reading a file, listing a folder, or using the times or the mode of either. */
export function dependOnContent(place: string): void {
  recording?.addContent(place);
}

/** Call this before asking which file or folder has a name, where what it holds does not matter. */
export function dependOnIdentity(place: string): void {
  recording?.addIdentity(place);
}

/** Call this with an error that is taken to mean "nothing there". One such as `EMFILE` says nothing about the disk. */
export function noteReadError(error: unknown): void {
  if (!/^(?:ENOENT|ENOTDIR|EACCES|ELOOP|ENAMETOOLONG)$/.test(errnoOf(error) ?? "")) recording?.markUnsure();
}

interface Folder {
  /** What each path in it was, as `kindOf` says. */
  readonly kinds: Map<string, string>;
  /** While the folder still looks like this, none of its names has changed. */
  stats?: Stats | undefined;
}

class Dependencies {
  readonly #folders = new Map<string, Folder>();
  readonly #contents = new Map<string, Stats>();
  readonly #identities = new Map<string, string>();
  /** Something was read whose change could go unnoticed. */
  #isUnsure = false;
  #heldInView = 0;
  /** Only while recording: where each path that was followed leads. */
  readonly #followed = new Map<string, string | undefined>();
  /** Only while recording: how each entry looked when it was noted, if a change would show. */
  readonly #noted = new Map<string, Stats | undefined>();

  markUnsure(): void {
    this.#isUnsure = true;
  }

  /** A name is noted and then read. It may have been away in between, unless its entry or its folder has stood still. */
  finish(): void {
    const stoodStill = (place: string): boolean => {
      const before = this.#noted.get(place);
      return before !== undefined && isSame(before, statsOf(place));
    };
    for (const entry of this.#noted.keys()) {
      const folder = path.dirname(entry);
      this.#isUnsure ||= folder !== entry && !stoodStill(entry) && !stoodStill(folder);
    }
    this.#noted.clear();
    this.#followed.clear();
  }

  /** Notes each step of a path as the kernel takes it, and gives the real path if it exists. */
  follow(given: string, links = { left: MAX_LINKS }): string | undefined {
    const place = given || path.sep;
    if (!this.#followed.has(place)) this.#followed.set(place, this.#step(place, links));
    return this.#followed.get(place);
  }

  #step(place: string, links: { left: number }): string | undefined {
    const [parent, name] = [path.dirname(place), path.basename(place)];
    this.#isUnsure ||= !path.isAbsolute(place) || links.left === 0;
    if (parent === place || this.#isUnsure) return place;
    const folder = this.follow(parent, links);
    // Some callers go on past a missing folder, and `..` would bring them back to one that exists.
    this.#isUnsure ||= folder === undefined && name === "..";
    if (folder === undefined || name === "." || name === "..") return folder && path.join(folder, name);
    const entry = path.join(folder, name);
    for (const each of [folder, entry]) if (!this.#noted.has(each)) this.#noted.set(each, tellingStatsOf(each));
    const kind = kindOf(entry, statsOf(entry));
    this.#addKind(folder, entry, kind);
    if (!kind.startsWith(">")) return kind === "" ? undefined : entry;
    links.left--;
    const target = kind.slice(1);
    return this.follow(path.isAbsolute(target) ? target : folder + path.sep + target, links);
  }

  addContent(place: string): void {
    const real = this.follow(place);
    if (real === undefined || this.#contents.has(real)) return;
    const stats = tellingStatsOf(real);
    if (stats) this.#contents.set(real, stats);
    else this.#isUnsure = true;
  }

  addIdentity(place: string): void {
    const real = this.follow(place);
    if (real !== undefined && !this.#identities.has(real)) this.#identities.set(real, identityIn(statsOf(real)));
  }

  include(inner: Dependencies): void {
    for (const [real, identity] of inner.#identities)
      this.#identities.set(real, this.#identities.get(real) ?? identity);
    this.#isUnsure ||= inner.#isUnsure;
    for (const [folder, { kinds }] of inner.#folders)
      for (const [entry, kind] of kinds) this.#addKind(folder, entry, kind);
    for (const [real, stats] of inner.#contents) this.#contents.set(real, this.#contents.get(real) ?? stats);
  }

  hold(disk: DiskView): boolean {
    if (this.#isUnsure) return false;
    if (this.#heldInView === disk.id) return true;
    for (const [place, folder] of this.#folders) {
      // One name is checked as quickly as its folder.
      const stats = folder.kinds.size > 1 ? disk.stats(place) : undefined;
      if (isSame(folder.stats, stats)) continue;
      // The view may be older than this moment, so only a fresh look can vouch for the folder from now on.
      const vouching = stats && tellingStatsOf(place);
      for (const [entry, kind] of folder.kinds)
        if (kindOf(entry, vouching ? statsOf(entry) : disk.stats(entry)) !== kind) return false;
      folder.stats = vouching;
    }
    for (const [real, stats] of this.#contents) if (!isSame(stats, disk.stats(real))) return false;
    for (const [real, identity] of this.#identities) if (identity !== identityIn(disk.stats(real))) return false;
    this.#heldInView = disk.id;
    return true;
  }

  #addKind(place: string, entry: string, kind: string): void {
    const folder = this.#folders.get(place) ?? { kinds: new Map<string, string>() };
    this.#isUnsure ||= (folder.kinds.get(entry) ?? kind) !== kind;
    this.#folders.set(place, folder);
    folder.kinds.set(entry, kind);
  }
}

/** Empty if nothing is there, and `>` with its target for a link. */
function kindOf(entry: string, stats: Stats | undefined): string {
  if (!stats) return "";
  if (!stats.isSymbolicLink()) return stats.isDirectory() ? "directory" : stats.isFile() ? "file" : "other";
  try {
    return `>${readlinkSync(entry)}`;
  } catch {
    return "other";
  }
}

/** The stats, if any later change is sure to show in them. */
function tellingStatsOf(place: string): Stats | undefined {
  const stats = statsOf(place);
  if (!stats) return undefined;
  const settledMs = stats.ctimeMs % 1000 === 0 ? SETTLED_MS.wholeSeconds : SETTLED_MS.fineClock;
  return Date.now() - stats.ctimeMs > settledMs && keepsChangeTimes(place) ? stats : undefined;
}

function identityIn(stats: Stats | undefined): string {
  return `${stats?.dev}:${stats?.ino}:${stats?.birthtimeMs}`;
}

function isSame(before: Stats | undefined, now: Stats | undefined): boolean {
  return before !== undefined && before.ctimeMs === now?.ctimeMs && before.ino === now.ino && before.dev === now.dev;
}

function statsOf(place: string): Stats | undefined {
  try {
    return lstatSync(place, { throwIfNoEntry: false });
  } catch (error) {
    noteReadError(error);
    return undefined;
  }
}
