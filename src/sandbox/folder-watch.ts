import { type FSWatcher, readFileSync, statfsSync, watch } from "node:fs";

/** ext4, XFS, Btrfs, tmpfs, ZFS and F2FS. A shared disk does not report what other machines change. */
const LOCAL_DISKS = new Set([0xef53, 0x58465342, 0x9123683e, 0x01021994, 0x2fc12fc1, 0xf2f52010]);
/** A folder that is this busy costs less to examine than to listen to. */
const NOISY_EVENTS = 100;

/** The user's other programs need watches too. */
let watchesLeft = Math.min(20_000, systemLimit("max_user_watches") / 4);
/** All watches share one queue, which overflows without a word. It cannot before this many events have passed. */
const SAFE_EVENTS = systemLimit("max_queued_events") / 8;
let events = 0;

/** Tells which folders are sure not to have changed, so that they need not be examined. In doubt it says no. */
export class FolderWatch {
  readonly #watches = new Map<string, { readonly watcher: FSWatcher; events: number }>();
  #eventsAtLastDoubt = events;
  #isInDoubt = false;
  #isClosed = false;

  /** Call this before each round of questions, a whole turn of the event loop after the changes that must count. */
  beginRound(): void {
    this.#isInDoubt = events - this.#eventsAtLastDoubt >= SAFE_EVENTS;
    if (this.#isInDoubt) this.#eventsAtLastDoubt = events;
  }

  isQuiet(folder: string): boolean {
    return !this.#isInDoubt && this.#watches.get(folder)?.events === 0;
  }

  /** Call this before listing a folder, which may be a new one of that name. */
  renew(folder: string, isWorthWatching: boolean): void {
    this.#drop(folder);
    try {
      if (!isWorthWatching || this.#isClosed || watchesLeft < 1 || !LOCAL_DISKS.has(statfsSync(folder).type)) return;
      const entry = { watcher: watch(folder, { persistent: false }), events: 0 };
      entry.watcher.on("error", () => this.#drop(folder));
      entry.watcher.on("change", () => {
        events++;
        if (++entry.events < NOISY_EVENTS) return;
        // What it still has in the queue will go uncounted.
        events += SAFE_EVENTS;
        this.#drop(folder);
      });
      this.#watches.set(folder, entry);
      watchesLeft--;
    } catch {
      // It is examined each time instead.
    }
  }

  keepOnly(folders: ReadonlyMap<string, unknown>): void {
    for (const folder of this.#watches.keys()) if (!folders.has(folder)) this.#drop(folder);
  }

  close(): void {
    this.#isClosed = true;
    this.keepOnly(new Map());
  }

  #drop(folder: string): void {
    this.#watches.get(folder)?.watcher.close();
    if (!this.#watches.delete(folder)) return;
    watchesLeft++;
    // The end of a watch is an event too.
    events++;
  }
}

function systemLimit(name: string): number {
  try {
    return Number(readFileSync(`/proc/sys/fs/inotify/${name}`, "utf8"));
  } catch {
    return 0;
  }
}
