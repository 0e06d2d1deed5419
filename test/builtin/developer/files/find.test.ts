import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { fileTools } from "../../../support/file-tools.js";

describe("list_directory", () => {
  it("lists by name and depth, without entering links, .git or what is excluded", async () => {
    const { call, put, link, root } = fileTools({}, {});
    for (const name of ["b.txt", "a/deep/x", "a/.env", "a/hidden/y", ".git/HEAD"]) put(name, "");
    put("a/.gooseignore", "hidden/");
    link("root/c", "a");
    execFileSync("mkfifo", [`${root}/d`]);
    const top = await call("list_directory");
    expect(top.entries.map(({ type }) => type)).toEqual(["directory", "directory", "file", "symlink", "other"]);
    expect(top.said).toBe(".git/\na/\nb.txt\nc (link)\nd (special)");
    expect((await call("list_directory", { depth: 9 })).entries.map(({ path }) => path)).toEqual([
      ".git",
      "a",
      "a/.gooseignore",
      "a/deep",
      "a/deep/x",
      "b.txt",
      "c",
      "d",
    ]);
    expect(await call("list_directory", { offset: 1, limit: 2 })).toMatchObject({
      entries: [{ path: "a" }, { path: "b.txt" }],
      hasMore: true,
      nextOffset: 3,
    });
    expect([
      (await call("list_directory", { path: "b.txt" })).code,
      (await call("list_directory", { path: "z" })).code,
    ]).toEqual(["invalid_arguments", "not_found"]);
  });

  it.each([
    [{ pattern: "*.TS" }, ["a.ts"]],
    [{ pattern: "?.ts", depth: 2 }, ["a.ts", "src/b.ts"]],
    [{ pattern: "src/*.ts" }, ["src/b.ts"]],
    [{ pattern: "src/**/*.{ts,js}" }, ["src/b.ts", "src/x/[id].js"]],
    [{ pattern: "src/**/*.{ts, js}" }, ["src/b.ts", "src/x/[id].js"]],
    [{ pattern: "src/*.{ts}" }, ["src/b.ts"]],
    [{ pattern: "**/[id].js" }, ["src/x/[id].js"]],
    [{ pattern: `${"*a".repeat(60)}b` }, []],
  ])("takes %j", async (input, paths) => {
    const { call, put } = fileTools();
    for (const name of ["a.ts", "src/b.ts", "src/x/[id].js", "a".repeat(200)]) put(name, "");
    expect((await call("list_directory", input)).entries.map(({ path }) => path)).toEqual(paths);
  });

  it.each([
    ["list_directory", { pattern: "*.ts" }, "Start it with **/"],
    ["list_directory", { pattern: "**/*.[jt]s" }, "takes only *"],
    ["search_files", { query: "a", pattern: "!*.js" }, "takes only *"],
    ["search_files", { query: "a", pattern: "*.js,*.ts" }, "takes only *"],
    ["search_files", { query: "a\\s+b", regex: true }, "across lines"],
  ])("says why %s %j may have found nothing", async (tool, input, hint) => {
    const { call, put } = fileTools();
    put("src/a.ts", "a\nb\n");
    expect((await call(tool, input)).said).toContain(hint);
  });

  it("holds a page to 500 entries and to 100 KB", async () => {
    const { call, put } = fileTools();
    for (let n = 0; n < 510; n++) put(`d/${String(n).padEnd(240, "x")}`, "");
    for (let n = 0; n < 510; n++) put(`e/${n}`, "");
    const [long, short] = [await call("list_directory", { path: "d" }), await call("list_directory", { path: "e" })];
    expect([long.hasMore, JSON.stringify(long.entries).length <= 100_001, short.entries.length]).toEqual([
      true,
      true,
      500,
    ]);
  });
});

