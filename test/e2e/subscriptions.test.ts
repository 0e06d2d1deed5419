import fs from "node:fs";
import { expect, test } from "vitest";
import { mirror } from "../support/gateway.js";
import { inProcessWorld } from "../support/in-process.js";
import { arrived, ERAS, inspect, tuneIn } from "../support/relay.js";

const URI = "note:today";
const updatesOf = (agent) => agent.heardOf("notifications/resources/updated").length;
const toldOf = (agent, count: number) => expect.poll(() => updatesOf(agent)).toBe(count);

/** An agent in `w.a` that has subscribed to the resource of a server with an instance for each directory. */
async function subscribed({ era = "legacy", entry = {}, config = {} } = {}) {
  const w = inProcessWorld();
  const mcpServers = { m: mirror({ era, journal: w.journal }, { scope: "directory", ...entry }) };
  const agent = await w.stdio({ mcpServers, workspace: { allowedPaths: [w.projects] }, ...config }, { cwd: w.a });
  await tuneIn(agent, [URI]);
  const touchFromElsewhere = (dir: string) => agent.call("m__touch", {}, { session: "other", dir });
  return { w, agent, touchFromElsewhere };
}

test.each(ERAS)("a subscription to a %s server follows its session to another directory", async (era) => {
  const { w, agent, touchFromElsewhere } = await subscribed({ era });
  await inspect(agent, { dir: w.b });
  await toldOf(agent, 1);
  await touchFromElsewhere(w.a);
  await touchFromElsewhere(w.b);
  await agent.request("ping");
  expect(updatesOf(agent)).toBe(2);
});

test("a session that moves itself is told at once, and no longer hears of where it was", async () => {
  const { w, agent, touchFromElsewhere } = await subscribed();
  expect((await agent.call("set_current_directory", { path: w.b })).code).toBe("ok");
  await touchFromElsewhere(w.a);
  expect(updatesOf(agent)).toBe(1);
  await agent.request("resources/read", { uri: URI });
  await toldOf(agent, 2);
  await touchFromElsewhere(w.b);
  await toldOf(agent, 3);
});

test("so is one that its host moves", async () => {
  const w = inProcessWorld();
  const gateway = await w.serve({ mcpServers: { m: mirror({}, { scope: "directory" }) } });
  const agent = await gateway.pinned({ workingDir: w.a, id: "moved" }, { modern: false });
  await tuneIn(agent, [URI]);
  await gateway.api("PATCH", "/v1/sessions/moved", { workingDir: w.b });
  await toldOf(agent, 1);
  await agent.request("resources/read", { uri: URI });
  await toldOf(agent, 2);
  await agent.call("m__touch");
  await toldOf(agent, 3);
});

test("a subscription follows a directory that is made again", async () => {
  const w = inProcessWorld();
  const agent = await w.stdio({ mcpServers: { m: mirror({}, { scope: "directory" }) } }, { args: ["--dir", w.a] });
  await tuneIn(agent, [URI]);
  fs.rmdirSync(w.a);
  fs.mkdirSync(w.a);
  await inspect(agent);
  await toldOf(agent, 1);
  await agent.call("m__touch");
  await toldOf(agent, 2);
});

test("an evicted instance comes back for its subscriber once there is room", async () => {
  const { w, agent, touchFromElsewhere } = await subscribed({ entry: { maxInstances: 1 } });
  await agent.call("m__exit", {}, { session: "other", dir: w.b });
  await toldOf(agent, 1);
  await touchFromElsewhere(w.a);
  await toldOf(agent, 2);
});

test("an evicted instance takes nobody's place until it is called", async () => {
  const { w, agent } = await subscribed({ entry: { maxInstances: 1 } });
  await inspect(agent, { session: "other", dir: w.b });
  expect(w.received("resources/subscribe")).toHaveLength(1);
  await inspect(agent);
  await toldOf(agent, 1);
  await agent.call("m__touch");
  await toldOf(agent, 2);
});

test.each(ERAS)("a %s server that dies is started again for its subscriber", async (era) => {
  const { agent } = await subscribed({ era });
  await agent.call("m__exit");
  await toldOf(agent, 1);
  await agent.call("m__touch");
  await toldOf(agent, 2);
});

test("a subscription outlasts an instance that is stopped for good", async () => {
  const { w, agent } = await subscribed({ config: { gateway: { toolsets: ["servers"] } } });
  expect((await agent.call("restart_server", { name: "m" })).code).toBe("ok");
  await toldOf(agent, 1);
  await agent.request("resources/read", { uri: URI });
  await arrived(w, "resources/subscribe", 2);
  await toldOf(agent, 2);
  await agent.call("m__touch");
  await toldOf(agent, 3);
});

test("a session with a subscription does not go idle", async () => {
  const w = inProcessWorld();
  const mcpServers = { m: mirror({}, { scope: "session" }) };
  const agent = await w.stdio({ mcpServers, limits: { idleSessionSeconds: 1 } }, { cwd: w.a });
  await agent.request("resources/subscribe", { uri: URI }, { session: "watching" });
  await inspect(agent, { session: "idle" });
  await agent.toolNames();
  await expect.poll(() => agent.child.log).toContain("because the session was idle");
  await agent.call("m__touch", {}, { session: "watching" });
  await agent.request("ping");
  expect(updatesOf(agent)).toBe(1);
});

test("a resource's stream that a modern server ends is opened again, and the gap is announced", async () => {
  const { w, agent } = await subscribed({ era: "modern" });
  const { id } = w.received("subscriptions/listen").at(-1);
  await agent.call("m__notify", { method: "notifications/cancelled", params: { requestId: id } });
  await toldOf(agent, 1);
  await agent.call("m__touch");
  await toldOf(agent, 2);
});

test("a subscription that a modern server leaves out of its acknowledgement is refused", async () => {
  const agent = await inProcessWorld().stdio({ mcpServers: { m: mirror({ era: "modern" }) } });
  expect((await agent.request("resources/subscribe", { uri: "note:unwatched" })).code).toBe(-32601);
});
