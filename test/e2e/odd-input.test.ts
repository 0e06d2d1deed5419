import fc from "fast-check";
import { expect, test } from "vitest";
import type { PipeAgent } from "../support/agent.js";
import { expectAlive, nested, reach, SMALL_HEAP, times, WAYS } from "../support/endurance.js";
import { developer, mirror } from "../support/gateway.js";
import { anyText } from "../support/json-texts.mjs";

const META = "io.modelcontextprotocol/";
const ODD = [
  "null",
  "true",
  "-1",
  "1e400",
  '""',
  '"\\ud800"',
  '"__proto__"',
  "[]",
  "[null]",
  "{}",
  '{"toString":0,"valueOf":0}',
  nested(150),
];
const servers = () => ({ mcpServers: { m: mirror(), u: mirror({ unruly: true }), developer } });

/** The message as JSON, once for each odd value in place of each of its values. */
function variantsOf(message: object, odd = ODD): string[] {
  let count = 0;
  JSON.stringify(message, (_key, value) => (count++, value));
  return Array.from({ length: count - 1 }, (_, index) => {
    let at = 0;
    const text = JSON.stringify(message, (_key, value) => (at++ === index + 1 ? "ODD" : value));
    return odd.map((value) => text.replace('"ODD"', value));
  }).flat();
}

const REQUESTS = {
  "tools/call": { name: "m__echo", arguments: { text: "" }, requestState: "x", inputResponses: { a: {} } },
  "tools/list": { cursor: "" },
  "prompts/get": { name: "m__brief" },
  "resources/list": { cursor: "0" },
  "resources/read": { uri: "note:today" },
  "resources/subscribe": { uri: "note:today" },
  "completion/complete": { ref: { type: "ref/resource", uri: "note:today" } },
  "logging/setLevel": { level: "info" },
  initialize: { protocolVersion: "2025-11-25", capabilities: { elicitation: {} }, clientInfo: {} },
};

test.each(["legacy", "modern"])("every %s request is answered, whatever stands for each of its values", async (era) => {
  const { w, agent, child } = await reach("stdio", servers);
  const envelope = era === "modern" && {
    [`${META}protocolVersion`]: "2026-07-28",
    [`${META}clientCapabilities`]: { extensions: {} },
    [`${META}logLevel`]: "info",
  };
  const _meta = {
    "agent-working-dir": w.a,
    progressToken: 1,
    traceparent: "",
    "codex/sandbox-state-meta": { sandboxCwd: "" },
    ...envelope,
  };
  for (const [method, params] of Object.entries(REQUESTS)) {
    const variants = variantsOf({ ...params, _meta });
    const answers = await times(variants.length, (index) =>
      agent.request(method, {}, { rewrite: (text) => text.replace('{"_meta":{}}', variants[index]) }),
    );
    expect(answers.filter(({ code }) => code === "no answer")).toEqual([]);
  }
  await expectAlive(agent, child);
});

test.each(WAYS)("no text from an agent ends its connection over %s", async (way) => {
  const { agent, child } = await reach(way, servers);
  const cancellation = { jsonrpc: "2.0", method: "notifications/cancelled", params: { requestId: 1 } };
  const texts = [
    ...fc.sample(anyText, { seed: 1, numRuns: 300 }),
    ...variantsOf(cancellation),
    ...variantsOf({ jsonrpc: "2.0", id: 1, result: {} }),
  ];
  for (const text of texts) await agent.send(text.replaceAll("\n", " "));
  await expectAlive(agent, child);
});

test("no text from a server ends the gateway, or the server's instance", async () => {
  const { agent, child } = await reach("stdio", servers, { answer: () => ({ action: "decline" }) });
  const { pid } = (await agent.call("u__inspect")).json;
  const messages = [
    { id: 900, result: {} },
    { id: 900, error: { code: 1, message: "" } },
    { id: "q", method: "elicitation/create", params: { mode: "form", _meta: {} } },
    { method: "notifications/progress", params: { progressToken: 900 } },
    { method: "notifications/message", params: { level: "info" } },
    { method: "notifications/cancelled", params: { requestId: "q" } },
    { method: "notifications/resources/updated", params: { uri: "note:today" } },
    { method: "notifications/subscriptions/acknowledged", params: { _meta: { [`${META}subscriptionId`]: 1 } } },
  ];
  const texts = messages.flatMap((message) => variantsOf({ jsonrpc: "2.0", ...message }, [...ODD, nested(20_000)]));
  const text = `${[...texts, ...fc.sample(anyText, { seed: 2, numRuns: 300 })].join("\n")}\n`;
  expect((await agent.call("u__flood", { text, times: 1 })).text).toBe("flooded");
  expect((await agent.call("u__inspect")).json.pid).toBe(pid);
  await expectAlive(agent, child);
  expect((agent as PipeAgent).unclaimed.filter(({ result, error }) => result ?? error)).toEqual([]);
});

test("a result that is malformed, or asks too much, fails its own call", async () => {
  const { agent, child } = await reach("stdio", servers);
  const answered = async (rest: string) => (await agent.call("m__verbatim", { rest })).code;
  const questions = Array.from({ length: 300 }, (_, index) => `"q${index}":{"method":"roots/list"}`).join(",");
  expect(await answered('"result":{"content":[}')).toBe("server_unavailable");
  expect(await answered('"result":7')).toBe("server_unavailable");
  expect(await answered(`"result":{"resultType":"input_required","inputRequests":{${questions}}}`)).toBe("too_large");
  expect(await answered(`"result":{"content":[],"deep":${nested(100_000)}}`)).toBe("ok");
  await expectAlive(agent, child);
});

test("an answer that a server's death cuts short is reported as that death, and a whole one passes", async () => {
  const { agent } = await reach("stdio", servers);
  expect((await agent.call("u__exitWithin", { rest: '"result":{"content":[' })).text).toContain("exited with status 7");
  expect((await agent.call("u__exitWithin", { rest: '"result":{"content":[]}}' })).code).toBe("ok");
});

test("an absurdly deep definition costs only that tool", async () => {
  const deep = { name: "deep", inputSchema: { type: "object", default: JSON.parse(nested(600)) } };
  const { agent } = await reach("stdio", () => ({
    mcpServers: { m: mirror({ tools: [deep, "plain"] }, { pin: true }) },
  }));
  expect((await agent.toolNames()).filter((name) => /deep|plain/.test(name))).toEqual(["m__plain"]);
});

test("the deepest nesting that can be configured is safe to seal a question over", async () => {
  const settings = () => ({ mcpServers: { m: mirror({ era: "modern" }) }, limits: { nesting: 1000 } });
  const { agent } = await reach("stdio", settings, { modern: true, answer: () => ({ action: "decline" }) });
  const request = { method: "elicitation/create", params: { message: "?" } };
  expect((await agent.call("m__ask", { request, x: JSON.parse(nested(997)) })).json.result.action).toBe("decline");
});

test("millions of keys, elements or brackets are refused within a small heap", async () => {
  const { agent, child } = await reach("stdio", servers, { env: SMALL_HEAP });
  for (const params of [`{${'"a":0,'.repeat(3_000_000)}"a":0}`, `{"a":${nested(10_000_000)}}`])
    expect(
      (await agent.request("tools/list", {}, { rewrite: (text) => text.replace('{"_meta":{}}', params) })).code,
    ).toBe(-32600);
  await agent.send(`[${"10,".repeat(8_000_000)}0]`);
  await expectAlive(agent, child);
  expect((agent as PipeAgent).unclaimed.map(({ text }) => text)).toEqual([
    expect.stringContaining("A batch can hold 1024"),
  ]);
});
