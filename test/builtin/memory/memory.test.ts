import { execFile } from "node:child_process";
import fs from "node:fs";
import { promisify } from "node:util";
import fc from "fast-check";
import { expect, it, onTestFinished, vi } from "vitest";
import { formatMemory, parseMemories } from "../../../src/builtin/memory/format.js";
import { createServer } from "../../../src/builtin/memory/index.js";
import { caller, confined, toolsetOptions } from "../../support/bundled.js";

const FILE = "root/.goose/memory/dev.txt";

async function remembering(policy = {}, overrides = {}) {
  const world = confined(policy, overrides);
  vi.stubEnv("XDG_CONFIG_HOME", world.at("config"));
  onTestFinished(() => void vi.unstubAllEnvs());
  const raw = caller(await createServer(toolsetOptions), world.confinement);
  const call = async (name, input = {}, options = {}) =>
    (await raw(name, { category: "dev", is_global: false, ...input }, options)).structuredContent;
  const all = async (input = {}) => (await call("retrieve_memories", input)).memories.map(({ data }) => data);
  return { ...world, call, all };
}

it("keeps its tool list small", async () => {
  const { tools } = await createServer(toolsetOptions);
  expect(
    JSON.stringify(tools.map((tool) => ({ ...tool.describe(), name: `memory__${tool.name}` }))).length,
  ).toBeLessThan(1800);
});

it("writes Goose's format under the root, wherever in it the session works", async () => {
  const { call, read, confinement, dir } = await remembering();
  await call("remember_memory", { data: "use pnpm", tags: ["a", "b\n\nc"] });
  await call(
    "remember_memory",
    { data: "port 8080" },
    { confinement: { ...confinement, workingDir: dir("root/sub") } },
  );
  expect(read(FILE)).toBe("# a b c\nuse pnpm\n\nport 8080\n\n");
});

it("reads any data back as one entry, which Goose also takes for one", () => {
  const data = fc
    .string({ unit: fc.constantFrom("a", "#", " ", "\n", "\r", "\t", "\ufeff"), maxLength: 10 })
    .filter((text) => text.trim() !== "");
  const memories = fc.array(fc.record({ tags: fc.constantFrom([], ["t"], ["#t", "u"]), data }), { maxLength: 4 });
  const property = fc.property(memories, (saved) => {
    const text = saved.map(formatMemory).join("");
    expect(parseMemories(text)).toMatchObject(saved);
    expect(text.split("\n\n").length).toBe(saved.length + 1);
  });
  fc.assert(property, { seed: 5, numRuns: 2000 });
});

it("reads, extends and trims a file that someone has edited", async () => {
  const { call, write, read, all } = await remembering();
  write(FILE, "\ufeff# t\r\none\r\n\r\n\r\n# t\r\ntwo\r\nlines\r\n\r\nthree");
  await call("remember_memory", { data: "four" });
  expect(await all()).toEqual(["one", "two\nlines", "three", "four"]);
  expect(await call("remove_specific_memory", { memory_content: "o\nline" })).toMatchObject({ removed: 1 });
  expect(read(FILE)).toBe("\ufeff# t\r\none\r\n\r\n\r\nthree\r\n\r\nfour\r\n\r\n");
});

it("takes * for every category, and leaves other files alone", async () => {
  const { call, write, all, at } = await remembering({ exclude: { patterns: ["private.txt"] } });
  expect([
    await all({ category: "*" }),
    (await call("remove_specific_memory", { memory_content: "x" })).removed,
  ]).toEqual([[], 0]);
  for (const name of ["b.txt", "a.txt", "private.txt", "notes.md"]) write(`root/.goose/memory/${name}`, `${name}\n\n`);
  expect(await all({ category: "*" })).toEqual(["a.txt", "b.txt"]);
  expect(await call("retrieve_memories", { category: "private" })).toMatchObject({ code: "path_excluded" });
  expect(await call("remove_memory_category", { category: "*" })).toMatchObject({ removed: 2 });
  expect(fs.readdirSync(at("root/.goose/memory")).sort()).toEqual(["notes.md", "private.txt"]);
});

it("gives many memories in pages", async () => {
  const { call, write, all } = await remembering();
  write(FILE, Array.from({ length: 502 }, (_, n) => `note ${n}\n\n`).join(""));
  expect(await call("retrieve_memories")).toMatchObject({ hasMore: true, nextOffset: 500 });
  expect(await all({ offset: 500 })).toEqual(["note 500", "note 501"]);
});

it("refuses a category that is no plain name, and empty or huge text", async () => {
  const { call, has } = await remembering();
  for (const category of ["", "..", "../x", "a/b", "a\\b", "a\nb", "*", "x".repeat(300)]) {
    expect(await call("remember_memory", { category, data: "x" }), category).toMatchObject({
      code: "invalid_arguments",
    });
  }
  expect(await call("remember_memory", { data: " \n" })).toMatchObject({ code: "invalid_arguments" });
  expect(await call("remove_specific_memory", { memory_content: "" })).toMatchObject({ code: "invalid_arguments" });
  expect(has("root/.goose")).toBe(false);
  expect(await call("remember_memory", { data: "x".repeat(17 << 20) })).toMatchObject({ code: "too_large" });
});

it("keeps global memories in the user's configuration, away from pinned and read-only sessions", async () => {
  const { call, read, confinement, link, dir } = await remembering();
  const remember = async (is_global, changes) =>
    (await call("remember_memory", { data: "x", is_global }, { confinement: { ...confinement, ...changes } })).code;
  const notSet = { root: undefined, workingDir: undefined };
  expect([await remember(true, notSet), await remember(false, notSet)]).toEqual([undefined, "directory_not_set"]);
  expect(await remember(true, { pinned: true })).toBe("path_not_allowed");
  expect(await remember(true, { policy: { ...confinement.policy, readOnly: true } })).toBe("path_not_allowed");
  link("root/.goose", dir("config/goose"));
  expect(await remember(false, {})).toBe("path_not_allowed");
  expect(read("config/goose/memory/dev.txt")).toBe("x\n\n");
});

it("passes over a lock that an earlier release left beside the file", async () => {
  const { call, dir, all } = await remembering();
  fs.utimesSync(dir("root/.goose/memory/.dev.txt.lock"), 0, 0);
  await call("remember_memory", { data: "x" });
  expect(await all()).toEqual(["x"]);
});

it("loses no save while several processes save and remove", async () => {
  const { confinement, all, at } = await remembering();
  const script = `import { createServer } from ${JSON.stringify(new URL("../../../dist/builtin/memory/index.js", import.meta.url))};
    const { tools } = await createServer({});
    const context = { context: ${JSON.stringify(confinement)}, signal: new AbortController().signal };
    const call = (name, input) => tools.find((tool) => tool.name === name).call({ category: "dev", is_global: false, ...input }, context);
    await Promise.all(Array.from({ length: 20 }, async (_, n) => {
      const name = process.argv[1] + n + ".";
      for (const data of ["keep " + name, "drop " + name]) await call("remember_memory", { data });
      await call("remove_specific_memory", { memory_content: "drop " + name });
    }));`;
  const names = ["a", "b", "c"];
  await Promise.all(
    names.map((name) => promisify(execFile)(process.execPath, ["--input-type=module", "-e", script, name])),
  );
  expect((await all()).sort()).toEqual(
    names.flatMap((name) => Array.from({ length: 20 }, (_, n) => `keep ${name}${n}.`)).sort(),
  );
  expect(fs.readdirSync(at("root/.goose/memory"))).toEqual(["dev.txt"]);
});
