import { describe, expect, it } from "vitest";
import { rawMember } from "../../src/protocol/members.js";
import { faultOfMarks, paramHeaders, verifyParamHeaders } from "../../src/protocol/param-headers.js";

const tool = (schema) => JSON.stringify({ name: "t", inputSchema: { type: "object", ...schema } });
const marked = (name, type = "string") => ({ type, "x-mcp-header": name });
const params = (args) => [rawMember("arguments", args)];
const TOOL = tool({
  properties: {
    s: marked("S"),
    n: marked("N", "integer"),
    deep: { properties: { b: marked("B", ["boolean", "null"]) } },
  },
});

describe("marks", () => {
  it.each([
    [{ properties: { a: marked("") } }, "not a header's name"],
    [{ properties: { a: marked("A\r\nB") } }, "not a header's name"],
    [{ properties: { a: marked(7) } }, "not a header's name"],
    [{ properties: { a: marked("Same"), b: marked("sAME") } }, "used twice"],
    [{ properties: { a: marked("A", "number") } }, "not a string"],
    [{ properties: { a: marked("A", "null") } }, "not a string"],
    [{ properties: { a: { items: marked("A") } } }, "alone"],
    [{ anyOf: [{ properties: { a: marked("A") } }] }, "alone"],
    [{ $defs: { default: marked("A") } }, "alone"],
    [marked("A"), "alone"],
  ])("are invalid in %j", (schema, fault) => expect(faultOfMarks(tool(schema))).toContain(fault));

  it("are not seen in a property's name or default", () => {
    const properties = { "x-mcp-header": { type: "object", default: marked("") } };
    expect(faultOfMarks(tool({ properties }))).toBeUndefined();
  });
});

it.each([
  ['{"s":"eu","n":42.0,"deep":{"b":false}}', { "mcp-param-s": "eu", "mcp-param-n": "42", "mcp-param-b": "false" }],
  ['{"s":" a\\n","n":9007199254740993}', { "mcp-param-s": "=?base64?IGEK?=", "mcp-param-n": "9007199254740993" }],
  ['{"s":"","n":null,"deep":3}', { "mcp-param-s": "" }],
])("mirrors %s, and accepts its own headers", (args, headers) => {
  expect(paramHeaders(TOOL, params(args))).toEqual(headers);
  expect(() => verifyParamHeaders(TOOL, params(args), (name) => headers[name])).not.toThrow();
});

it("compares integers as numbers", () => {
  expect(() => verifyParamHeaders(TOOL, params('{"n":42}'), (name) => ({ "mcp-param-n": "42.0" })[name])).not.toThrow();
});

it.each([
  ['{"s":"eu"}', {}],
  ['{"s":"eu"}', { "mcp-param-s": "EU" }],
  ['{"s":"42"}', { "mcp-param-s": "42.0" }],
  ['{"s":"é"}', { "mcp-param-s": "é" }],
  ['{"s":"Hello"}', { "mcp-param-s": "=?base64?SGVsbG8?=" }],
  ['{"n":16}', { "mcp-param-n": "0x10" }],
  ['{"n":9007199254740993}', { "mcp-param-n": "9007199254740992" }],
  ['{"s":null}', { "mcp-param-s": "eu" }],
])("refuses %s with %j", (args, headers) => {
  expect(() => verifyParamHeaders(TOOL, params(args), (name) => headers[name])).toThrow(
    expect.objectContaining({ code: -32020 }),
  );
});
