import fs from "node:fs";
import { rename } from "node:fs/promises";
import { expect, it, onTestFinished, vi } from "vitest";
import { fileTools, sha } from "../../../support/file-tools.js";

vi.mock("node:fs/promises", async (original) => {
  const actual = await original();
  return { ...actual, rename: vi.fn(actual.rename) };
});

it("creates a directory once, and not over a file or where one is excluded", async () => {
  const { call, put } = fileTools({ exclude: { patterns: ["build/"] } });
  put("f", "");
  const create = async (path) => ((result) => result.code ?? result.created)(await call("create_directory", { path }));
  expect([await create("a/b"), await create("a/b"), await create("f"), await create("build")]).toEqual([
    true,
    false,
    "invalid_arguments",
    "path_excluded",
  ]);
});

it("moves files, links and directories, and never overwrites", async () => {
  const { call, put, text, link, at, root } = fileTools();
  put("d/f", "one");
  put("g", "two");
  link("root/out", at("state"));
  const move = (sourcePath, destinationPath) => call("move", { sourcePath, destinationPath });
  for (const [from, to] of [
    ["g", "d/f"],
    ["g", "d"],
    ["g", "out"],
    ["g", "g"],
    ["d", "d/in"],
    ["g", "new/"],
  ]) {
    expect(await move(from, to), `${from} ${to}`).toMatchObject({ code: "invalid_arguments" });
  }
  expect(await move("missing", "x")).toMatchObject({ code: "not_found" });
  expect(await move("g", "G")).toMatchObject({ versionToken: sha("two") });
  await move("d", "new/e");
  await move("out", "link");
  expect([text("new/e/f"), fs.readlinkSync(`${root}/link`)]).toEqual(["one", at("state")]);
});

it("changes only the spelling of a name that the disk would find either way", async () => {
  const { call, put, names } = fileTools();
  put("cafe\u0301", "");
  await call("move", { sourcePath: "cafe\u0301", destinationPath: "caf\u00e9" });
  expect(names()).toEqual(["caf\u00e9"]);
});

it("moves a tree to another disk", async () => {
  const { call, put, text, link, names, root } = fileTools();
  put("d/sub/f", "one", 0o700);
  link("root/d/link", "sub/f");
  rename.mockRejectedValueOnce(Object.assign(new Error("cross-device"), { code: "EXDEV" }));
  onTestFinished(() => rename.mockReset());
  await call("move", { sourcePath: "d", destinationPath: "e" });
  expect([names(), text("e/link"), fs.statSync(`${root}/e/sub/f`).mode & 0o777]).toEqual([["e"], "one", 0o700]);
});

it("deletes a link and not its target, and a full directory only when told to", async () => {
  const { call, put, link, write, has, names, at } = fileTools();
  write("outside/kept", "");
  put("d/sub/f", "");
  for (const name of ["link", "d/link"]) link(`root/${name}`, at("outside"));
  expect(await call("delete", { path: "d" })).toMatchObject({ code: "invalid_arguments" });
  expect(await call("delete", { path: "d", recursive: true, createBackup: true })).toMatchObject({
    code: "invalid_arguments",
  });
  for (const path of ["link/", "d"]) await call("delete", { path, recursive: true });
  expect([names(), has("outside/kept")]).toEqual([[], true]);
});

it("keeps the root, and the parents of what is excluded or protected, where they are", async () => {
  const { call, put, names, root, link } = fileTools({ exclude: { paths: ["private/key"] } });
  for (const name of ["a/1", "a/z/.env", "repo/.git/config", "rules/.gooseignore", "open/key", "git/hooks/x"])
    put(name, "");
  link("root/self", ".");
  const expected = {
    a: "path_excluded",
    repo: "path_not_allowed",
    rules: "path_not_allowed",
    ".": "path_not_allowed",
    [root]: "path_not_allowed",
    "self/a/..": "path_not_allowed",
  };
  for (const [path, code] of Object.entries(expected)) {
    expect(await call("delete", { path, recursive: true }), path).toMatchObject({ code });
    expect(await call("move", { sourcePath: path, destinationPath: "moved" }), path).toMatchObject({ code });
  }
  expect(await call("move", { sourcePath: "open", destinationPath: "private" })).toMatchObject({
    code: "path_excluded",
  });
  expect(await call("move", { sourcePath: "git", destinationPath: "repo/.git/modules/m" })).toMatchObject({
    code: "path_not_allowed",
  });
  expect([names(), names("a")]).toEqual([
    ["a", "git", "open", "repo", "rules", "self"],
    ["1", "z"],
  ]);
});
