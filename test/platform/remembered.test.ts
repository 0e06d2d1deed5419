import fs from "node:fs";
import path from "node:path";
import fc from "fast-check";
import { expect, onTestFinished, test, vi } from "vitest";
import { keepsChangeTimes } from "../../src/platform/disks.js";
import { attempt, contentOf, entriesIn, hasEntry } from "../../src/platform/files.js";
import { directRouteOf, realPathOrSame, routeOf } from "../../src/platform/real-path.js";
import { dependOnName, DiskView, Remembered } from "../../src/platform/remembered.js";
import { scratch } from "../support/scratch.js";

const name = fc.array(fc.constantFrom("a", "b"), { minLength: 1, maxLength: 3 }).map((parts) => parts.join("/"));
const change = fc.tuple(fc.constantFrom("mkdir", "write", "link", "relativeLink", "move", "remove"), name, name);

function make(top: string, [kind, one, other]: [string, string, string], step: number) {
  const [here, there] = [path.join(top, one), path.join(top, other)];
  attempt(() => {
    // A change must not follow a relative link out of the scratch directory.
    if (![here, there].every((place) => realPathOrSame(place).startsWith(`${top}/`))) return;
    if (kind === "mkdir") fs.mkdirSync(here, { recursive: true });
    else if (kind === "write") fs.writeFileSync(here, String(step % 10));
    else if (kind === "move") fs.renameSync(here, there);
    else if (kind === "remove") fs.rmSync(here, { recursive: true });
    else fs.symlinkSync(kind === "link" ? there : path.relative(path.dirname(here), there), here);
  });
}

/** Waits for the disk's clock to tick, and then lets every change so far seem long ago. */
function settle(marker: string) {
  const touch = () => (fs.writeFileSync(marker, "x"), fs.statSync(marker).ctimeMs);
  for (const first = touch(); touch() === first; );
  return vi.spyOn(Date, "now").mockReturnValue(performance.timeOrigin + performance.now() + 10_000);
}

test("never gives what a fresh look would not, whatever changes and whenever", () => {
  const files = scratch();
  onTestFinished(() => void vi.restoreAllMocks());
  const readers = [
    realPathOrSame,
    (file: string) => ["a", "b"].map((entry) => hasEntry(file, entry)).join(),
    (file: string) => String(contentOf(file)),
    (file: string) =>
      entriesIn(file)
        .map((entry) => `${entry.name} ${entry.isDirectory()}`)
        .join(),
  ];
  let [run, reused] = [0, 0];
  const property = fc.property(fc.array(fc.tuple(change, fc.boolean()), { maxLength: 12, size: "max" }), (steps) => {
    const top = files.dir(`run${run++}/top`);
    const [inner, outer] = [new Remembered<string>(100), new Remembered<string>(100)];
    for (const [step, [each, waits]] of steps.entries()) {
      make(top, each, step);
      const clock = waits ? settle(files.at("marker")) : undefined;
      for (const file of ["a", "b", "a/a", "a/b", "b/a/b", "a/../b"].map((below) => `${top}/${below}`)) {
        for (const [index, read] of [...readers.entries(), ...readers.entries()]) {
          const key = `${index}${file}`;
          reused++;
          expect(outer.get(key, () => (reused--, inner.get(key, () => read(file))))).toBe(read(file));
        }
        const direct = directRouteOf(file, new DiskView());
        if (direct) expect(direct).toEqual(routeOf(file, true));
      }
      clock?.mockRestore();
    }
  });
  fc.assert(property, { seed: 3, numRuns: 40 });
  expect(reused).toBeGreaterThan(1000);
});

test("keeps nothing that was read while a name was away for a moment", () => {
  const files = scratch();
  const file = files.write("project/.aiignore", "secret");
  onTestFinished(() => void vi.restoreAllMocks());
  settle(files.at("marker"));
  const remembered = new Remembered<boolean>(1);
  const whileAnEditorSaves = () => {
    dependOnName(file);
    fs.renameSync(file, `${file}~`);
    const isThere = fs.existsSync(file);
    fs.renameSync(`${file}~`, file);
    return isThere;
  };
  expect(remembered.get("", whileAnEditorSaves)).toBe(false);
  expect(remembered.get("", () => hasEntry(path.dirname(file), ".aiignore"))).toBe(true);
});

test("shares a view only among those who asked before it was made", async () => {
  const file = scratch().at("f");
  const [one, other] = await Promise.all([DiskView.next(), DiskView.next()]);
  expect([one === other, one.stats(file)]).toEqual([true, undefined]);
  fs.writeFileSync(file, "");
  expect((await DiskView.next()).stats(file)?.isFile()).toBe(true);
});

test("keeps nothing that a passing failure had a part in", (context) => {
  const files = scratch();
  const file = files.write("f", "text");
  if (!keepsChangeTimes(file)) context.skip();
  onTestFinished(() => void vi.restoreAllMocks());
  settle(files.at("marker"));
  const remembered = new Remembered<string>(1);
  const read = vi.fn(() => String(contentOf(file)));
  vi.spyOn(fs, "openSync").mockImplementationOnce(() => {
    throw Object.assign(new Error("too many open files"), { code: "EMFILE" });
  });
  expect([1, 2, 3].map(() => remembered.get("", read))).toEqual(["undefined", "text", "text"]);
  expect(read).toHaveBeenCalledTimes(2);
});

test("forgets what has not been asked for between two sweeps", () => {
  const remembered = new Remembered<number>(10);
  let computed = 0;
  const get = (key: string) => remembered.get(key, () => ++computed);
  expect([get("used"), get("unused")]).toEqual([1, 2]);
  Remembered.forgetUnused();
  expect(get("used")).toBe(1);
  Remembered.forgetUnused();
  expect([get("used"), get("unused")]).toEqual([1, 3]);
});
