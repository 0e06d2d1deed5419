import { expect, test } from "vitest";
import { developer } from "../support/gateway.js";
import { inProcessWorld } from "../support/in-process.js";

async function start(settings = {}) {
  const w = inProcessWorld();
  w.write("projects/a/f", "one 1.0\ntwo\nthree\n");
  const mcpServers = { developer: { ...developer, toolsets: ["commands", "files", "review"] } };
  const agent = await w.stdio({ mcpServers, ...settings }, { cwd: w.a });
  const call = async (name: string, input: object) =>
    (await agent.call(`developer__${name}`, input)).result.structuredContent;
  return { w, agent, call };
}

test("an empty optional argument is absent, and a value of the wrong type is read if it can mean one thing", async () => {
  const { w, call } = await start();
  const empty = { paths: [], startLine: "", aroundLine: null, maxLines: 0, encoding: "" };
  const { versionToken } = await call("read_file", { path: "f", ...empty });
  expect(await call("read_file", { path: ["f"], startLine: "2", maxLines: "1" })).toMatchObject({ content: "two\n" });
  for (const paths of ["f", '["f"]']) expect((await call("read_file", { paths, path: "" })).files).toHaveLength(1);
  const filled = { search: "two", replace: "", startLine: 0, endLine: "0", afterLine: 0, content: "" };
  for (const edits of [[filled], filled, JSON.stringify([filled])])
    expect((await call("prepare_edit", { path: "f", versionToken, edits })).diff).toContain("-two\n+\n");
  await call("replace_in_file", {
    path: "f",
    search: "e",
    replace: "",
    replaceAll: "True",
    regex: 0,
    versionToken: "",
  });
  await call("insert_lines", { path: "f", afterLine: "0", content: 42 });
  expect(w.read("projects/a/f")).toBe("42\non 1.0\ntwo\nthr\n");
});

test("a misspelt key, and a value that could mean several things, are refused", async () => {
  const { call } = await start();
  for (const input of [
    { startline: 2 },
    { startline: "" },
    { startLine: 0 },
    { startLine: "two" },
    { startLine: "1.5" },
    { startLine: [1, 2] },
  ])
    expect(await call("read_file", { path: "f", ...input })).toMatchObject({ code: "invalid_arguments" });
  expect(await call("write_file", { path: "g", content: { a: 1 } })).toMatchObject({ code: "invalid_arguments" });
  expect(await call("write_file", { path: "", content: "" })).toMatchObject({ code: "invalid_arguments" });
});

test("rules judge a value as the tool takes it", async () => {
  const rules = [
    { tools: ["*"], argument: "paths", deny: ["f"] },
    { tools: ["*"], argument: "recursive", deny: ["true"] },
  ];
  const { call } = await start({ policy: { arguments: rules } });
  expect(await call("read_file", { paths: '["f"]' })).toMatchObject({ code: "argument_not_allowed" });
  expect(await call("delete", { path: "f", recursive: 1 })).toMatchObject({ code: "argument_not_allowed" });
});

test("call_tool takes its arguments as text too, in which a number keeps its spelling", async () => {
  const { w, agent } = await start({ gateway: { toolSearch: true } });
  const text = '{\n"path": "f", "search": 1.0, "replace": 2.50}';
  await agent.call("call_tool", { name: "developer__replace_in_file", arguments: text });
  expect(w.read("projects/a/f")).toBe("one 2.50\ntwo\nthree\n");
});

test("the default list is under 12 KB", async () => {
  const w = inProcessWorld();
  const agent = await w.stdio(undefined, { cwd: w.a });
  const { result } = await agent.request("tools/list", {});
  expect(result.tools.map(({ name }) => name)).toContain("developer__apply_patch");
  expect(Buffer.byteLength(JSON.stringify(result.tools))).toBeLessThan(12_000);
});
