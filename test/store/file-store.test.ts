import { spawnSync } from "node:child_process";
import fs from "node:fs";
import { expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { FileStore } from "../../src/store/file-store.js";
import { withFileLock } from "../../src/store/lock.js";
import { NewerFormat } from "../../src/store/store.js";
import { sweep } from "../../src/store/sweep.js";
import { hostWorld, PACKAGE } from "../support/library.js";
import { scratch } from "../support/scratch.js";

const COUNTS = { collection: "counts", version: 1, schema: z.object({ version: z.literal(1), count: z.number() }) };
const addOne = (current) => ({ version: 1, count: (current?.count ?? 0) + 1 });
const deadPid = () => String(spawnSync(process.execPath, ["-e", ""]).pid);

function open() {
  const files = scratch();
  const error = vi.fn();
  return {
    ...files,
    error,
    store: new FileStore(files.base, { error } as never),
    names: () => fs.readdirSync(files.at("counts")).sort(),
  };
}

function age(file: string, ms: number) {
  fs.utimesSync(file, new Date(Date.now() - ms), new Date(Date.now() - ms));
}

test("processes that change one document at once lose nothing, though a dead one left its lock", async () => {
  const { runHost, stateDir, write, read } = hostWorld();
  write("state/counts/aa.json.lock", deadPid());
  const source = `
    const { FileStore } = await import(${JSON.stringify(`${PACKAGE}dist/store/file-store.js`)});
    const store = new FileStore(${JSON.stringify(stateDir)}, console);
    const format = { collection: "counts", version: 1, schema: { safeParse: () => ({ success: true }) } };
    await Promise.all(Array.from({ length: 40 }, async () => {
      const { count } = await store.update(format, "aa", (current) => ({ version: 1, count: (current?.count ?? 0) + 1 }));
      if ((await store.get(format, "aa")).count < count) throw new Error("went backwards");
    }));`;
  for (const ran of await Promise.all([1, 2, 3, 4].map(() => runHost(source))))
    expect(ran).toMatchObject({ status: 0, stderr: "" });
  expect([JSON.parse(read("state/counts/aa.json")).count, fs.readdirSync(`${stateDir}/counts`)]).toEqual([
    160,
    ["aa.json"],
  ]);
});

test("files are for their owner alone, and a change that throws changes nothing", async () => {
  const { store, at, names } = open();
  await store.update(COUNTS, "aa", addOne);
  await expect(store.update(COUNTS, "aa", () => JSON.parse("{"))).rejects.toThrow(SyntaxError);
  expect([await store.get(COUNTS, "aa"), names()]).toEqual([{ version: 1, count: 1 }, ["aa.json"]]);
  expect(["counts", "counts/aa.json"].map((name) => fs.statSync(at(name)).mode & 0o777)).toEqual([0o700, 0o600]);
});

test.each(["", '{"version":1,"cou', "\0\0\0", "null", '{"count":1}', '{"version":1,"count":"1"}'])(
  "the damaged file %j is set aside, reported once, and counts as absent",
  async (text) => {
    const { store, write, read, error } = open();
    const file = write("counts/aa.json", text);
    expect(await Promise.all([store.get(COUNTS, "aa"), store.get(COUNTS, "aa")])).toEqual([undefined, undefined]);
    expect([read(`${file}.damaged`), error.mock.calls]).toEqual([
      text,
      [[expect.any(String), { file: `${file}.damaged` }]],
    ]);
    expect((await store.update(COUNTS, "aa", addOne)).count).toBe(1);
  },
);

test("a folder in a document's place is damage too, and a person's copy is no document", async () => {
  const { store, dir, write } = open();
  dir("counts/aa.json");
  write("counts/bb copy.json", '{"version":1,"count":1}');
  write("counts/._bb.json", "\0");
  expect([await store.get(COUNTS, "aa"), await store.keys(COUNTS)]).toEqual([undefined, []]);
});

test("a newer release's file is neither used, changed nor swept", async () => {
  const { store, write, read } = open();
  const file = write("counts/aa.json", '{"version":2}');
  await expect(store.get(COUNTS, "aa")).rejects.toThrow(NewerFormat);
  for (const change of [addOne, () => undefined])
    await expect(store.update(COUNTS, "aa", change)).rejects.toThrow(/Upgrade/);
  await sweep(store, COUNTS, () => true, new AbortController().signal);
  expect(read(file)).toBe('{"version":2}');
});

test("what dead writers left is cleared after an hour, and a damaged file after 30 days", async () => {
  const { store, write, names } = open();
  const all = ["aa.json", "bb.json.damaged", "cc.json.12ab.tmp", "cc.json.lock"];
  for (const name of all) write(`counts/${name}`, "");
  onTestFinished(() => void vi.useRealTimers());
  for (const [hours, left] of [
    [0, 4],
    [2, 2],
    [30 * 24, 1],
  ]) {
    vi.setSystemTime(Date.now() + hours * 3600_000);
    expect([await store.keys(COUNTS), names()]).toEqual([["aa"], all.slice(0, left)]);
  }
});

test.each([
  ["a dead process", deadPid, 0],
  ["a process that died before signing it", () => "", 3000],
  [
    "an earlier process with this one's id, as in a container",
    () => String(process.pid),
    process.uptime() * 1000 + 600_000,
  ],
  ["a process that is stuck", () => String(process.ppid), 7200_000],
])(
  "a lock is taken from %s",
  async (_name, holder, ms) => {
    const { write, at, has } = scratch();
    age(write("file.lock", holder()), ms);
    write("file.lock.lock", deadPid());
    expect([await withFileLock(at("file"), async () => "done", { maxHoldMs: 3600_000 }), has("file.lock")]).toEqual([
      "done",
      false,
    ]);
  },
  20_000,
);

test("a holder whose lock was taken from it leaves the new holder's alone", async () => {
  const { write, at, has } = scratch();
  await withFileLock(at("file"), async () => write("file.lock", String(process.ppid)));
  expect(has("file.lock")).toBe(true);
});

test("a living process's lock is waited for", async () => {
  const { store, write } = open();
  const lock = write("counts/aa.json.lock", String(process.ppid));
  const waiting = store.update(COUNTS, "aa", addOne);
  for (let count = 0; count < 5; count++) await store.update(COUNTS, "bb", addOne);
  expect(await store.get(COUNTS, "aa")).toBeUndefined();
  fs.rmSync(lock);
  expect((await waiting).count).toBe(1);
});

test.skipIf(process.platform === "win32")(
  "a change or a deletion resolves only after its folder has been synced",
  async () => {
    const { store, at, names } = open();
    const synced: string[][] = [];
    const { open: realOpen } = fs.promises;
    const spy = vi.spyOn(fs.promises, "open").mockImplementation(async (file, ...rest) => {
      const handle = await realOpen(file, ...rest);
      const sync = handle.sync.bind(handle);
      const record = () => sync().then(() => void synced.push(names().filter((name) => name.endsWith(".json"))));
      return file === at("counts") ? Object.assign(handle, { sync: record }) : handle;
    });
    onTestFinished(() => spy.mockRestore());
    await store.update(COUNTS, "aa", addOne);
    await store.update(COUNTS, "aa", () => undefined);
    expect(synced).toEqual([["aa.json"], []]);
  },
);
