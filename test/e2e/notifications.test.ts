import { expect, test } from "vitest";
import { mirror, world } from "../support/gateway.js";
import { inProcessWorld } from "../support/in-process.js";
import { arrive, arrived, bothEras, ERAS, META, tuneIn, WAYS } from "../support/relay.js";

const PROGRESS = "notifications/progress";
const LOG = "notifications/message";
const UPDATED = "notifications/resources/updated";
const TOOLS_CHANGED = "notifications/tools/list_changed";

test("progress goes to its own call under its own token, though every agent picks the same one", async () => {
  const { agent } = await inProcessWorld().serve({ mcpServers: bothEras() });
  const callers = ERAS.flatMap((server) => [false, true, false, true].map((modern) => ({ server, modern })));
  await Promise.all(
    callers.map(async ({ server, modern }, index) => {
      const one = await agent({ modern });
      const input = { method: PROGRESS, params: { message: `${index}` }, times: 3, everyMs: 10 };
      await one.call(`${server}__notify`, input, { id: 0, meta: { progressToken: 0 } });
      await one.call(`${server}__notify`, input);
      expect(one.heardOf(PROGRESS)).toEqual(
        [1, 2, 3].map((progress) => ({ progress, progressToken: 0, message: `${index}` })),
      );
    }),
  );
});

test.each(WAYS)("a $era agent on $transport gets logs at its own level, and can cancel", async (way) => {
  const w = inProcessWorld();
  const agent = await arrive(w, way, { mcpServers: bothEras({ journal: w.journal }) });
  const meta = way.modern ? { [`${META}logLevel`]: "warning" } : {};
  if (!way.modern) await agent.request("logging/setLevel", { level: "warning" });
  for (const data of ERAS)
    for (const level of ["info", "error"])
      await agent.call(`${data}__notify`, { method: LOG, params: { level, data } }, { meta });
  if (way.modern) await agent.call("legacy__notify", { method: LOG, params: { level: "error", data: "unasked" } });
  expect(agent.heardOf(LOG)).toEqual(ERAS.map((data) => ({ level: "error", data })));
  expect(w.received("logging/setLevel")).toMatchObject([{ params: { level: "warning" } }]);
  expect(w.received("tools/call")[2].params._meta[`${META}logLevel`]).toBe("warning");

  for (const [index, server] of ERAS.entries()) {
    const before = w.received("tools/call").length;
    const closing = new AbortController();
    void agent.call(`${server}__hold`, {}, { id: "doomed", signal: closing.signal });
    const { id } = (await arrived(w, "tools/call", before + 1)).at(-1);
    const spared = agent.call(`${server}__hold`);
    await arrived(w, "tools/call", before + 2);
    if (way.modern && way.transport === "HTTP") closing.abort();
    else await agent.notify("notifications/cancelled", { requestId: "doomed" });
    expect((await arrived(w, "notifications/cancelled", index + 1))[index].params.requestId).toBe(id);
    await agent.call(`${server}__release`);
    expect((await spared).text).toBe("released");
  }
});

test("neither a log nor a cancellation crosses between sessions", async () => {
  const w = inProcessWorld();
  const { agent } = await w.serve({ mcpServers: { m: mirror({ journal: w.journal }) } });
  const [one, other] = [await agent(), await agent()];
  await tuneIn(other);
  const held = other.call("m__hold", {}, { id: 7 });
  await arrived(w, "tools/call");
  await one.call("m__notify", { method: LOG, params: { level: "error", data: "private" } });
  await one.notify("notifications/cancelled", { requestId: 7 });
  await one.call("m__release");
  expect((await held).text).toBe("released");
  expect([...other.heardOf(LOG), ...w.received("notifications/cancelled")]).toEqual([]);
});

