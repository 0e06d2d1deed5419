import fs from "node:fs";
import { expect, test } from "vitest";
import { mirror } from "../support/gateway.js";
import { inProcessWorld } from "../support/in-process.js";
import { arrive, arrived, bothEras, ERAS, WAYS } from "../support/relay.js";

const form = (message: string) => ({
  method: "elicitation/create",
  params: { message, requestedSchema: { type: "object", properties: {} } },
});
const sample = { method: "sampling/createMessage", params: { messages: [], maxTokens: 5, future: true } };
const answer = ({ method, params }) => ({ action: "accept", method, params });
const inputResponsesTo = ({ inputRequests }) =>
  Object.fromEntries(Object.entries(inputRequests).map(([key, request]) => [key, answer(request)]));
const answersIn = (w) => w.received().filter(({ method }) => method === undefined);

test.each(WAYS)("servers of both eras can ask a $era agent on $transport", async (way) => {
  const agent = await arrive(inProcessWorld(), way, { mcpServers: bothEras() }, { answer });
  for (const server of ERAS) {
    for (const request of [form("Name?"), sample])
      expect((await agent.call(`${server}__ask`, { request })).json.result).toEqual(answer(request));
    const meta = { "agent-tool-call-request-id": "call 7" };
    const echoed = (await agent.call(`${server}__ask`, { request: form("Goose?") }, { meta, session: "20261225_3" }))
      .json;
    expect(echoed.result.params._meta).toEqual({ ...meta, "agent-session-id": "20261225_3" });
  }
});

test("an agent is not asked what it does not offer", async () => {
  const { agent } = await inProcessWorld().serve({ mcpServers: bothEras() });
  const byUrl = { method: "elicitation/create", params: { mode: "url", url: "https://example.com", message: "Go" } };
  for (const modern of [false, true]) {
    const one = await agent({ modern, capabilities: { elicitation: {} } });
    for (const request of [sample, byUrl]) {
      expect((await one.call("legacy__ask", { request })).json.error.code).toBe(-32601);
      expect((await one.call("modern__ask", { request })).code).toBe(modern ? -32021 : "server_unavailable");
    }
    expect(one.heard).toEqual([]);
  }
  const able = await agent({ answer, capabilities: { elicitation: { url: {} } } });
  expect((await able.call("modern__ask", { request: byUrl })).json.result.params.elicitationId).toBeTypeOf("string");
  expect((await able.call("legacy__ask", { request: { method: "ping" } })).json).toEqual({ result: {} });
});

test("a question goes to its own session, or to nobody", async () => {
  const w = inProcessWorld();
  const own = mirror({}, { scope: "session" });
  const { agent } = await w.serve({
    mcpServers: { ...bothEras({ journal: w.journal }), own },
    workspace: { defaultDir: w.a },
  });
  const [asker, other] = [await agent({ answer }), await agent({ answer })];
  for (const server of [...ERAS, "own"]) void other.call(`${server}__hold`, {}, { id: server });
  await arrived(w, "tools/call", 2);
  const ask = async (server: string) => (await asker.call(`${server}__ask`, { request: form("Mine") })).json;
  expect((await ask("legacy")).error.message).toContain('"scope": "session"');
  for (const server of ["modern", "own"]) expect((await ask(server)).result.action).toBe("accept");

  // The server may still be working on a cancelled call, until it answers.
  await other.notify("notifications/cancelled", { requestId: "legacy" });
  expect((await ask("legacy")).error.message).toContain('"scope": "session"');
  await asker.call("legacy__release");
  expect((await ask("legacy")).result.action).toBe("accept");
  expect(other.heardOf("elicitation/create")).toEqual([]);
});

test("one session's simultaneous questions each get their own answer", async () => {
  const { agent } = await inProcessWorld().serve({ mcpServers: bothEras() });
  for (const modern of [false, true]) {
    const one = await agent({ modern, answer });
    for (const server of ERAS) {
      const asked = ["a", "b", "c", "d"].map((text) => one.call(`${server}__ask`, { request: form(text) }));
      expect((await Promise.all(asked)).map(({ json }) => json.result.params.message).join("")).toBe("abcd");
    }
  }
});

