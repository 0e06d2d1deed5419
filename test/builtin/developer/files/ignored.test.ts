import { execFileSync } from "node:child_process";
import fs from "node:fs";
import fc from "fast-check";
import { expect, it } from "vitest";
import { fileTools } from "../../../support/file-tools.js";

function project() {
  const tools = fileTools();
  execFileSync("git", ["init", "-q", tools.root]);
  tools.put(".gitignore", "node_modules\ndist/\n.env\n");
  for (const name of ["node_modules/x/dist/index.ts", "src/mine.ts", ".env"])
    tools.put(name, `needle ${name}\r\nthread\n`);
  const listed = async (input) => (await tools.call("list_directory", input)).entries.map(({ path }) => path);
  const found = async (input) =>
    (await tools.call("search_files", input)).matches.map(({ path, line }) => `${path}:${line}`);
  return { ...tools, listed, found };
}

it("skips what git ignores, unless it is asked for by includeIgnored or by its path", async () => {
  const { call, listed, found } = project();
  const theirs = "node_modules/x/dist/index.ts";
  expect(await listed({ pattern: "**/*.ts" })).toEqual(["src/mine.ts"]);
  expect(await listed({ pattern: "**/*.ts", includeIgnored: true })).toEqual([theirs, "src/mine.ts"]);
  expect(await listed({ pattern: "**/*.ts", path: "node_modules/x" })).toEqual([theirs]);
  expect((await call("list_directory", { depth: 3 })).said).toBe(
    ".git/\n.gitignore\nnode_modules/ (ignored)\nsrc/\nsrc/mine.ts",
  );
  expect(await found({ query: "needle", includeIgnored: true })).toEqual([`${theirs}:1`, "src/mine.ts:1"]);
  expect(await found({ query: "needle", path: "node_modules/x" })).toEqual([`${theirs}:1`]);
});

it("says that it skipped ignored files when it found nothing, and only then", async () => {
  const { call } = project();
  const note = "Git-ignored files were skipped, such as node_modules; set includeIgnored to look there too.";
  expect((await call("search_files", { query: "index" })).said).toBe(`No matches. ${note}`);
  expect((await call("list_directory", { pattern: "**/index.ts" })).said).toBe(`Nothing matches the pattern. ${note}`);
  expect((await call("search_files", { query: "index", path: "src" })).said).toBe("No matches.");
  expect((await call("search_files", { query: "absent", includeIgnored: true })).said).toBe("No matches.");
});

it("finds text across lines, whatever ends them, and pages through it", async () => {
  const { found, put } = project();
  const both = ["src/mine.ts:1", "src/mine.ts:2"];
  for (const query of ["ts\\nthread", "ts\nthread$", "(?s)needle.*thread", "needle[\\s\\S]+?thread", "ts\\r?\\nth"])
    expect(await found({ query, regex: true }), query).toEqual(both);
  expect(await found({ query: "mine.ts\nthr" })).toEqual(both);
  expect(await found({ query: "needle[^\\n]*thread", regex: true })).toEqual([]);
  put("src/other.ts", "ts\nthread\n");
  expect(await found({ query: "ts\nthread", offset: 1, limit: 2 })).toEqual(["src/mine.ts:2", "src/other.ts:1"]);
});

it("agrees with git on what random ignore files leave", async () => {
  const { call, put, root } = fileTools();
  const env = { PATH: process.env.PATH, GIT_CONFIG_GLOBAL: "/dev/null", GIT_CONFIG_NOSYSTEM: "1" };
  const git = (...args) =>
    execFileSync("git", ["-c", "core.ignoreCase=false", ...args], { cwd: root, env, encoding: "utf8" });
  git("init", "-q");
  for (const folder of ["", "a/", "a/a/", "a/b/", "b/", "b/ab/"])
    for (const name of ["x.c", "y.o", "!x", "z "]) put(folder + name, "");
  const name = fc.constantFrom(
    "a",
    "b",
    "*",
    "**",
    "?",
    "*.o",
    "x.*",
    "[a-b]",
    "[!a]*",
    "*b*",
    "\\!x",
    "z\\ ",
    "z ",
    "#a",
  );
  const pattern = fc
    .tuple(
      fc.constantFrom("", "", "!", "/", "!/"),
      fc.array(name, { minLength: 1, maxLength: 3 }),
      fc.constantFrom("", "", "/"),
    )
    .map(([start, names, end]) => start + names.join("/") + end);
  const text = fc.array(pattern, { maxLength: 3 }).map((lines) => lines.join("\n"));
  const property = fc.asyncProperty(fc.tuple(text, text, text), async (texts) => {
    for (const [index, file] of [".git/info/exclude", ".gitignore", "a/.gitignore"].entries()) put(file, texts[index]);
    const { entries } = await call("list_directory", { pattern: "**/*" });
    const files = entries.filter(({ type }) => type === "file").map(({ path }) => path);
    expect(files.sort()).toEqual(git("ls-files", "-oz", "--exclude-standard").split("\0").slice(0, -1).sort());
  });
  await fc.assert(property, { seed: 2, numRuns: 100 });
  fs.writeFileSync(`${root}/.gitignore`, `${"*a".repeat(40)}b\n[z-a]`);
  put("a".repeat(200), "");
  expect((await call("list_directory", { pattern: "aa*" })).entries).toHaveLength(1);
});
