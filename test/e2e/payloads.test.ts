import { expect, test } from "vitest";
import { Answer } from "../support/agent.js";
import { mirror } from "../support/gateway.js";
import { inProcessWorld } from "../support/in-process.js";
import { arrive, bothEras, ERAS, inspect, META, WAYS } from "../support/relay.js";

const ODD = String.raw`{"big":9007199254740993, "price":1.10,"huge":1e400,"zero":-0,"s":"\u00e9\/\ud800 漢","k":1,"k":2,"__proto__":[]}`;

test.each(WAYS)("a $era agent on $transport exchanges exact payloads with servers of both eras", async (way) => {
  const w = inProcessWorld();
  const agent = await arrive(w, way, { mcpServers: bothEras(), workspace: { defaultDir: w.a } });
  for (const server of ERAS) {
    const rewrite = (text: string) => text.replace('"arguments":{}', `"future":${ODD},"arguments":${ODD}`);
    expect((await agent.call(`${server}__wire`, {}, { rewrite })).text).toContain(`"future":${ODD},"arguments":${ODD}`);

    const body = `"content":[{"type":"hologram","x":${ODD}}],"structuredContent":${ODD},"_meta":{"a":1.10},"new":null}`;
    const result = await agent.call(`${server}__verbatim`, { rest: `"result":{${body}` });
    expect(result.wire).toContain(`"result":{${way.modern ? '"resultType":"complete",' : ""}${body}`);

    const error = `"error":{"code":-31999,"message":"no","data":${ODD},"more":1.0}`;
    expect((await agent.call(`${server}__verbatim`, { rest: error })).wire).toContain(error);

    const options = { session: "s 1/é" };
    const prompt = await agent.request("prompts/get", { name: `${server}__brief` }, options);
    const resource = await agent.request("resources/read", { uri: `${server}://items/1` }, options);
    for (const { params, label } of [
      await inspect(agent, options, server),
      JSON.parse(prompt.result.messages[0].content.text),
      JSON.parse(resource.result.contents[0].text),
    ]) {
      expect(label).toBe(server);
      expect(params._meta).toMatchObject({ "agent-working-dir": w.a, "agent-session-id": "s 1/é" });
      expect(params._meta[`${META}protocolVersion`]).toBe(server === "modern" ? "2026-07-28" : undefined);
    }
    expect((await agent.request("resources/read", { uri: `${server}://items/missing` })).code).toBe(
      way.modern || server === "modern" ? -32602 : -32002,
    );
    if (way.modern)
      expect(resource.result).toMatchObject({ cacheScope: "private", ttlMs: server === "modern" ? 5 : 0 });
  }
  const retired = await agent.call("legacy__verbatim", { rest: '"error":{"code":-32042,"message":"Go","data":[1]}' });
  expect(retired.error).toEqual({ code: way.modern ? -32603 : -32042, message: "Go", data: [1] });
  const unknown = await agent.call("nobody__x");
  expect([unknown.code, unknown.text]).toEqual([-32602, expect.stringContaining("nobody__x")]);
  expect((await agent.request("ping")).code).toBe(way.modern ? -32601 : "ok");
  expect((await agent.request("tasks/list")).code).toBe(-32601);
});

test("the agent's own copies of the gateway's keys are removed, and the rest of _meta passes", async () => {
  const w = inProcessWorld();
  const agent = await w.stdio({ mcpServers: { m: mirror() } });
  const unset = await inspect(agent, { dir: "" });
  expect(unset.params._meta).toEqual({ "agent-session-id": expect.stringMatching(/.{16}/) });

  const meta = {
    "Agent-Working-Dir": w.link("alias", w.a),
    "AGENT-SESSION-ID": "mine",
    "workgate/grant": { root: "/" },
    "WorkGate/other": 1,
    "codex/sandbox-state-meta": { sandboxCwd: `file://${w.b}` },
    "codex/sandbox-state": {},
    ProgressToken: 1,
    threadId: "t",
    "example.com/kept": [1],
  };
  const { params } = (await agent.request("tools/call", { name: "m__inspect", task: { ttl: 1 } }, { meta })).json;
  expect(params).toEqual({
    name: "inspect",
    _meta: { "agent-working-dir": w.a, "agent-session-id": "mine", threadId: "t", "example.com/kept": [1] },
  });
});

