import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { membersAt, membersOf, objectText } from "../../src/protocol/members.js";
import { onOneLine, readMessage } from "../../src/protocol/message.js";
import { readParams } from "../../src/protocol/params.js";
import { jsonText } from "../support/json-texts.mjs";

const SEEDED = { seed: 1, numRuns: 500 };
const request = (params: string) => `{"jsonrpc":"2.0","id":1,"method":"m","params":${params}}`;
const keys = (count: number) => `{${Array.from({ length: count }, (_, index) => `"k${index}":0`).join(",")}}`;

describe("readMessage", () => {
  test.each([
    ['{"jsonrpc":"2.0","id":1,"method":"m",}', -32700, "1"],
    ['{"id":1,"method":"m"}', -32600, "1"],
    ['{"jsonrpc":"2.0","id":1,"method":7}', -32600, "1"],
    ['{"jsonrpc":"2.0","id":null,"method":"m"}', -32600, undefined],
    ['{"jsonrpc":"2.0","id":1,"method":"m","Method":"n"}', -32600, "1"],
    ['{"jsonrpc":"2.0","id":1,"result":7}', -32600, "1"],
    [request("[]"), -32602, "1"],
    ["[]", -32600, undefined],
  ])("refuses %s", (text, code, id) => {
    expect(readMessage(text)).toMatchObject({ kind: "unreadable", id, error: { code } });
  });

  test("holds requests, and not results, to the nesting limit exactly", () => {
    const property = fc.property(fc.integer({ min: 1, max: 400 }), fc.integer({ min: -2, max: 2 }), (levels, slack) => {
      const body = `{"a":${"[".repeat(levels)}${"]".repeat(levels)}}`;
      expect(readMessage(request(body), levels + 2 + slack).kind).toBe(slack < 0 ? "unreadable" : "request");
      expect(readMessage(`{"jsonrpc":"2.0","id":1,"result":${body}}`, 1).kind).toBe("response");
    });
    fc.assert(property, SEEDED);
  });

  test("bounds a batch", () => {
    const batchOf = (count: number) => readMessage(`[${Array(count).fill(request("{}")).join(",")}]`);
    expect(batchOf(1024)).toMatchObject({ kind: "batch", messages: { length: 1024 } });
    expect(batchOf(1025)).toMatchObject({ error: { code: -32600, message: expect.stringContaining("1024") } });
  });

  test("bounds the keys of the envelope, and not those of the arguments", () => {
    expect(readMessage(request(keys(100_001)))).toMatchObject({ id: "1", error: { code: -32600 } });
    expect(readMessage(request(`{"arguments":${keys(100_001)}}`)).kind).toBe("request");
  });
});

test("onOneLine changes no value", () => {
  const property = fc.property(jsonText, (text) => {
    expect(onOneLine(text)).not.toMatch(/[\r\n]/);
    expect(JSON.parse(onOneLine(text))).toEqual(JSON.parse(text));
  });
  fc.assert(property, SEEDED);
});

describe("readParams", () => {
  const read = (text: string) => readParams(membersAt(membersOf(`{"params":${text}}`), "params"));
  const anyCase = (...words: string[]) => fc.mixedCase(fc.constantFrom(...words));

  test("withholds the gateway's keys in any letter case, and passes the others as they came", () => {
    const ours = anyCase(
      "agent-working-dir",
      "agent-session-id",
      "agent-ſession-id",
      "workgate/grant",
      "codex/sandbox-state-x",
      "progressToken",
    );
    const property = fc.property(fc.array(ours), jsonText, (names, value) => {
      const other = `"vendor/key":${value.trim()}`;
      const meta = [...names.map((name) => `"${name}":"/same"`), other];
      const params = read(`{"arguments":${value.trim()},"_meta":{${meta.join(",")}}}`);
      expect(objectText(params.meta)).toBe(`{${other}}`);
      expect(objectText(params.members)).toBe(`{"arguments":${value.trim()}}`);
      expect(params.directory).toBe(names.some((name) => /-dir$/i.test(name)) ? "/same" : undefined);
    });
    fc.assert(property, SEEDED);
  });

  test("refuses a second copy of a key that it reads, in any letter case and either order", () => {
    const pair = fc
      .constantFrom("name", "arguments", "_meta", "uri", "requestState")
      .chain((key) => fc.tuple(fc.constant(key), anyCase(key)));
    const property = fc.property(pair, ([one, other]) => {
      expect(() => read(`{"${one}":{},"${other}":{}}`)).toThrow(`Send "${one}" once`);
      expect(() => read(`{"${other}":{},"${one}":{}}`)).toThrow(`Send "${one}" once`);
    });
    fc.assert(property, SEEDED);
  });

  test("takes empty and null as absent, and refuses two different directories", () => {
    const codex = '"codex/sandbox-state-meta":{"sandboxCwd":"/c"}';
    expect(read(`{"_meta":{"agent-working-dir":"","Agent-Working-Dir":null,${codex}}}`).directory).toBe("/c");
    expect(read(`{"_meta":{${codex},"agent-working-dir":"/a"}}`).directory).toBe("/a");
    expect(() => read('{"_meta":{"agent-working-dir":"/a","AGENT-WORKING-DIR":"/b"}}')).toThrow("once");
  });

  test.each([7, "a\0b", "\ud800", "x".repeat(513)])("refuses a session id that is not plain text (case %#)", (id) => {
    expect(() => read(JSON.stringify({ _meta: { "agent-session-id": id } }))).toThrow("A session id must be");
  });
});
