import { describe, expect, test } from "vitest";
import { expectAlive, nested, reach, times, WAYS } from "../support/endurance.js";
import { developer, isRunning, mirror } from "../support/gateway.js";
import { inProcessWorld } from "../support/in-process.js";
import { sandboxIfPossible } from "../support/needs.js";
import { sleepers, uniqueSeconds } from "../support/processes.js";

const ELICITATION = { method: "elicitation/create", params: { message: "?", requestedSchema: { type: "object" } } };

describe.each(WAYS)("over %s, the connection lives on", (way) => {
  const limited = (limits: object, rest = {}, options = {}) =>
    reach(way, ({ journal }) => ({ mcpServers: { m: mirror({ journal }), developer }, limits, ...rest }), {
      inProcess: true,
      ...options,
    });

  test("past messageBytes: a request, a result and an agent's answer each fail alone", async () => {
    const answer = () => ({ action: "accept", content: { text: "x".repeat(200_000) } });
    const { agent, child } = await limited({ messageBytes: 100_000 }, {}, { answer });
    const { pid } = (await agent.call("m__inspect")).json;
    const bystander = agent.call("m__hold");

    const refused = await agent.call("m__echo", { text: "é".repeat(50_000) });
    expect([refused.code, refused.status]).toEqual([-32600, way === "http" ? 413 : undefined]);
    expect(refused.text).toContain("limits.messageBytes (100000)");
    expect((await agent.call("m__large", { length: 5_000_000 })).code).toBe("too_large");
    expect((await agent.call("m__ask", { request: ELICITATION })).json.error.message).toContain("limits.messageBytes");

    expect((await agent.call("m__echo", { text: "é".repeat(49_000) })).text).toHaveLength(49_000);
    await agent.call("m__release");
    expect([(await bystander).text, (await agent.call("m__inspect")).json.pid]).toEqual(["released", pid]);
    await expectAlive(agent, child);
  });

  test("past nesting and commandBytes, and not at them", async () => {
    const { w, agent, child } = await limited({ commandBytes: 100 });
    const deep = (levels: number) =>
      agent.call("m__echo", { text: "deep", x: "X" }, { rewrite: (text) => text.replace('"X"', nested(levels - 3)) });
    for (const levels of [201, 1_000_000])
      expect((await deep(levels)).error).toMatchObject({
        code: -32600,
        message: expect.stringContaining("limits.nesting"),
      });
    expect(w.received("tools/call")).toEqual([]);
    expect((await deep(200)).text).toBe("deep");

    const run = (command: string) => agent.call("developer__execute_command", { command });
    const refused = await run(`touch no #${"é".repeat(46)}`);
    expect([refused.code, refused.text, w.has(`${w.a}/no`)]).toEqual([
      "too_large",
      expect.stringContaining("commandBytes"),
      false,
    ]);
    expect((await run(`touch ok #${"é".repeat(45)}`)).code).toBe("ok");
    await expectAlive(agent, child);
  });

  test("past callsPerSession, which binds one session only", async () => {
    const { w, agent, child } = await limited({ callsPerSession: 3 });
    const held = times(3, () => agent.call("m__hold"));
    await expect.poll(() => w.received("tools/call")).toHaveLength(3);
    const refused = await agent.call("m__echo");
    expect([refused.code, refused.text]).toEqual(["busy", expect.stringContaining("limits.callsPerSession")]);
    expect((await agent.call("m__release", {}, { session: "other" })).text).toBe("3");
    await held;
    await expectAlive(agent, child);
  });

  test("past callSeconds, whatever the progress, and past approvalSeconds", async () => {
    const silent = { answer: () => undefined };
    const { w, agent, child } = await limited(
      { callSeconds: 3, approvalSeconds: 0.2 },
      { policy: { tools: { ask: ["m__wire"] } } },
      silent,
    );
    await expect.poll(async () => (await agent.call("m__echo", { text: "" })).code).toBe("ok");
    const seconds = uniqueSeconds();
    const overdue = await Promise.all([
      agent.call(
        "m__notify",
        { method: "notifications/progress", times: 10_000, everyMs: 50 },
        { meta: { progressToken: 1 } },
      ),
      agent.call("developer__execute_command", { command: `sleep ${seconds}` }),
    ]);
    for (const { code, text } of overdue)
      expect([code, text]).toEqual(["timeout", expect.stringContaining("limits.callSeconds")]);
    await expect.poll(() => [w.received("notifications/cancelled").length, sleepers(seconds)]).toEqual([1, 0]);
    expect((await agent.call("m__wire")).code).toBe("approval_denied");
    await expectAlive(agent, child);
  });

  test("past sessions", async () => {
    const { agent, child } = await limited({ sessions: 2 });
    const call = (session: string) => agent.call("m__echo", { text: "" }, { session });
    expect((await call("second")).code).toBe("ok");
    const refused = await call("third");
    expect([refused.code, refused.status]).toEqual(["busy", way === "http" ? 429 : undefined]);
    expect(refused.text).toContain("limits.sessions");
    expect((await call("second")).code).toBe("ok");
    await expectAlive(agent, child);
  });
});