test.each(WAYS)("a $era agent on $transport hears of changed lists and resources", async (way) => {
  const w = inProcessWorld();
  const mcpServers = Object.fromEntries(
    ERAS.map((era) => [era, mirror({ era, uri: `note:${era}`, journal: w.journal })]),
  );
  const agent = await arrive(w, way, { mcpServers });
  await agent.toolNames();
  const tuneOut = await tuneIn(agent, ["note:legacy", "note:modern"]);
  for (const server of ERAS) {
    const before = agent.heardOf(TOOLS_CHANGED).length;
    await agent.call(`${server}__add`, { name: "late" });
    await expect.poll(() => agent.heardOf(TOOLS_CHANGED).length).toBeGreaterThan(before);
    await expect.poll(() => agent.toolNames()).toContain(`${server}__late`);
    await agent.call(`${server}__touch`);
  }
  const tag = way.modern ? { _meta: { [`${META}subscriptionId`]: "tuned" } } : {};
  await expect.poll(() => agent.heardOf(UPDATED)).toHaveLength(2);
  expect(agent.heardOf(UPDATED)).toEqual(ERAS.map((era) => ({ uri: `note:${era}`, ...tag })));
  await tuneOut();
  await arrived(w, "resources/unsubscribe");
  await arrived(w, "notifications/cancelled");
});

test.each(ERAS)("a %s server's updates reach only subscribers, and go on after it is replaced", async (era) => {
  const w = inProcessWorld();
  const { agent } = await w.serve({ mcpServers: { m: mirror({ era }) } });
  const [leaver, stayer, bystander] = [await agent(), await agent({ modern: true }), await agent()];
  const [leave] = [await tuneIn(leaver, ["note:today"]), await tuneIn(stayer, ["note:today"]), await tuneIn(bystander)];
  await leave();
  await bystander.call("m__exit");
  await expect.poll(() => stayer.heardOf(UPDATED)).toHaveLength(1);
  await bystander.call("m__touch");
  await expect.poll(() => stayer.heardOf(UPDATED)).toHaveLength(2);
  expect([...leaver.heardOf(UPDATED), ...bystander.heardOf(UPDATED)]).toEqual([]);
});

test("a subscription that a modern server tears down is opened again", async () => {
  const w = inProcessWorld();
  const agent = await w.stdio({ mcpServers: { m: mirror({ era: "modern", journal: w.journal }) } });
  const [{ id }] = await arrived(w, "subscriptions/listen");
  await agent.call("m__notify", { method: "notifications/cancelled", params: { requestId: id } });
  await arrived(w, "subscriptions/listen", 2);
});

test("a log between calls goes only to the owner of a session's own instance", async () => {
  const w = inProcessWorld();
  const mcpServers = { shared: mirror(), own: mirror({}, { scope: "session" }) };
  const { agent } = await w.serve({ mcpServers, workspace: { defaultDir: w.a } });
  const [owner, other] = [await agent(), await agent()];
  for (const one of [owner, other]) await tuneIn(one);
  for (const data of ["shared", "own"]) {
    const log = JSON.stringify({ jsonrpc: "2.0", method: LOG, params: { level: "info", data } });
    await owner.call(`${data}__verbatim`, { rest: `"result":{}}\n${log.slice(0, -1)}` });
  }
  await expect.poll(() => owner.heardOf(LOG)).toEqual([{ level: "info", data: "own" }]);
  expect(other.heardOf(LOG)).toEqual([]);
});

test("a storm of list_changed costs a few listings, and one notification for one change", async () => {
  const w = inProcessWorld();
  const agent = await w.stdio({ mcpServers: { m: mirror({ journal: w.journal }) } });
  await agent.toolNames();
  const before = agent.heardOf(TOOLS_CHANGED).length;
  await agent.call("m__add", { name: "late", times: 5000 });
  await agent.call("m__notify", { method: "notifications/resources/list_changed", times: 5000 });
  await expect.poll(() => agent.toolNames()).toContain("m__late");
  expect(agent.heardOf(TOOLS_CHANGED)).toHaveLength(before + 1);
  expect(agent.heardOf("notifications/resources/list_changed").length).toBeLessThan(50);
  expect(w.received("tools/list").length).toBeLessThan(50);
});

test("when an agent's input ends, the gateway waits for its calls but not for its subscriptions", async () => {
  const w = world();
  const [caller, listener] = await Promise.all(
    [{ m: mirror({ journal: w.journal }) }, {}].map((mcpServers) => w.stdio({ mcpServers }, { modern: true })),
  );
  await tuneIn(listener);
  void caller.call("m__hold");
  await arrived(w, "tools/call");
  for (const { child } of [caller, listener]) child.stdin.end();
  expect(await listener.child.exited).toBe(0);
  expect(w.received("notifications/cancelled")).toEqual([]);
});
