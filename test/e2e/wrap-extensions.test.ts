import { expect, test } from "vitest";
import { MIRROR, mirror, world } from "../support/gateway.js";
import { inProcessWorld } from "../support/in-process.js";
import { arrived, ERAS, META } from "../support/relay.js";

function wrap(w: ReturnType<typeof world>, settings: object, options = {}, flags: string[] = []) {
  const args = [
    ...flags,
    "--",
    process.execPath,
    MIRROR,
    JSON.stringify({ open: true, journal: w.journal, ...settings }),
  ];
  return w.stdio(undefined, { command: "wrap", args, cwd: w.a, ...options });
}

test.each(ERAS)("wrap passes on the capabilities and methods of a %s server that it does not know", async (era) => {
  const w = world();
  const capabilities = {
    extensions: { "example.com/tides": { depth: 2 } },
    experimental: { moon: {} },
    future: { a: 1 },
  };
  const modern = era === "modern";
  const agent = await wrap(w, { era, capabilities }, { modern });
  const hello = modern ? await agent.request("server/discover") : agent.hello;
  expect(hello.result.capabilities).toMatchObject(capabilities);
  const rewrite = (text: string) => text.replace('"BIG"', "9007199254740993");
  const { result } = await agent.request("tides/list", { since: "BIG" }, { dir: w.b, rewrite });
  expect(result).toMatchObject({ method: "tides/list", cwd: w.b, params: { _meta: { "agent-working-dir": w.b } } });
  expect(w.read("journal")).toContain('"since":9007199254740993');

  await agent.request("tides/watch", { tool: "notify", method: "notifications/tides/turned", params: { high: true } });
  expect(agent.heardOf("notifications/tides/turned")).toEqual([{ high: true }]);
  for (const method of ["Tools/Call", "tasks/list", modern ? "initialize" : "subscriptions/listen"])
    expect((await agent.request(method, { name: "echo" })).code).toBe(-32601);
});

test("what a server sends on an extension's stream has the agent's id for that stream", async () => {
  const w = world();
  const agent = await wrap(w, { era: "modern" }, { modern: true });
  const streams = ["first", "second"];
  for (const id of streams) void agent.request("tides/stream", { tool: "hold", which: id }, { id });
  for (const { id, params } of await arrived(w, "tides/stream", 2)) {
    const event = { which: params.which, _meta: { [`${META}subscriptionId`]: id } };
    await agent.call("notify", { method: "notifications/tides/turned", params: event });
  }
  expect(agent.heardOf("notifications/tides/turned")).toEqual(
    streams.map((which) => ({ which, _meta: { [`${META}subscriptionId`]: which } })),
  );
});

test("wrap passes on an agent's unknown notification, and a server's unknown request and later notification", async () => {
  const w = world();
  const agent = await wrap(w, {}, { roots: [w.b], answer: ({ method }) => ({ asked: method }) });
  await agent.notify("notifications/tides/seen", { high: true });
  expect((await arrived(w, "notifications/tides/seen"))[0].params).toMatchObject({
    high: true,
    _meta: { "agent-working-dir": w.b },
  });
  const { json } = await agent.call("ask", { request: { method: "tides/confirm", params: {} } });
  expect(json).toEqual({ result: { asked: "tides/confirm" } });

  await agent.notify("notifications/tides/wake", { tool: "notify", method: "notifications/tides/woken" });
  await expect.poll(() => agent.heardOf("notifications/tides/woken")).toHaveLength(1);
});

test("wrap gives the server's own refusal of a method", async () => {
  const agent = await wrap(world(), { open: false });
  expect((await agent.request("tides/list")).error).toEqual({ code: -32601, message: "Method not found" });
});

test.each([{ readOnly: true }, { tools: { deny: ["exit"] } }])(
  "no unknown method passes the policy %j",
  async (policy) => {
    const w = world();
    const agent = await wrap(w, {}, {}, ["--config", w.config({ policy })]);
    expect((await agent.request("tides/list")).text).toContain("cannot hold it to policy");
    expect(w.received("tides/list")).toEqual([]);
  },
);

test("a gateway of several servers has nobody to give an unknown method to", async () => {
  const agent = await inProcessWorld().stdio({ mcpServers: { m: mirror({ open: true }) } });
  expect((await agent.request("tides/list")).code).toBe(-32601);
});
