import { spawnSync } from "node:child_process";
import fs from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { watchConfig } from "../../src/config/watch.js";
import { scratch } from "../support/scratch.js";

function watched(file) {
  const seen = [];
  const stop = watchConfig(file, () => seen.push(fs.existsSync(file) ? fs.readFileSync(file, "utf8") : "gone"));
  onTestFinished(stop);
  return { seen, stop, sees: (text) => expect.poll(() => seen.at(-1)).toBe(text) };
}

test("a save in place, a replacement, and a folder that goes and comes back", async () => {
  const { write, at } = scratch();
  const file = write("conf/c.json", "0");
  const { seen, sees } = watched(file);
  write("conf/c.json", "1");
  await sees("1");
  fs.renameSync(write("conf/next", "2"), file);
  await sees("2");
  fs.rmSync(at("conf"), { recursive: true });
  await sees("gone");
  write("conf/c.json", "3");
  await sees("3");
  expect(seen).toEqual(["1", "2", "gone", "3"]);
});

test("a link's target is saved, and the link is pointed elsewhere", async () => {
  const { write, link } = scratch();
  const other = write("other", "2");
  const file = link("conf/c.json", write("dotfiles/c.json", "0"));
  const { sees } = watched(file);
  write("dotfiles/c.json", "1");
  await sees("1");
  fs.renameSync(link("conf/next", other), file);
  await sees("2");
});

test("nothing is reported once stopped", async () => {
  const { write } = scratch();
  const file = write("c.json", "0");
  const [stopped, running] = [watched(file), watched(file)];
  stopped.stop();
  write("c.json", "1");
  await running.sees("1");
  expect(stopped.seen).toEqual([]);
});

test("watching does not keep a process alive", () => {
  const script = `(await import("./dist/config/watch.js")).watchConfig("package.json", () => {})`;
  expect(spawnSync(process.execPath, ["--input-type=module", "-e", script], { timeout: 30_000 }).status).toBe(0);
});
