import { expect, test } from "vitest";
import { MIRROR, mirror, world } from "../support/gateway.js";
import { inProcessWorld } from "../support/in-process.js";
import { arrived, inspect, tuneIn } from "../support/relay.js";

const CHANGED = "notifications/tools/list_changed";

test("a warm cache lists with no process, and is refreshed in the background", async () => {
  const w = world();
  const toolsFile = w.write("tools.json", '["first"]');
  const config = w.config({ mcpServers: { m: mirror({ toolsFile }, { scope: "directory" }) } });
  const cold = await w.stdio(config);
  expect(await cold.toolNames()).toContain("m__first");
  cold.child.stdin.end();
  await cold.child.exited;

  w.write("tools.json", '["second"]');
  const warm = await w.stdio(config, { modern: true });
  await tuneIn(warm);
  const { result } = await warm.request("tools/list");
  expect(result.cacheScope).toBe("private");
  expect(result.tools.at(-1).name).toBe("m__first");
  await expect.poll(() => warm.heardOf(CHANGED)).toHaveLength(1);
  expect((await warm.toolNames()).at(-1)).toBe("m__second");
});

test("slow servers do not hold up a list, and join it later", async () => {
  const w = inProcessWorld();
  const gate = w.at("gate");
  const waiting = ["-c", 'until [ -e "$0" ]; do sleep 0.1; done; exec "$@"', gate, process.execPath, MIRROR];
  const { agent } = await w.serve({
    mcpServers: { m: mirror(), slow: { command: "sh", args: waiting, scope: "shared" } },
  });
  const sluggish = await w.stdio({ mcpServers: { m: mirror({ resourcesMs: 5200 }) } });
  const one = await agent();
  await tuneIn(one);
  const [names, first] = await Promise.all([one.toolNames(), sluggish.request("resources/list")]);
  expect(names.filter((name) => name.endsWith("echo"))).toEqual(["m__echo"]);
  expect(first.result.resources).toEqual([]);

  const before = one.heardOf(CHANGED).length;
  w.write("gate", "");
  await expect.poll(() => one.heardOf(CHANGED).length).toBeGreaterThan(before);
  expect(await one.toolNames()).toContain("slow__echo");
  await expect.poll(() => sluggish.heardOf("notifications/resources/list_changed")).toHaveLength(1);
  expect((await sluggish.request("resources/list")).result.resources).toHaveLength(1);
});

test("a server that announces a change while it is being listed is listed all the same", async () => {
  const agent = await inProcessWorld().stdio({ mcpServers: { m: mirror({ restless: 200 }, { scope: "directory" }) } });
  expect(await agent.toolNames()).toContain("m__echo");
});

test("a server that starts only in a project is listed from there, for that project alone", async () => {
  const w = inProcessWorld();
  for (const name of ["a", "b"]) {
    w.write(`projects/${name}/server.mjs`, `import ${JSON.stringify(MIRROR)};`);
    w.write(`projects/${name}/tools.json`, `["only_${name}"]`);
  }
  const entry = { command: process.execPath, args: ["./server.mjs", '{"toolsFile":"tools.json"}'] };
  const config = w.config({ mcpServers: { m: entry } });
  const { agent } = await w.serve(config);
  const own = async (one) => (await one.toolNames()).filter((name) => name.includes("only"));
  expect(await own(await agent({ query: { dir: w.a } }))).toEqual(["m__only_a"]);
  expect(await own(await agent({ roots: [w.b] }))).toEqual(["m__only_b"]);
  expect(await own(await agent())).toEqual([]);
  expect(await own(await w.stdio(config, { modern: true, roots: [w.a], cwd: w.a }))).toEqual(["m__only_a"]);
});

test.each(["directory", "session"])("what a %s instance lists reaches only those who use it", async (scope) => {
  const w = inProcessWorld();
  const config = w.config({ mcpServers: { m: mirror({}, { scope }) } });
  const { agent } = await w.serve(config);
  const [owner, neighbour, stranger] = await Promise.all([w.a, w.a, w.b].map((dir) => agent({ query: { dir } })));
  await owner.toolNames();
  for (const one of [owner, neighbour, stranger]) await tuneIn(one);
  await inspect(stranger);
  for (const one of [owner, neighbour, stranger]) one.heard.length = 0;

  await owner.call("m__add", { name: "secret" });
  await expect.poll(() => owner.heardOf(CHANGED)).toHaveLength(1);
  expect(await owner.toolNames()).toContain("m__secret");
  await inspect(neighbour);
  await expect.poll(() => neighbour.heardOf(CHANGED)).toHaveLength(scope === "directory" ? 1 : 0);
  expect((await neighbour.toolNames()).includes("m__secret")).toBe(scope === "directory");
  expect(await stranger.toolNames()).not.toContain("m__secret");
  expect(stranger.heard).toEqual([]);
  expect(await (await w.stdio(config, { cwd: w.a })).toolNames()).not.toContain("m__secret");

  await inspect(owner, { dir: w.b });
  await expect.poll(() => owner.heardOf(CHANGED).length).toBeGreaterThan(1);
  expect(await owner.toolNames({ dir: w.b })).not.toContain("m__secret");
});

