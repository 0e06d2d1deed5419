import fs from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { keptCacheOf, sweepCaches } from "../../src/sandbox/cache-store.js";
import { scratch } from "../support/scratch.js";

/** A cache of 1 MiB for each of these roots, last used that many hours ago. */
function cachesUnusedFor(hours: Record<string, number>) {
  const { dir, at, write } = scratch();
  write("state/caches/v1/swept", "");
  const caches = Object.entries(hours).map(([name, unused]) => {
    const cache = keptCacheOf(dir(name), at("state")) ?? "";
    fs.writeFileSync(
      path.join(cache, "files/package"),
      crypto
        .getRandomValues(Buffer.alloc(1 << 16))
        .toString("hex")
        .repeat(8),
    );
    const then = new Date(Date.now() - unused * 3_600_000);
    fs.utimesSync(path.join(cache, "root"), then, then);
    return [name, cache];
  });
  const leftAfterSweep = async (maxKib?: number) => {
    await sweepCaches(at("state/caches/v1"), maxKib);
    return caches.filter(([, cache]) => fs.existsSync(cache)).map(([name]) => name);
  };
  return { at, leftAfterSweep };
}

test("a cache goes after 30 days unused, or after a day once its root is gone", async () => {
  const { at, leftAfterSweep } = cachesUnusedFor({ recent: 700, old: 730, gone: 25, justGone: 23 });
  for (const name of ["gone", "justGone"]) fs.rmdirSync(at(name));
  expect(await leftAfterSweep()).toEqual(["recent", "justGone"]);
});

test("past their bound the longest unused go, but none that may be in use", async () => {
  const { leftAfterSweep } = cachesUnusedFor({ oldest: 50, now: 0, older: 40, yesterday: 24, lately: 1 });
  expect(await leftAfterSweep(3500)).toEqual(["now", "yesterday", "lately"]);
  expect(await leftAfterSweep(100)).toEqual(["now", "lately"]);
});
