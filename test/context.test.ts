import fs from "node:fs";
import { expect, test } from "vitest";
import { sessionIdOf, workingDirOf } from "../src/context.js";

const _meta = { "agent-working-dir": "/src/app", "agent-session-id": "s1" };

test.each([
  ["a _meta object", _meta],
  ["the 1.x SDK's context", { _meta, sessionId: "the transport's" }],
  ["the 2.x SDK's context", { mcpReq: { _meta }, sessionId: "the transport's" }],
  ["keys in another letter case", { "Agent-Working-Dir": "/src/app", "AGENT-SESSION-ID": "s1" }],
])("it reads %s", (_what, source) => {
  expect([workingDirOf(source), sessionIdOf(source)]).toEqual(["/src/app", "s1"]);
});

test("anything else gives undefined", () => {
  const bad = ["", null, 7, ["/src"]].map((value) => ({ "agent-working-dir": value, "agent-session-id": value }));
  for (const source of [undefined, null, "/src", {}, { _meta: null }, { mcpReq: {} }, { arguments: _meta }, ...bad])
    expect([workingDirOf(source), sessionIdOf(source)]).toEqual([undefined, undefined]);
});

test("a tool's arguments cannot stand in for the _meta beside them", () => {
  expect(workingDirOf({ arguments: { _meta }, _meta: {} })).toBeUndefined();
});

test("it loads nothing else", () => {
  expect(fs.readFileSync(new URL("../dist/context.js", import.meta.url), "utf8")).not.toMatch(/\b(import|require)\b/);
});
