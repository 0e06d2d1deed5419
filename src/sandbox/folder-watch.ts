import { type FSWatcher, readFileSync, statfsSync, watch } from "node:fs";
import { attempt, statsOf } from "../platform/files.js";

/** ext4, XFS, Btrfs, tmpfs, ZFS and F2FS. A shared disk does not report what other machines change. */
const LOCAL_DISKS = new Set([0xef53, 0x58465342, 0x9123683e, 0x01021994, 0x2fc12fc1, 0xf2f52010]);
/** A folder that is this busy costs less to examine than to listen to. */
const NOISY_EVENTS = 100;
/** Something can change again within one tick of its disk's clock, so a reading this fresh is not relied on. */
const CLOCK_TICK_MS = { fine: 50, coarse: 2000 };

/** The user's other programs need watches too. */
let watchesLeft = Math.min(20_000, systemLimit("max_user_watches") / 4);
/** All watches share one queue, which overflows without a word. It cannot before this many events have passed. */
const SAFE_EVENTS = systemLimit("max_queued_events") / 8;
let events = 0;

/** Tells which folders are sure not to have changed, so that they need not be examined. In doubt it says no. */
export class FolderWatch {
  readonly #watchers = new Map<string, FSWatcher>();
  /** Every folder that was passed to `renew`, and the part of them that has no watcher or has had an event since. */
  readonly #folders = new Set<string>();
  readonly #doubtful = new Set<string>();
  #eventsAtLastDoubt = events;
  #isInDoubt = false;
  #isClosed = false;

  /** Call this before each round of questions, a whole turn of the event loop after the changes that must count. */
  beginRound(): void {
    this.#isInDoubt = events - this.#eventsAtLastDoubt >= SAFE_EVENTS;
    if (this.#isInDoubt) this.#eventsAtLastDoubt = events;
  }

  /** The folders that may have changed. */
  get doubtful(): ReadonlySet<string> {
    return this.#isInDoubt ? this.#folders : this.#doubtful;
  }

  isQuiet(folder: string): boolean {
    return this.#folders.has(folder) && !this.doubtful.has(folder);
  }

  /** Call this before listing a folder, which may be a new one of that name. */
  renew(folder: string, isWorthWatching: boolean): void {
    this.#folders.add(folder);
    this.#unwatch(folder);
    try {
      if (!isWorthWatching || this.#isClosed || watchesLeft < 1 || !LOCAL_DISKS.has(statfsSync(folder).type)) return;
      let folderEvents = 0;
      const watcher = watch(folder, { persistent: false }, () => {
        events++;
        this.#doubtful.add(folder);
        if (++folderEvents < NOISY_EVENTS) return;
        // What it still has in the queue will go uncounted.
        events += SAFE_EVENTS;
        this.#unwatch(folder);
      });
      watcher.on("error", () => this.#unwatch(folder));
      this.#watchers.set(folder, watcher);
      this.#doubtful.delete(folder);
      watchesLeft--;
    } catch {
      // It is examined each time instead.
    }
  }

  keepOnly(folders: ReadonlyMap<string, unknown>): void {
    for (const folder of this.#folders) {
      if (folders.has(folder)) continue;
      this.#unwatch(folder);
      this.#folders.delete(folder);
      this.#doubtful.delete(folder);
    }
  }

  close(): void {
    this.#isClosed = true;
    this.keepOnly(new Map());
  }

  #unwatch(folder: string): void {
    this.#doubtful.add(folder);
    this.#watchers.get(folder)?.close();
    if (!this.#watchers.delete(folder)) return;
    watchesLeft++;
    // The end of a watch is an event too.
    events++;
  }
}

/** Differs after any change to a file or folder. It is absent if that cannot be promised yet. */
export function versionOf(place: string): string | undefined {
  const stats = statsOf(place);
  const changed = Number(stats?.ctimeMs);
  const tick = changed % 1000 === 0 ? CLOCK_TICK_MS.coarse : CLOCK_TICK_MS.fine;
  return Math.abs(Date.now() - changed) > tick ? `${stats?.ino} ${changed}` : undefined;
}

function systemLimit(name: string): number {
  return Number(attempt(() => readFileSync(`/proc/sys/fs/inotify/${name}`, "utf8")) ?? 0);
}