test("an answer reaches a legacy server even if the call that carried the question has ended", async () => {
  const w = inProcessWorld();
  const agent = await w.stdio(
    { mcpServers: { m: mirror({ journal: w.journal }) } },
    { modern: true, answer, manual: true },
  );
  const call = { name: "m__ask", arguments: { request: form("Still there?"), detached: true } };
  const { result } = await agent.request("tools/call", call);
  await agent.call("m__echo", { text: "" });
  const again = { ...call, requestState: result.requestState, inputResponses: inputResponsesTo(result) };
  expect((await agent.request("tools/call", again)).text).toBe("asked");
  await expect.poll(() => answersIn(w)).toMatchObject([{ result: { action: "accept" } }]);
});

test.each(ERAS)("a %s server's question is taken back when its call is cancelled", async (era) => {
  const w = inProcessWorld();
  const silent = () => undefined;
  const agent = await w.stdio({ mcpServers: { m: mirror({ era, journal: w.journal }) } }, { answer: silent });
  void agent.call("m__ask", { request: form("Well?") }, { id: 1 });
  await expect.poll(() => agent.heardOf("elicitation/create")).toHaveLength(1);
  await agent.notify("notifications/cancelled", { requestId: 1 });
  const { id } = agent.heard.find(({ method }) => method === "elicitation/create");
  await expect.poll(() => agent.heardOf("notifications/cancelled")).toEqual([{ requestId: id }]);
  if (era === "legacy") await expect.poll(() => answersIn(w)).toMatchObject([{ error: {} }]);
});

test.each(ERAS)("the requestState of a %s server's question is good only for its own call", async (era) => {
  const w = inProcessWorld();
  const mcpServers = { m: mirror({ era, journal: w.journal }), n: mirror({ era }) };
  const { agent, pinned } = await w.serve({ mcpServers });
  const options = { modern: true, answer, manual: true };
  const [owner, guest] = [await agent(options), await pinned({ workingDir: w.a }, options)];
  const mine = { session: "mine", dir: w.a };
  const call = { name: "m__ask", arguments: { request: form("Sure?"), n: 1 } };
  const { result } = await owner.request("tools/call", call, mine);
  const { requestState } = result;
  const again = { ...call, requestState, inputResponses: inputResponsesTo(result) };
  expect(Buffer.from(requestState, "base64url").includes("asked")).toBe(false);

  const flipped = `${requestState.slice(0, 30)}${requestState[30] === "A" ? "B" : "A"}${requestState.slice(31)}`;
  const refused = [
    await guest.request("tools/call", again, mine),
    await owner.request("tools/call", again, { ...mine, session: "theirs" }),
    await owner.request("tools/call", again, { ...mine, dir: w.b }),
    await owner.request("tools/call", { ...again, name: "n__ask" }, mine),
    await owner.request("prompts/get", again, mine),
    await owner.request("tools/call", { ...again, arguments: { ...call.arguments, n: 2 } }, mine),
  ];
  for (const forged of [flipped, `${requestState}=`, requestState.slice(0, -4), "asked", 7])
    refused.push(await owner.request("tools/call", { ...again, requestState: forged }, mine));
  for (const { error } of refused)
    expect(error).toMatchObject({ code: -32602, message: expect.stringContaining("requestState") });
  expect(w.received("tools/call")).toHaveLength(1);

  const reordered = { ...again, arguments: { n: 1, request: form("Sure?") } };
  expect((await owner.request("tools/call", reordered, mine)).json.result.action).toBe("accept");
  // A call that waited here goes on once. Whether its own state is good twice is a modern server's to say.
  expect((await owner.request("tools/call", again, mine)).code).toBe(era === "legacy" ? -32602 : "ok");
});

