import fs from "node:fs";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { TreeScanner } from "../../src/sandbox/tree-scanner.js";
import { confined } from "../support/bundled.js";

/** A tree that is large enough for its deeper folders to be watched instead of examined. */
function largeTree() {
  const files = confined({ exclude: { secrets: ["*.key"] } });
  for (let n = 0; n < 250; n++) files.dir(`root/filler${n}`);
  const scanner = new TreeScanner(files.confinement, files.root);
  onTestFinished(() => scanner.close());
  const secrets = async () => [...(await scanner.findings()).secrets].sort();
  return { ...files, secrets };
}

test("after any change to a tree, the next scan has exactly its secrets", async () => {
  const { root, dir, write, at, has, secrets } = largeTree();
  const folder = fc
    .array(fc.constantFrom("a", "b"), { minLength: 1, maxLength: 3 })
    .map((names) => `root/z/${names.join("/")}`);
  let made = 0;
  const changes = {
    folder: dir,
    secret: (place: string) => write(`${place}/${made++}.key`, ""),
    remove: (place: string) => fs.rmSync(at(place), { recursive: true, force: true }),
    swap(place: string) {
      write(`spare/a/b/${made++}.key`, "");
      if (has(place)) fs.renameSync(at(place), at(`away${made}`));
      dir(`${place}/..`);
      fs.renameSync(at("spare"), at(place));
    },
  };
  const step = fc.tuple(fc.constantFrom(...Object.values(changes)), folder);
  const property = fc.asyncProperty(fc.array(step, { maxLength: 3 }), async (steps) => {
    for (const [change, place] of steps) change(place);
    const found = await secrets();
    const present = fs.readdirSync(root, { recursive: true, encoding: "utf8" }).filter((name) => name.endsWith(".key"));
    expect(found).toEqual(present.map((name) => `${root}/${name}`).sort());
  });
  await fc.assert(property, { seed: 6, numRuns: 200, endOnFailure: true });
});

test("a secret is found though a flood of changes has overflowed the system's queue", async () => {
  const { write, secrets, dir } = largeTree();
  const noisy = ["one", "two"].map((name) => fs.openSync(write(`root/z/noisy/${name}`, ""), "w"));
  dir("root/z/quiet");
  expect(await secrets()).toEqual([]);
  for (let n = 0; n < 20_000; n++) for (const descriptor of noisy) fs.writeSync(descriptor, "x");
  for (const descriptor of noisy) fs.closeSync(descriptor);
  const secret = write("root/z/quiet/late.key", "");
  expect(await secrets()).toEqual([secret]);
});

test("more secrets than can be masked stop commands, with the remedy", async () => {
  const { write, secrets } = largeTree();
  expect(await secrets()).toEqual([]);
  for (let n = 0; n <= 1000; n++) write(`root/z/keys/${n}.key`, "");
  for (let attempt = 0; attempt < 3; attempt++) await expect(secrets()).rejects.toThrow(/Name their folders/);
});
