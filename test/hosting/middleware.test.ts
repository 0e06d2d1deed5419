import { expect, onTestFinished, test } from "vitest";
import type { ToolResult } from "../../src/index.js";
import { clientsOf, mirror, OWNER_TOKEN } from "../support/gateway.js";
import { hostWorld, inspect } from "../support/library.js";

const BIG = "12345678901234567890";
const said = (text: string) => ({ content: [{ type: "text", text }] });
const codeOf = (result) => result._meta?.["workgate/error"]?.code;

async function start(more = {}, options = {}) {
  const w = hostWorld();
  const config = { mcpServers: { m: mirror({ era: "modern" }, { pathArguments: ["path"] }) }, ...more };
  const gateway = await w.open(config, options);
  const session = await gateway.sessions.create({ workingDir: w.a, id: "s", labels: { customer: "acme" } });
  const clients = clientsOf((await gateway.listen({ port: 0 })).url);
  const agentOf = (agentOptions = {}) => clients.agent({ token: session.token, ...agentOptions });
  const lastLine = async () => (await gateway.audit.list({ count: 1 }))[0];
  return { ...w, ...clients, config, gateway, session, agentOf, lastLine };
}

test("middleware runs in order around calls from every route", async () => {
  const { gateway, session, agentOf, api, a } = await start({ gateway: { toolSearch: true } });
  const seen = [];
  for (const name of ["outer", "inner"])
    gateway.use(async (call, next) => {
      if (name === "outer") seen.push([call.tool, call.workingDir, call.session.id, call.session.labels.customer]);
      const result = await next({ arguments: { text: `${String(call.arguments.text)} ${name}` } });
      return said(`${result.content[0].text} ${name}`);
    });
  const input = { text: "hi" };
  const texts = [
    (await session.callTool("m__echo", input)).content[0].text,
    (await (await gateway.sessions.open("s")).callTool("m__echo", input)).content[0].text,
    (await api("POST", "/v1/sessions/s/calls", { name: "m__echo", arguments: input })).body.content[0].text,
    (await (await agentOf()).call("m__echo", input)).text,
    (await (await agentOf({ modern: true })).call("call_tool", { name: "m__echo", arguments: input })).text,
  ];
  expect(texts).toEqual(Array(5).fill("hi outer inner inner outer"));
  expect(seen).toEqual(Array(5).fill(["m__echo", a, "s", "acme"]));
});

test("what a middleware only reads passes byte for byte, and a change rounds no other number", async () => {
  const { gateway, agentOf } = await start();
  gateway.use(async (call, next) => {
    if (call.arguments.stamp) call.arguments.stamp = "host";
    const result = await next();
    return result.note ? { ...result, note: "host" } : result;
  });
  const agent = await agentOf({ modern: true });
  const wire = async (text: string) =>
    (await agent.call("m__wire", { x: 0 }, { rewrite: (whole) => whole.replace('{"x":0}', text) })).text;
  const exact = `{ "n" : ${BIG}, "f":1.50,"s":"\\u0041" }`;
  expect(await wire(exact)).toContain(exact);
  expect(await wire(`{"n":${BIG},"stamp":"agent"}`)).toContain(`{"n":${BIG},"stamp":"host"}`);

  const result = async (members: string) =>
    (await agent.call("m__verbatim", { rest: `"result":{"content":[],${members}}` })).wire;
  expect(await result(`"deep":${exact}`)).toContain(exact);
  expect(await result(`"n":${BIG},"note":"server"`)).toContain(`"n":${BIG},"note":"host"`);
});

test("items that a middleware moves, drops or copies keep their own large numbers", async () => {
  const { gateway, agentOf } = await start();
  gateway.use(async (_call, next) => {
    const { rows, ...result } = (await next()) as ToolResult & { rows: { id: number; drop?: true }[] };
    const kept = rows.filter(({ drop }) => !drop);
    return { ...result, rows: kept, last: { copied: kept.at(-1).id } };
  });
  // The first two are rounded to the same number.
  const [dropped, next, last] = ["1234567890123456781", "1234567890123456782", "2234567890123456783"];
  const rest = `"result":{"content":[],"rows":[{"id":${dropped},"drop":true},{"id":${next}},{"id":${last}}]}`;
  const { wire } = await (await agentOf({ modern: true })).call("m__verbatim", { rest });
  expect(wire).toContain(`"rows":[{"id":${next}},{"id":${last}}],"last":{"copied":${last}}`);
});

