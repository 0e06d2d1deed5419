import { spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import * as built from "../../../dist/builtin/disk/file-locks.js";
import { withFilesLocked } from "../../../src/builtin/disk/file-locks.js";
import { developer, world } from "../../support/gateway.js";
import { inProcessWorld } from "../../support/in-process.js";
import { scratch } from "../../support/scratch.js";

const MODULE = new URL("../../../dist/builtin/disk/file-locks.js", import.meta.url).href;

test("gateways with nothing in common lose none of each other's edits, and leave no lock in the project", async () => {
  const w = world();
  const agents = await Promise.all(
    ["one", "two"].map((name) => {
      const env = { WORKGATE_STATE_DIR: w.at(`${name}/state`), HOME: w.dir(name), TMPDIR: w.dir(`${name}/tmp`) };
      return w.stdio({ mcpServers: { developer } }, { cwd: w.a, env });
    }),
  );
  const marks = Array.from({ length: 80 }, (_, index) => `<${index}>`);
  w.write("projects/a/f", marks.join("\n"));
  const edits = marks.map((search, index) =>
    agents[index % 2].call("developer__replace_in_file", { path: "f", search, replace: "done" }),
  );
  expect((await Promise.all(edits)).filter(({ result }) => result.isError)).toEqual([]);
  expect([w.read("projects/a/f"), fs.readdirSync(w.a)]).toEqual([marks.map(() => "done").join("\n"), ["f"]]);
});

test("a holder in another process is waited for until the call is cancelled, and no longer once it has crashed", async () => {
  const file = scratch().at("f");
  const script = `import { withFilesLocked } from ${JSON.stringify(MODULE)};
    await withFilesLocked([${JSON.stringify(file)}], new AbortController(), () => new Promise(() => setInterval(() => console.log(process.pid), 20)));`;
  // Its parent never collects it, so it stays a zombie.
  const parent = spawn("sh", ["-c", '"$0" --input-type=module -e "$1" & exec sleep 60', process.execPath, script]);
  onTestFinished(() => void parent.kill());
  const holder = Number.parseInt(String((await once(parent.stdout, "data"))[0]), 10);
  const take = (ms: number) =>
    withFilesLocked([file, file.toUpperCase()], { signal: AbortSignal.timeout(ms) }, async () => "mine").catch(
      ({ name }) => name,
    );
  const whileHeld = await take(100);
  process.kill(holder, "SIGKILL");
  // Only Linux shows that a process is a zombie.
  if (process.platform !== "linux") parent.kill();
  expect([whileHeld, await take(15_000)]).toEqual(["TimeoutError", "mine"]);
});

test("a call that ends while it waits for another's edit is told that it did not run", async () => {
  const w = inProcessWorld();
  const agent = await w.stdio({ mcpServers: { developer }, limits: { callSeconds: 2 } }, { cwd: w.a });
  const file = w.write("projects/a/f", "old");
  let release = () => {};
  const held = built.withFilesLocked(
    [file],
    new AbortController(),
    () => new Promise<void>((done) => (release = done)),
  );
  const { text } = await agent.call("developer__write_file", { path: "f", content: "new" });
  release();
  await held;
  await built.withFilesLocked([file], new AbortController(), async () => {});
  expect([text, w.read("projects/a/f")]).toEqual([expect.stringContaining("It did not run."), "old"]);
});