describe.each(["linux", "darwin"])("search_files as on %s", (platform) => {
  function searching(policy = {}, overrides = {}) {
    const tools = fileTools(policy, overrides);
    const search = async (input, options = {}) => {
      // The binary is chosen by platform, once.
      await import("@vscode/ripgrep");
      const spy = platform === "darwin" ? vi.spyOn(process, "platform", "get").mockReturnValue(platform) : undefined;
      onTestFinished(() => spy?.mockRestore());
      return tools.call("search_files", input, options);
    };
    const found = async (input) => (await search(input)).matches.map(({ path, line }) => `${path}:${line}`);
    return { ...tools, search, found };
  }

  it("is literal and ignores case unless told otherwise, and takes dashes as data", async () => {
    const { put, search, found } = searching();
    put("-f", "--version\r\nA.C\r\nabc\r\n");
    expect((await search({ query: "a.c" })).matches).toEqual([{ path: "-f", line: 2, text: "A.C" }]);
    expect(await found({ query: "^a.c$", regex: true, caseSensitive: true })).toEqual(["-f:3"]);
    expect(await found({ query: "--version", path: "-f" })).toEqual(["-f:1"]);
    for (const query of ["(", "a\0b"])
      expect(await search({ query, regex: true })).toMatchObject({ code: "invalid_arguments" });
    expect((await search({ query: "a|b" })).said).toContain("set regex");
  });

  it("leaves out what is excluded, git-ignored, binary or behind a link, whatever the pattern", async () => {
    const { put, found, search, link, write, root, confinement } = searching({ exclude: { paths: ["vendor"] } });
    execFileSync("git", ["init", "-q", root]);
    put(".gitignore", "built.js");
    for (const name of [".env", "vendor/a.js", "built.js", ".git/note", ".github/a.js", "state/token"])
      put(name, "needle");
    put("blob.js", "needle\0");
    link("root/out.js", write("outside/a.js", "needle"));
    const stateInside = { confinement: { ...confinement, stateDir: `${root}/state` } };
    for (const pattern of [undefined, "*", "*.JS", "**/?.js"]) {
      expect((await search({ query: "needle", pattern }, stateInside)).matches.map(({ path }) => path)).toEqual([
        ".github/a.js",
      ]);
    }
    expect(await found({ query: "needle", pattern: "*.none" })).toEqual([]);
    expect(await search({ query: "needle", path: "blob.js" })).toMatchObject({ code: "invalid_arguments" });
  });

  it("finds text in any encoding, under any name, and cuts long lines", async () => {
    const { put, search } = searching();
    put("a\nb:1", Buffer.from("needle café", "latin1"));
    put("long", `needle${"x".repeat(1e6)}`);
    put("é", Buffer.from("\ufeffneedle é", "utf16le"));
    const { matches, said } = await search({ query: "needle" });
    expect(matches.map(({ path, text }) => [path, text.slice(0, 11)])).toEqual([
      ["a\nb:1", "needle caf\ufffd"],
      ["long", "needlexxxxx"],
      ["é", "needle é"],
    ]);
    expect(said.length).toBeLessThan(1000);
  });

  it("pages through many files in one order", async () => {
    const { put, search } = searching();
    const all = [];
    for (let n = 1000; n < 1600; n++) {
      const lines = n % 100 === 0 ? 7 : 1;
      put(`d${n >> 6}/${n}`, "needle\n".repeat(lines));
      all.push(...Array.from({ length: lines }, (_, line) => `d${n >> 6}/${n}:${line + 1}`));
    }
    for (const limit of [undefined, 107]) {
      const seen = [];
      for (let page = { hasMore: true, nextOffset: 0 }; page.hasMore; ) {
        page = await search({ query: "needle", offset: page.nextOffset, limit });
        seen.push(...page.matches.map(({ path, line }) => `${path}:${line}`));
      }
      expect(seen).toEqual(all);
    }
  });

  it("gives each match its context, and shows shared lines once", async () => {
    const { put, search } = searching();
    put("a", "one\nneedle\nneedle\nfour\nfive\nneedle");
    put("b", "needle\ntwo");
    const { matches, said } = await search({ query: "needle", contextLines: 1 });
    expect(matches.map(({ before, after }) => [before, after])).toEqual([
      [["one"], ["needle"]],
      [["needle"], ["four"]],
      [["five"], []],
      [[], ["two"]],
    ]);
    expect(said).toBe("a\n1-one\n2:needle\n3:needle\n4-four\n5-five\n6:needle\n\nb\n1:needle\n2-two");
    expect(await search({ query: "needle", contextLines: 2, limit: 1 })).toMatchObject({
      matches: [{ after: ["needle", "four"] }],
      hasMore: true,
    });
  });

  it("stops when cancelled, and leaves nothing open", async () => {
    const { put, search } = searching();
    put("a", "needle\n".repeat(5000));
    await search({ query: "needle" });
    const open = fs.readdirSync("/dev/fd").length;
    expect(await search({ query: "needle" }, { signal: AbortSignal.abort() })).toMatchObject({ success: false });
    await search({ query: "needle", limit: 1 });
    await expect.poll(() => fs.readdirSync("/dev/fd").length).toBeLessThanOrEqual(open);
  });
});