test("an answer given for one directory is not applied in another", async () => {
  const w = inProcessWorld();
  const mcpServers = { m: mirror({ era: "modern", journal: w.journal }) };
  const agent = await w.stdio({ mcpServers }, { modern: true, answer, manual: true, cwd: w.projects });
  const call = { name: "m__ask", arguments: { request: form("Delete everything here?") } };
  const { result } = await agent.request("tools/call", call);
  expect((await agent.call("set_current_directory", { path: w.b })).code).toBe("ok");
  const again = { ...call, requestState: result.requestState, inputResponses: inputResponsesTo(result) };
  expect((await agent.request("tools/call", again)).code).toBe(-32602);
  expect(w.received("tools/call")).toHaveLength(1);
});

test("a legacy agent cannot hand a server a requestState", async () => {
  const agent = await inProcessWorld().stdio({ mcpServers: { m: mirror({ era: "modern" }) } });
  const { params } = (
    await agent.request("tools/call", { name: "m__inspect", requestState: "asked", inputResponses: {} })
  ).json;
  expect(Object.keys(params)).toEqual(["name", "_meta"]);
});

test("a server's silence does not count while it waits for an answer", async () => {
  const agent = await inProcessWorld().stdio(
    { mcpServers: bothEras({}, { timeoutSeconds: 1 }) },
    {
      async answer(request) {
        expect((await agent.call("modern__hold")).code).toBe("timeout");
        return answer(request);
      },
    },
  );
  expect((await agent.call("legacy__ask", { request: form("Take your time") })).json.result.action).toBe("accept");
});

test("a legacy server's silence does not count for any call that may have asked", async () => {
  const w = inProcessWorld();
  const agent = await w.stdio(
    { mcpServers: bothEras({ journal: w.journal }, { timeoutSeconds: 1 }) },
    {
      async answer(request) {
        expect((await agent.call("modern__hold")).code).toBe("timeout");
        return answer(request);
      },
    },
  );
  const asking = agent.call("legacy__ask", { request: form("Take your time"), afterRelease: true });
  await arrived(w, "tools/call");
  const beside = agent.call(
    "legacy__notify",
    { method: "notifications/progress", everyMs: 100, times: 20 },
    { meta: { progressToken: "p" } },
  );
  await arrived(w, "tools/call", 2);
  await agent.call("legacy__release");
  expect([(await asking).code, (await beside).code]).toEqual(["ok", "ok"]);
});

test.each(["question", "error"])("only the session that got an elicitation by %s hears it complete", async (way) => {
  const w = inProcessWorld();
  const { agent } = await w.serve({ mcpServers: bothEras(), workspace: { defaultDir: w.a } });
  const options = { answer, capabilities: { elicitation: { url: {} } } };
  const [asker, other] = [await agent(options), await agent(options)];
  await asker.openStream();
  const params = { mode: "url", url: "https://example.com", message: "Go", elicitationId: "e1" };
  const error = { code: -32042, message: "Go first.", data: { elicitations: [params] } };
  if (way === "error") await asker.call("legacy__verbatim", { rest: `"error":${JSON.stringify(error)}` });
  else await asker.call("legacy__ask", { request: { method: "elicitation/create", params } });
  const complete = { method: "notifications/elicitation/complete", params: { elicitationId: "e1" } };
  await other.call("legacy__notify", complete);
  expect(other.heardOf(complete.method)).toEqual([]);
  await expect.poll(() => asker.heardOf(complete.method)).toEqual([complete.params]);
});

test("a call does not go on in a directory that was swapped while the agent answered", async () => {
  const w = inProcessWorld();
  function swapping(request) {
    fs.rmdirSync(w.a);
    w.link(w.a, w.outside);
    return answer(request);
  }
  const agent = await w.stdio(
    { mcpServers: { m: mirror({ era: "modern", journal: w.journal }) } },
    { answer: swapping },
  );
  expect((await agent.call("m__ask", { request: form("Sure?") }, { dir: w.a })).code).toBe("directory_invalid");
  expect(w.received("tools/call")).toHaveLength(1);
});