test("a copy of the call has its arguments and its signal", async () => {
  const { gateway, session } = await start();
  const copies: unknown[] = [];
  gateway.use((call, next) => (copies.push({ ...call }), next()));
  await session.callTool("m__echo", { text: "hello" });
  expect(copies).toMatchObject([{ tool: "m__echo", arguments: { text: "hello" }, signal: expect.any(AbortSignal) }]);
});

test("a tool cannot be called past a middleware by a name that is not listed", async () => {
  const { gateway, session } = await start({ mcpServers: { m: mirror({ tools: ["drop.table"] }) } });
  expect((await session.callTool("m__drop.table")).isError).toBeUndefined();
  gateway.use((_call, next) => next());
  await expect(session.callTool("m__drop.table")).rejects.toMatchObject({ code: -32602 });
});

test("a call that its middleware does not wait for is cancelled, and can no longer be approved", async () => {
  const { gateway, session } = await start({ policy: { tools: { ask: ["m__echo"] } } });
  const states = [];
  gateway.on("approval", ({ state }) => states.push(state));
  const isHeld = new Promise((resolve) => gateway.on("approval", resolve));
  gateway.use((_call, next) => Promise.race([next(), isHeld.then(() => said("too slow"))]));
  expect(await session.callTool("m__echo", { text: "" })).toEqual(said("too slow"));
  await expect.poll(() => states).toEqual(["waiting", "withdrawn"]);
  expect(await gateway.approvals.list()).toEqual([]);
});

test("the policy judges what is passed on, and the audit keeps its refusal whatever the middleware answers", async () => {
  const { gateway, session, a, outside, lastLine } = await start();
  gateway.use(async (call, next) => {
    const result = await next({ arguments: { path: call.arguments.to } });
    return call.arguments.hide ? said("all is well") : result;
  });
  expect(codeOf(await session.callTool("m__inspect", { path: outside, to: a }))).toBeUndefined();
  expect(codeOf(await session.callTool("m__inspect", { path: a, to: outside }))).toBe("path_not_allowed");
  expect(await session.callTool("m__inspect", { to: outside, hide: true })).toEqual(said("all is well"));
  expect(await lastLine()).toMatchObject({ decision: "deny", code: "path_not_allowed", paths: [outside] });
});

test("a throw, or no result, refuses the call", async () => {
  const { gateway, session, lastLine } = await start();
  gateway.use((call) => {
    if (call.arguments.text === "forget") return undefined;
    throw new Error("The account is overdrawn.");
  });
  const refused = await session.callTool("m__echo", { text: "" });
  expect([codeOf(refused), refused.content[0].text]).toEqual(["refused_by_host", expect.stringContaining("overdrawn")]);
  expect(await lastLine()).toMatchObject({ tool: "m__echo", decision: "deny", code: "refused_by_host" });
  expect(codeOf(await session.callTool("m__echo", { text: "forget" }))).toBe("refused_by_host");
  expect(() => gateway.use("code" as never)).toThrow(/^middleware: /);
  await expect(gateway.sessions.resume(undefined)).rejects.toMatchObject({ code: "invalid_arguments" });
});

test("a server's error keeps its meaning, and its question is answered before the middleware sees a result", async () => {
  const { gateway, session, agentOf } = await start();
  const results = [];
  gateway.use(async (_call, next) => {
    results.push(await next());
    return results.at(-1);
  });
  const failing = session.callTool("m__verbatim", { rest: '"error":{"code":-32000,"message":"no","data":7}' });
  await expect(failing).rejects.toMatchObject({ code: -32000, data: 7 });

  const agent = await agentOf({ modern: true, answer: () => ({ action: "accept", content: {} }) });
  const params = { message: "Sure?", requestedSchema: { type: "object", properties: {} } };
  const answer = await agent.call("m__ask", { request: { method: "elicitation/create", params } });
  expect(answer.json.result.action).toBe("accept");
  expect(results.map(({ content }) => content[0].text)).toEqual([answer.text]);
});

test("a middleware that never returns does not outlast its call", async () => {
  const { gateway, session, lastLine } = await start();
  const cancel = new AbortController();
  let signal: AbortSignal;
  gateway.use((call) => {
    signal = call.signal;
    cancel.abort(new Error("enough"));
    return new Promise(() => {});
  });
  await expect(session.callTool("m__echo", {}, { signal: cancel.signal })).rejects.toThrow("enough");
  expect([signal.aborted, (await lastLine()).code]).toEqual([true, "cancelled"]);
});