test("a batch's results share one messageBytes, and each request is still answered", async () => {
  const w = inProcessWorld();
  const agent = await (await w.serve({ mcpServers: { m: mirror() }, limits: { messageBytes: 100_000 } })).agent({
    version: "2025-03-26",
  });
  const batch = [1, 2, 3].map((id) => ({
    jsonrpc: "2.0",
    id,
    method: "tools/call",
    params: { name: "m__large", arguments: { length: 40_000 } },
  }));
  const answers = JSON.parse((await agent.send(JSON.stringify(batch))).wire);
  expect(answers.map(({ id, error }) => [id, error?.data["workgate/error"].code])).toEqual([
    [1, undefined],
    [2, undefined],
    [3, "too_large"],
  ]);
});

test("subscriptions are bounded in number and in length", async () => {
  const { agent, child } = await reach("stdio", () => ({ mcpServers: { m: mirror() } }));
  const subscribe = async (uri: string) => (await agent.request("resources/subscribe", { uri })).code;
  expect(await subscribe(`note:${"x".repeat(9000)}`)).toBe(-32602);
  expect(new Set(await times(1024, (index) => subscribe(`note:${index}`)))).toEqual(new Set(["ok"]));
  expect(await subscribe("note:more")).toBe(-32602);
  await agent.request("resources/unsubscribe", { uri: "note:0" });
  expect(await subscribe("note:more")).toBe("ok");
  await expectAlive(agent, child);
});

test("sessions take turns, however many calls one has waiting", async () => {
  const { w, agent } = await reach("stdio", ({ journal }) => ({
    mcpServers: { m: mirror({ journal }, { concurrency: 1 }) },
  }));
  const call = (session: string) => agent.call("m__echo", { text: session }, { session });
  for (const session of ["loud", "quiet"]) await call(session);
  void agent.call("m__hold", {}, { id: "blocker" });
  await expect.poll(() => w.received("tools/call")).toHaveLength(3);
  const calls = [times(100, () => call("loud")), times(3, () => call("quiet"))];
  await agent.call("get_current_directory", {}, { session: "quiet" });
  await agent.notify("notifications/cancelled", { requestId: "blocker" });
  await Promise.all(calls);
  const order = w
    .received("tools/call")
    .slice(3, 9)
    .map(({ params }) => params.arguments.text);
  expect(order).toEqual(["loud", "quiet", "loud", "quiet", "loud", "quiet"]);
});

test("idleSessionSeconds frees what abandoned sessions hold, and spares one with a stream or a call", async () => {
  const w = inProcessWorld();
  const gateway = await w.serve({
    mcpServers: { m: mirror({}, { scope: "session" }), developer },
    policy: sandboxIfPossible(),
    limits: { idleSessionSeconds: 3 },
  });
  const pidOf = async (agent) => (await agent.call("m__inspect")).json.pid;
  const query = { dir: w.a };
  const listening = await gateway.agent({ query });
  await listening.openStream();
  const working = await gateway.agent({ query });
  const spared = [await pidOf(listening), await pidOf(working)];
  const held = working.call("m__hold");

  const seconds = uniqueSeconds();
  const [legacy, pinned] = [await gateway.agent({ query }), await gateway.pinned({ workingDir: w.b })];
  const others = [
    await gateway.agent({ modern: true, query }),
    await gateway.agent({ modern: true, query: { ...query, session: "named" } }),
  ];
  const pids = await Promise.all([legacy, pinned, ...others].map(pidOf));
  expect(
    (await pinned.call("developer__execute_command", { command: `sleep ${seconds}`, background: true })).code,
  ).toBe("ok");
  // Each look runs `ps`, which halts the gateway in this process, so it gets time in between.
  await expect.poll(() => [pids.some(isRunning), sleepers(seconds)], { interval: 500 }).toEqual([false, 0]);

  expect((await legacy.call("m__inspect")).status).toBe(404);
  expect(await pinned.directory()).toBe(w.b);
  expect([await pidOf(listening), await pidOf(working)]).toEqual(spared);
  await working.call("m__release");
  expect((await held).text).toBe("released");
});