test("refreshing the cache stops nobody's instance", async () => {
  const w = world();
  const witness = mirror({ journal: w.journal }, { protocol: "legacy" });
  const config = w.config({ mcpServers: { m: mirror({}, { scope: "session", maxInstances: 1 }), witness } });
  const cold = await w.stdio(config);
  await cold.toolNames();
  cold.child.stdin.end();
  await cold.child.exited;
  const agent = await w.stdio(config, { modern: true, cwd: w.a });
  const { pid } = await inspect(agent);
  await agent.toolNames();
  // Servers are refreshed in order.
  await arrived(w, "initialize", 2);
  expect((await inspect(agent)).pid).toBe(pid);
});

test("each exposed name leads to its tool, whose definition is otherwise unchanged", async () => {
  const awkward = ["a.b", "a/b", "a_b", "a-b", "漢字", "l".repeat(80), "get_current_directory"];
  const rich = {
    name: "rich",
    title: "R",
    inputSchema: { type: "object", future: [1] },
    _meta: { ui: 1 },
    unknown: true,
  };
  const agent = await inProcessWorld().stdio({
    mcpServers: { m: mirror({ tools: [rich, ...awkward] }, { prefix: "" }) },
  });
  const { tools } = (await agent.request("tools/list")).result;
  expect(tools).toContainEqual(rich);
  for (const [index, { name }] of tools.slice(-awkward.length).entries())
    expect((await agent.call(name)).json.params.name).toBe(awkward[index]);
  expect((await agent.call("unlisted")).json.params.name).toBe("unlisted");
});

test("a name that no list contains is routed only while no rule is in force", async () => {
  const mcpServers = {
    m: mirror(),
    pinned: mirror({}, { pin: true }),
    x: mirror({}, { prefix: "" }),
    y: mirror({}, { prefix: "" }),
  };
  const profiles = { ruled: { tools: { deny: ["m__exit"] } }, reading: { readOnly: true } };
  const { agent } = await inProcessWorld().serve({ mcpServers, profiles });
  const free = await agent();
  expect((await free.call("m__unlisted")).json.params.name).toBe("unlisted");
  for (const name of ["pinned__unlisted", "unlisted"]) expect((await free.call(name)).code).toBe(-32602);
  for (const profile of Object.keys(profiles))
    expect((await (await agent({ query: { profile } })).call("m__EXIT")).code).toBe(-32602);
});

test("a session that names another directory in a call is told of the list there", async () => {
  const w = inProcessWorld();
  const agent = await w.stdio({ mcpServers: { m: mirror({}, { scope: "directory" }) } });
  await agent.toolNames();
  await agent.call("m__add", { name: "secret" }, { dir: w.a, session: "elsewhere" });
  await expect.poll(() => agent.toolNames({ session: "elsewhere" })).toContain("m__secret");
  await inspect(agent, { dir: w.a, session: "s" });
  const before = agent.heardOf(CHANGED).length;
  await inspect(agent, { dir: w.b, session: "s" });
  expect(agent.heardOf(CHANGED).length).toBeGreaterThan(before);
  expect(await agent.toolNames({ session: "s" })).not.toContain("m__secret");
});

test("an agent hears that its tools went with an idle instance, once it uses the next one", async () => {
  const w = inProcessWorld();
  const agent = await w.stdio({ mcpServers: { m: mirror({}, { scope: "directory", idleSeconds: 1 }) } }, { cwd: w.a });
  await agent.toolNames();
  await agent.call("m__add", { name: "extra" });
  await expect.poll(() => agent.toolNames()).toContain("m__extra");
  await expect.poll(() => agent.toolNames()).not.toContain("m__extra");
  const before = agent.heardOf(CHANGED).length;
  await inspect(agent);
  expect(agent.heardOf(CHANGED).length).toBeGreaterThan(before);
});
