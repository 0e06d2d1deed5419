// What a server changes, or fails to say once, must not leave an agent with the wrong lists or a dead subscription.
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { inProcessWorld } from "../../support/in-process.js";
import { answerTo, event, json, reach, scripted, stream } from "./support.js";

const changed = (kind: string) => event({ method: `notifications/${kind}/list_changed` });

/** A legacy server with these capabilities, which knows its session until `sessions` is cleared. */
async function offering(capabilities: object, handle: (got, response) => unknown, options = {}) {
  const server = await scripted(
    "legacy",
    (got, response) => {
      if (got.what !== "initialize") return server.sessions.has(got.headers["mcp-session-id"]) && handle(got, response);
      const id = `session-${server.seen.length}`;
      server.sessions.add(id);
      const hello = answerTo(got, { protocolVersion: "2025-06-18", capabilities });
      return json(response, hello, 200, { "mcp-session-id": id });
    },
    options,
  );
  return server;
}

function agentOf({ url }) {
  const w = inProcessWorld();
  return w.stdio({ mcpServers: { s: { url } } }, { cwd: w.a });
}

test.each([0, 1])("a tool that a call adds is in the very next list, after %i failed readings", async (failures) => {
  const tools = [{ name: "work" }];
  let refusals = 0;
  const server = await scripted(
    "legacy",
    (got, response) => {
      if (got.what === "tools/list" && refusals-- > 0) return response.writeHead(502).end();
      if (got.what !== "tools/call") return false;
      refusals = failures;
      tools.push({ name: `added${tools.length}` });
      return stream(response, changed("tools") + event(answerTo(got))).end();
    },
    { tools },
  );
  const agent = await agentOf(server);
  await agent.toolNames();
  for (const name of ["s__added1", "s__added2"]) {
    await agent.call("s__work");
    if (failures > 0) await expect.poll(agent.toolNames.bind(agent), { timeout: 5000 }).toContain(name);
    expect(await agent.toolNames()).toContain(name);
  }
});

test("a change that only a refresh has found reaches an instance that is already running", async () => {
  const tools = [{ name: "work" }];
  const { downstream, list } = reach({ url: (await scripted("modern", undefined, { tools })).url });
  await downstream.fill().done;
  await list();
  tools.push({ name: "deployed" });
  await downstream.fill().done;
  expect((await list()).tools).toHaveLength(2);
});

test("prompts outlast a lost session and a failed reading", async () => {
  const streams = [];
  const prompts = [{ name: "one" }];
  let isFailing = false;
  const server = await offering({ prompts: {} }, (got, response) => {
    if (got.what === "GET") return streams.push(stream(response));
    if (got.what !== "prompts/list") return false;
    return isFailing ? response.writeHead(502).end() : json(response, answerTo(got, { prompts }));
  });
  const { list } = reach({ url: server.url });
  expect((await list()).prompts).toHaveLength(1);
  server.sessions.clear();
  streams[0].destroy();
  await expect.poll(() => streams, { timeout: 5000 }).toHaveLength(2);
  expect((await list()).prompts).toHaveLength(1);

  isFailing = true;
  prompts.push({ name: "two" });
  const readings = server.all("prompts/list").length;
  streams[1].write(changed("prompts"));
  await expect.poll(() => server.all("prompts/list").length).toBeGreaterThan(readings);
  expect((await list()).prompts).toHaveLength(1);
  isFailing = false;
  expect((await list()).prompts).toHaveLength(2);
});

test("a server that forgets every session at once is not greeted without end", async () => {
  const server = await scripted(
    "legacy",
    ({ what }, response) => what === "tools/list" && response.writeHead(404).end(),
  );
  const { list, downstream } = reach({ url: server.url });
  await expect(list()).rejects.toThrow("keeps losing its session");
  await expect.poll(() => [...downstream.pool.instances.values()].map(({ state }) => state)).toEqual(["stopped"]);
  expect(server.all("initialize").length).toBeLessThan(4);
});

test("a subscription is not undone by the slow end of the one before it", async () => {
  const done = [];
  const server = await offering({ resources: { subscribe: true } }, async ({ what }) => {
    if (what === "resources/unsubscribe") await sleep(100);
    if (what.endsWith("subscribe")) done.push(what);
  });
  const agent = await agentOf(server);
  const methods = ["resources/subscribe", "resources/unsubscribe", "resources/subscribe"];
  for (const method of methods) await agent.request(method, { uri: "x://a" });
  expect(done).toEqual(methods);
});
