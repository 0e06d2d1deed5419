import { type FSWatcher, watch } from "node:fs";
import path from "node:path";
import type { View } from "./view.js";

const MAX_FOLDERS = 64;

/**
 * Tells when a masked file may have been replaced, so that what already runs need not wait for the next command to be
 * masked again. It may miss a change, which the check before each command does not.
 */
export class MaskWatch {
  readonly #onReplaced: () => void;
  #watchers: FSWatcher[] = [];

  constructor(onReplaced: () => void) {
    this.#onReplaced = onReplaced;
  }

  /** Watches the masks of these views, and no others. */
  follow(views: readonly View[]): void {
    const names = new Map<string, Set<string>>();
    for (const place of views.flatMap(masksIn)) {
      const folder = path.dirname(place);
      names.set(folder, (names.get(folder) ?? new Set<string>()).add(path.basename(place)));
    }
    const earlier = this.#watchers;
    this.#watchers = [...names].slice(0, MAX_FOLDERS).flatMap(([folder, masked]) => this.#watch(folder, masked));
    for (const watcher of earlier) watcher.close();
  }

  close(): void {
    this.follow([]);
  }

  #watch(folder: string, names: ReadonlySet<string>): FSWatcher[] {
    try {
      const watcher = watch(folder, { persistent: false }, (event, name) => {
        if (event === "rename" && names.has(name ?? "")) this.#onReplaced();
      });
      return [watcher.on("error", () => {})];
    } catch {
      return [];
    }
  }
}

/** The paths at which less is allowed than in the folder around them. */
function masksIn(view: View): string[] {
  return view.rules.flatMap(({ kind, path: place }) => {
    const around = view.accessTo(path.dirname(place));
    const hides = (kind === "text" || kind === "emptyFolder") && around !== "hidden";
    return hides || (kind === "read" && around === "write") ? place : [];
  });
}
