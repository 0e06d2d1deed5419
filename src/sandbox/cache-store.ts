// Keeps each root's package caches in the state directory, and keeps their number and size in bounds.
import { execFile } from "node:child_process";
import { mkdirSync, statSync } from "node:fs";
import path from "node:path";
import { pacer } from "../async/time.js";
import { digestOf } from "../digest.js";
import { attempt, exists, foldersIn, identityOf, smallText } from "../platform/files.js";
import { findProgram } from "../platform/programs.js";
import { realPathIfThere } from "../platform/real-path.js";
import { removeTree } from "../platform/temp.js";
import { writeText } from "../store/files.js";

const CACHES = "caches/v1";
const HOUR_MS = 3_600_000;
const DAY_MS = 24 * HOUR_MS;
const KEPT_UNUSED_MS = 30 * DAY_MS;
const MAX_TOTAL_KIB = 20 << 20;
/** A use is noted at most once an hour, so a cache with a younger note may be in use. */
const IN_USE_MS = 2 * HOUR_MS;
const DU = findProgram("du") ?? "du";

/** The real path of the folder that holds the root's caches, unless it cannot be made. */
export function keptCacheOf(root: string, stateDir: string): string | undefined {
  const caches = path.join(stateDir, CACHES);
  const kept = path.join(caches, cacheNameOf(root));
  return attempt(() => {
    for (const folder of ["files", "cargo", "pnpm-store"].map((name) => path.join(kept, name)))
      if (!exists(folder)) mkdirSync(folder, { recursive: true, mode: 0o700 });
    renewIfOlder(path.join(kept, "root"), HOUR_MS, root);
    // The note is shared, so that gateways which start often do not each measure all the caches.
    if (renewIfOlder(path.join(caches, "swept"), DAY_MS, ""))
      setImmediate(() => void sweepCaches(caches).catch(() => {}));
    return realPathIfThere(kept);
  });
}

/** Removes the caches of roots that are gone or have long been unused, and then the longest unused until the rest fit. */
export async function sweepCaches(caches: string, maxKib = MAX_TOTAL_KIB): Promise<void> {
  const letOthersRun = pacer();
  const left: { folder: string; unusedMs: number }[] = [];
  for (const folder of foldersIn(caches)) {
    const note = path.join(folder, "root");
    const unusedMs = ageOf(note) ?? ageOf(folder) ?? 0;
    const hasRoot = cacheNameOf(smallText(note) ?? "") === path.basename(folder);
    if (unusedMs > (hasRoot ? KEPT_UNUSED_MS : DAY_MS)) await removeTree(folder);
    else left.push({ folder, unusedMs });
    await letOthersRun();
  }
  if (left.every(({ unusedMs }) => unusedMs < IN_USE_MS)) return;
  let totalKib = 0;
  for (const { folder } of left.sort((one, other) => one.unusedMs - other.unusedMs)) {
    if (totalKib <= maxKib) totalKib += await kibibytesIn(folder);
    if (totalKib > maxKib && (ageOf(path.join(folder, "root")) ?? 0) >= IN_USE_MS) await removeTree(folder);
  }
}

/** A directory that is made again may be another tenant's, so it starts with an empty cache. */
function cacheNameOf(root: string): string {
  return digestOf([root, identityOf(root)], 24);
}

function renewIfOlder(note: string, ms: number, text: string): boolean {
  const isDue = (ageOf(note) ?? Infinity) > ms;
  if (isDue) writeText(note, text);
  return isDue;
}

function ageOf(place: string): number | undefined {
  return attempt(() => Date.now() - statSync(place).mtimeMs);
}

function kibibytesIn(folder: string): Promise<number> {
  return new Promise((resolve) =>
    execFile(DU, ["-sk", folder], { env: {} }, (_error, output) => resolve(Number.parseInt(output, 10) || 0)),
  );
}