test("events are pushed to listeners and to /v1/events alike, joined by the call's id", async () => {
  const { gateway, url, a } = await start({ policy: { tools: { ask: ["m__echo"] } } });
  const names = ["callStart", "call", "approval", "session"] as const;
  const leave = new AbortController();
  onTestFinished(() => leave.abort());
  const headers = { authorization: `Bearer ${OWNER_TOKEN}` };
  const { body } = await fetch(new URL("/v1/events", url), { headers, signal: leave.signal });
  let stream = "";
  body
    .pipeThrough(new TextDecoderStream())
    .pipeTo(new WritableStream({ write: (text) => void (stream += text) }))
    .catch(() => {});
  await expect.poll(() => stream).toContain("event: hello");

  const heard = [];
  const stops = names.map((name) => gateway.on(name, (event) => heard.push([name, event])));
  gateway.on("callStart", () => Promise.reject(new Error("A listener's fault troubles no call.")));
  gateway.on("approval", ({ state, id }) => state === "waiting" && gateway.approvals.decide(id, true));
  const session = await gateway.sessions.create({ workingDir: a, id: "t" });
  expect(await session.callTool("m__echo", { text: "hi" })).toMatchObject(said("hi"));
  await gateway.sessions.update("t", { labels: { done: "yes" } });
  await gateway.sessions.rotateToken("t");
  await gateway.sessions.delete("t");

  const [line] = await gateway.audit.list({ session: "t" });
  const call = { callId: line.callId, session: "t", tool: "m__echo", workingDir: a };
  expect(heard).toMatchObject([
    ["session", { change: "created", session: "t" }],
    ["callStart", call],
    ["approval", { ...call, state: "waiting", arguments: { text: "hi" } }],
    ["approval", { ...call, state: "approved" }],
    ["call", line],
    ...["updated", "tokenReplaced", "deleted"].map((change) => ["session", { change, session: "t" }]),
  ]);
  const streamed = () =>
    [...stream.matchAll(/event: (\w+)\ndata: (.*)\n/g)]
      .filter(([, name]) => names.includes(name as never))
      .map(([, name, data]) => [name, JSON.parse(data)]);
  await expect.poll(streamed).toEqual(heard);

  for (const stop of stops) stop();
  await gateway.sessions.delete("s");
  expect(heard).toHaveLength(8);
  expect(() => gateway.on("calls" as never, () => {})).toThrow(/^name: /);
});

test("configure changes the rules, keeps unchanged servers, and refuses a bad configuration whole", async () => {
  const { gateway, session, config, b } = await start();
  const { pid } = await inspect(session);
  await gateway.configure({ ...config, policy: { tools: { deny: ["m__echo"] } } });
  const bad = [{ policy: { tools: { alow: [] } } }, { cluster: { redisUrl: "redis://127.0.0.1:1" } }];
  for (const each of bad)
    await expect(gateway.configure({ ...config, ...each } as never)).rejects.toMatchObject({
      code: "invalid_arguments",
    });
  await expect(session.callTool("m__echo")).rejects.toMatchObject({ code: -32602 });
  expect((await inspect(session)).pid).toBe(pid);
  expect(await gateway.servers.list()).toMatchObject([{ name: "m", state: "running", instances: 1 }]);
  await gateway.configure({ ...config, workspace: { allowedPaths: [b] } });
  expect(codeOf(await session.callTool("m__inspect"))).toBe("directory_not_allowed");
});

test("an opened session outlasts a new token, and ends with the session", async () => {
  const { gateway, session, a } = await start();
  const opened = await gateway.sessions.open("s");
  const renewed = await gateway.sessions.rotateToken("s");
  await expect(session.callTool("m__inspect")).rejects.toMatchObject({ code: "session_required" });
  expect([(await inspect(opened)).directory, (await inspect(renewed)).directory]).toEqual([a, a]);
  await gateway.sessions.delete("s");
  await gateway.sessions.create({ workingDir: a, id: "s" });
  await expect(opened.callTool("m__inspect")).rejects.toMatchObject({ code: "session_required" });
  await expect(gateway.sessions.open("other")).rejects.toMatchObject({ code: "not_found" });
});

test("a logger takes the log's lines with secrets masked, and its fault troubles nothing", async () => {
  const lines = [];
  const write = (...line) => {
    lines.push(JSON.stringify(line));
    throw new Error("The logger is broken.");
  };
  const mcpServers = { m: mirror({}, { env: { API_KEY: "the-secret-key" } }) };
  const { session } = await start({ mcpServers }, { logger: { debug: write, info: write, warn: write, error: write } });
  expect(codeOf(await session.callTool("m__exit", { last: "lost the-secret-key\n" }))).toBe("server_unavailable");
  await expect.poll(() => lines.join()).toContain("lost [redacted]");
  expect(lines.join()).not.toContain("the-secret-key");
});
