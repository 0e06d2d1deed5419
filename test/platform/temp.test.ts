import { execFileSync } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { ensureTempDir, removeTempDir, tempDirFor } from "../../src/platform/temp.js";
import { scratch } from "../support/scratch.js";

test("a temporary directory is short, private, made on demand and removed whole", async () => {
  const directory = tempDirFor("ab".repeat(32));
  expect([tempDirFor("ab".repeat(32)) === directory, tempDirFor("cd") === directory]).toEqual([true, false]);
  expect([fs.existsSync(directory), directory.length < 72]).toEqual([false, true]);
  ensureTempDir(directory);
  ensureTempDir(directory);
  expect([fs.realpathSync(directory), fs.statSync(directory).mode & 0o777]).toEqual([directory, 0o700]);
  fs.mkdirSync(`${directory}/locked/inner`, { recursive: true });
  fs.chmodSync(`${directory}/locked`, 0o500);
  await removeTempDir(directory);
  expect(fs.existsSync(path.dirname(directory))).toBe(false);
});

test("a link in its place is refused", () => {
  const files = scratch();
  files.link("base", files.dir("elsewhere"));
  expect(() => ensureTempDir(files.at("base/session"))).toThrow(/is a link/);
  expect(files.has("elsewhere/session")).toBe(false);
});

test("the next gateway removes what a dead one left", () => {
  const script = `import("./dist/platform/temp.js").then((temp) => {
    temp.ensureTempDir(temp.tempDirFor("aa"));
    console.log(temp.tempDirFor("aa"));
  })`;
  const env = { ...process.env, TMPDIR: scratch().base };
  const run = () => execFileSync(process.execPath, ["-e", script], { env, encoding: "utf8" }).trim();
  const [first, second] = [run(), run()];
  expect([fs.existsSync(first), fs.existsSync(second)]).toEqual([false, true]);
});