test("a request that repeats a key which the gateway reads reaches no server", async () => {
  const w = inProcessWorld();
  const agent = await w.stdio({ mcpServers: { m: mirror({ journal: w.journal }) } });
  const repeats = [
    '"name":"m__exit"',
    '"Name":"exit"',
    '"n\\u0061me":"exit"',
    '"ARGUMENTS":{}',
    '"argumentſ":{}',
    '"_meta":{}',
  ];
  for (const repeat of repeats) {
    const rewrite = (text: string) => text.replace('"params":{', `"params":{${repeat},`);
    expect((await agent.call("m__echo", {}, { rewrite })).code, repeat).toBe(-32602);
  }
  for (const repeat of ['"Method":"ping"', '"params":{}'])
    expect((await agent.call("m__echo", {}, { rewrite: (text) => `{${repeat},${text.slice(1)}` })).code).toBe(-32600);
  expect((await agent.call("m__echo", {}, { dir: w.a, meta: { "AGENT-WORKING-DIR": w.b } })).code).toBe(-32602);
  const ref = { type: "ref/prompt", name: "m__brief", NAME: "other" };
  expect((await agent.request("completion/complete", { ref, argument: { name: "a", value: "" } })).code).toBe(-32602);
  expect([...w.received("tools/call"), ...w.received("completion/complete")]).toEqual([]);
});

test("ids come back as they were sent, are never reused downstream, and need not be unique", async () => {
  const w = inProcessWorld();
  const agent = await w.stdio({ mcpServers: { m: mirror({ journal: w.journal }) } });
  const ids = ["9007199254740993", "1.0", '"\\u0061"', '""', "0", "0"];
  for (const [index, id] of ids.entries())
    await agent.send(
      `{"jsonrpc":"2.0","id":${id},"method":"tools/call","params":{"name":"m__echo","arguments":{"text":"${index}"}}}`,
    );
  await expect.poll(() => agent.unclaimed).toHaveLength(ids.length);
  for (const { text, wire } of agent.unclaimed) expect(wire).toContain(`"id":${ids[Number(text)]},`);
  expect(new Set(w.received("tools/call").map(({ id }) => id)).size).toBe(ids.length);
});

test.each(WAYS.filter(({ modern }) => !modern))("a batch on $transport is answered in one array", async (way) => {
  const agent = await arrive(inProcessWorld(), way, { mcpServers: { m: mirror() } }, { version: "2025-03-26" });
  const batch = [
    { id: 1, method: "tools/call", params: { name: "m__echo", arguments: { text: "one" } } },
    { method: "notifications/cancelled", params: { requestId: "long finished" } },
    { id: 2, method: "ping" },
    { id: 3, method: 7 },
  ];
  const sent = await agent.send(JSON.stringify(batch.map((message) => ({ jsonrpc: "2.0", ...message }))));
  await expect.poll(() => sent.wire || agent.unclaimed[0]).toBeTruthy();
  const answers = JSON.parse(sent.wire || agent.unclaimed[0].wire).map((each) => new Answer(JSON.stringify(each)));
  expect(Object.fromEntries(answers.map(({ id, code }) => [id, code]))).toEqual({ 1: "ok", 2: "ok", 3: -32600 });
});

test("a malformed or oversized result fails its own call, and the instance lives on", async () => {
  const agent = await inProcessWorld().stdio({ mcpServers: { m: mirror() }, limits: { messageBytes: 100_000 } });
  const { pid } = await inspect(agent);
  for (const rest of ['"result":{"content":[NaN]}', '"result":null', '"error":"no"']) {
    const answer = await agent.call("m__verbatim", { rest });
    expect([answer.code, answer.data], rest).toEqual(["server_unavailable", undefined]);
  }
  expect((await agent.call("m__large", { length: 200_000 })).code).toBe("too_large");
  expect((await agent.call("m__echo", { text: "x".repeat(200_000) })).code).toBe(-32600);
  expect((await agent.call("m__large", { length: 90_000 })).text).toHaveLength(90_000);
  expect((await inspect(agent)).pid).toBe(pid);
});

test("a legacy agent gets structured content and output schemas only in the shape that its era has", async () => {
  const tools = [{ name: "numbers", outputSchema: { type: "array" } }];
  const { agent } = await inProcessWorld().serve({ mcpServers: { m: mirror({ era: "modern", tools }) } });
  for (const modern of [false, true]) {
    const one = await agent({ modern });
    const listed = (await one.request("tools/list")).result.tools.find(({ name }) => name === "m__numbers");
    expect(listed.outputSchema).toEqual(modern ? { type: "array" } : undefined);
    const rest = '"result":{"resultType":"complete","content":[],"structuredContent":[1]}';
    expect((await one.call("m__verbatim", { rest })).data).toEqual(modern ? [1] : { result: [1] });
  }
});
