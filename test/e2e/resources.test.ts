import { expect, test } from "vitest";
import { mirror } from "../support/gateway.js";
import { inProcessWorld } from "../support/in-process.js";
import { bothEras, ERAS, tuneIn } from "../support/relay.js";

const read = async (agent, uri: string, options?) =>
  JSON.parse((await agent.request("resources/read", { uri }, options)).result.contents[0].text);
const urisOf = async (agent, options?) =>
  (await agent.request("resources/list", {}, options)).result.resources.map(({ uri }) => uri);
const completed = async (agent, ref: object) =>
  (await agent.request("completion/complete", { ref, argument: { name: "id", value: "" } })).result?.completion.values;

test("prompts, templates and completion each lead to their own server", async () => {
  const bare = mirror({ label: "bare", capabilities: { completions: null } });
  const { agent } = await inProcessWorld().serve({ mcpServers: { ...bothEras(), bare } });
  for (const modern of [false, true]) {
    const one = await agent({ modern });
    const { prompts } = (await one.request("prompts/list")).result;
    expect(prompts).toEqual([...ERAS, "bare"].map((server) => ({ name: `${server}__brief` })));
    const { resourceTemplates } = (await one.request("resources/templates/list")).result;
    for (const [index, server] of ERAS.entries()) {
      const uri = `${server}://items/{id}`;
      expect(resourceTemplates[index]).toEqual({ uriTemplate: uri, name: "item" });
      expect(await completed(one, { type: "ref/resource", uri })).toEqual([server, uri]);
      expect(await completed(one, { type: "ref/prompt", name: `${server}__brief` })).toEqual([server, "brief"]);
    }
    expect(await completed(one, { type: "ref/prompt", name: "bare__brief" })).toEqual([]);
    expect((await one.request("prompts/get", { name: "nobody__brief" })).code).toBe(-32602);
    expect((await one.request("resources/read", { uri: "nobody:x" })).code).toBe(modern ? -32602 : -32002);
  }
});

test("a URI changes only if two servers publish it, and then works wherever a URI does", async () => {
  const mcpServers = {
    one: mirror({ label: "x" }),
    two: mirror({ label: "x", era: "modern" }),
    alone: mirror({ uri: "note:own" }),
  };
  const agent = await inProcessWorld().stdio({ mcpServers });
  expect(await urisOf(agent)).toEqual(["workgate:one/note:today", "workgate:two/note:today", "note:own"]);
  expect((await read(agent, "note:own")).label).toBe("mirror");
  expect((await read(agent, "workgate:two/note:today")).params.uri).toBe("note:today");
  expect((await agent.request("resources/read", { uri: "note:today" })).text).toContain("workgate:one/note:today or");

  const [{ uriTemplate }] = (await agent.request("resources/templates/list")).result.resourceTemplates;
  expect((await read(agent, uriTemplate.replace("{id}", "5"))).params.uri).toBe("x://items/5");
  expect(await completed(agent, { type: "ref/resource", uri: uriTemplate })).toEqual(["x", "x://items/{id}"]);

  await tuneIn(agent, ["workgate:one/note:today"]);
  for (const server of ["two", "one"]) await agent.call(`${server}__touch`);
  expect(agent.heardOf("notifications/resources/updated")).toEqual([{ uri: "workgate:one/note:today" }]);
});

test("a link in a result can be read, by the session that was given it", async () => {
  const agent = await inProcessWorld().stdio({ mcpServers: bothEras() });
  const rest = '"result":{"content":[{"type":"resource_link","name":"r","uri":"report:1"}]}';
  await agent.call("modern__verbatim", { rest }, { session: "mine" });
  expect((await read(agent, "report:1", { session: "mine" })).label).toBe("modern");
  expect((await agent.request("resources/read", { uri: "report:1" }, { session: "other" })).code).toBe(-32002);
});

test("every page of a server's list is read, and long resource lists come in pages", async () => {
  const tools = Array.from({ length: 40 }, (_, index) => `t${index}`);
  const agent = await inProcessWorld().stdio({ mcpServers: { m: mirror({ tools, pageSize: 3, moreUris: 2400 }) } });
  expect((await agent.toolNames()).slice(-40)).toEqual(tools.map((name) => `m__${name}`));
  const uris = [];
  let cursor;
  do {
    const { result } = await agent.request("resources/list", { cursor });
    uris.push(...result.resources.map(({ uri }) => uri));
    cursor = result.nextCursor;
  } while (cursor);
  expect([uris.length, new Set(uris).size]).toEqual([2401, 2401]);
  for (const method of ["tools/list", "resources/list"])
    expect((await agent.request(method, { cursor: "made up" })).code).toBe(-32602);
});

test("resources come only from the session's own instance", async () => {
  const w = inProcessWorld();
  const entry = { ...mirror({ uri: "note:${workingDir}" }), scope: "directory" };
  const agent = await w.stdio({ mcpServers: { m: entry } });
  expect(await urisOf(agent)).toEqual([]);
  expect((await agent.request("resources/read", { uri: "note:x" })).error.data["workgate/error"].code).toBe(
    "directory_not_set",
  );
  for (const dir of [w.a, w.b]) expect(await urisOf(agent, { dir })).toEqual([`note:${dir}`]);
});

test("a modern agent whose roots would decide is shown nothing of the launch directory", async () => {
  const w = inProcessWorld();
  const mcpServers = { m: mirror({ journal: w.journal }, { scope: "directory" }) };
  const agent = await w.stdio({ mcpServers }, { modern: true, roots: [w.a], cwd: w.b });
  expect(await urisOf(agent)).toEqual([]);
  expect(await completed(agent, { type: "ref/resource", uri: "mirror://items/{id}" })).toEqual([]);
  expect(await completed(agent, { type: "ref/prompt", name: "m__brief" })).toEqual([]);
  await tuneIn(agent, ["note:today"]);
  expect(w.received("resources/subscribe")).toEqual([]);
  expect((await read(agent, "note:today")).params._meta["agent-working-dir"]).toBe(w.a);
});

test("a modern agent's lists go by its roots while it has always given the same", async () => {
  const w = inProcessWorld();
  const mcpServers = { m: mirror({ journal: w.journal }, { scope: "directory" }) };
  const agent = await w.stdio({ mcpServers }, { modern: true, roots: [w.a], cwd: w.b });
  await tuneIn(agent);
  await agent.call("m__echo", { text: "" });
  expect(agent.heardOf("notifications/resources/list_changed")).not.toEqual([]);
  expect(await urisOf(agent)).toEqual(["note:today"]);
  expect(await completed(agent, { type: "ref/prompt", name: "m__brief" })).toEqual(["mirror", "brief"]);
  expect(w.received("completion/complete")[0].params._meta["agent-working-dir"]).toBe(w.a);
  expect((await agent.request("resources/list", {}, { session: "another" })).result.resources).toEqual([]);

  agent.options.roots = [w.outside];
  expect(await agent.directory()).toBe(w.outside);
  expect(await urisOf(agent)).toEqual([]);
});
