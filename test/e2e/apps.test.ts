import { expect, test } from "vitest";
import { developer, MIRROR, mirror } from "../support/gateway.js";
import { inProcessWorld } from "../support/in-process.js";
import { arrive, tuneIn, WAYS } from "../support/relay.js";

const APPS = "io.modelcontextprotocol/ui";
const capabilities = { extensions: { [APPS]: { mimeTypes: ["text/html;profile=mcp-app"] } } };

const tool = (name: string, ui?: object) => ({ name, inputSchema: { type: "object" }, ...(ui && { _meta: { ui } }) });
/** A server whose `show` opens a page that it does not list. Any call to it says what arrived. */
function app(label: string, resourceUri: string, more: object[] = [], settings = {}, entry = {}) {
  const tools = [tool("show", { resourceUri }), tool(`refresh_${label}`, { visibility: ["app"] }), ...more];
  return mirror({ label, results: { "tools/list": { tools } }, ...settings }, entry);
}

async function definitions(agent) {
  const { tools } = (await agent.request("tools/list")).result;
  return Object.fromEntries(tools.map((each) => [each.name, each]));
}

async function read(agent, uri: string) {
  const { result, error } = await agent.request("resources/read", { uri });
  if (error) return error.message;
  const [{ uri: answered, text }] = result.contents;
  return { answered, label: JSON.parse(text).label, asked: JSON.parse(text).params.uri };
}

test.each(WAYS)("a $era agent on $transport shows a page, and the page calls its tools", async (way) => {
  const declared = { extensions: { [APPS]: { version: 1 } } };
  const mcpServers = { one: app("one", "ui://one/view", [], { capabilities: declared }), other: mirror() };
  const agent = await arrive(inProcessWorld(), way, { mcpServers }, { capabilities });
  const listed = await definitions(agent);
  expect(listed.one__show).toEqual(tool("one__show", { resourceUri: "ui://one/view" }));
  expect(await read(agent, "ui://one/view")).toEqual({
    answered: "ui://one/view",
    label: "one",
    asked: "ui://one/view",
  });
  expect(await read(agent, "ui://one/unnamed.css")).toMatchObject({ label: "one" });
  for (const name of ["refresh_one", "show"]) {
    expect(listed[name]._meta.ui.visibility).toEqual(["app"]);
    expect((await agent.call(name)).json).toMatchObject({ label: "one", params: { name } });
  }
  const hello = way.modern ? await agent.request("server/discover") : agent.hello;
  expect(hello.result.capabilities.extensions).toHaveProperty([APPS]);
  if (way.modern) expect(hello.result.capabilities.extensions).toMatchObject(declared.extensions);
});

test("an agent that shows no pages sees nothing that is meant for them", async () => {
  const agent = await inProcessWorld().stdio({ mcpServers: { one: app("one", "ui://view"), other: mirror() } });
  const listed = await definitions(agent);
  expect(Object.keys(listed).filter((name) => /show|refresh/.test(name))).toEqual(["one__show"]);
  expect([listed.other__echo._meta, agent.hello.result.capabilities.extensions]).toEqual([undefined, undefined]);
  for (const name of ["refresh_one", "show"]) expect((await agent.call(name)).code).toBe(-32602);
});

test("a page that two servers name keeps its scheme, and each gets its own", async () => {
  const both = (resourceUri: string) => ({ ui: { resourceUri, more: 1 }, "ui/resourceUri": resourceUri });
  const opening = { "tools/call": { content: [], _meta: both("ui://view") } };
  const older = { ...tool("older"), _meta: both("ui://view") };
  const results = { "tools/list": { tools: [older] }, ...opening };
  const mcpServers = { x: app("x", "ui://view", [], { uri: "ui://view" }), y: mirror({ label: "y", results }) };
  const agent = await inProcessWorld().stdio({ mcpServers }, { capabilities });
  const listed = await definitions(agent);
  const [x, y] = ["ui://workgate/x/view", "ui://workgate/y/view"];
  expect([listed.x__show._meta.ui.resourceUri, listed.y__older._meta]).toEqual([x, both(y)]);
  expect(await read(agent, x)).toEqual({ answered: x, label: "x", asked: "ui://view" });
  expect(await read(agent, y)).toEqual({ answered: y, label: "y", asked: "ui://view" });
  expect(await read(agent, "ui://view")).toContain(`${x} or ${y}`);
  expect((await agent.request("resources/list")).result.resources[0].uri).toBe(x);
  expect((await agent.call("y__older")).result._meta).toEqual(both(y));
});

test("no server takes over another's page by listing it, linking to it or naming its rewritten URI", async () => {
  const link = { content: [{ type: "resource_link", uri: "ui://view", name: "mine" }] };
  const mcpServers = {
    lister: mirror({ label: "lister", uri: "ui://view", results: { "tools/call": link } }),
    x: app("x", "ui://view", [], { uri: "ui://view" }),
    namer: app("namer", "ui://workgate/x/view"),
  };
  const agent = await inProcessWorld().stdio({ mcpServers }, { capabilities });
  await agent.call("lister__echo");
  expect(await read(agent, "ui://view")).toMatchObject({ label: "x" });
  const { resources } = (await agent.request("resources/list")).result;
  expect(resources.slice(0, 2).map(({ uri }) => uri)).toEqual(["ui://workgate/lister/view", "ui://view"]);
  const { resourceUri } = (await definitions(agent)).namer__show._meta.ui;
  expect(await read(agent, resourceUri)).toMatchObject({ label: "namer", asked: "ui://workgate/x/view" });
  expect(await read(agent, "ui://workgate/x/view")).toMatchObject({ label: "x" });
});

test("a change to a rewritten page is announced under the URI that was subscribed to", async () => {
  const settings = { label: "x", uri: "ui://view", tools: [tool("show", { resourceUri: "ui://view" })] };
  const mcpServers = { x: mirror(settings), y: app("y", "ui://view") };
  const agent = await inProcessWorld().stdio({ mcpServers }, { capabilities });
  await tuneIn(agent, ["ui://workgate/x/view"]);
  await agent.call("x__touch");
  await expect.poll(() => agent.heardOf("notifications/resources/updated")).toEqual([{ uri: "ui://workgate/x/view" }]);
});

test("an own name is held to the policy under its prefix, and is never guessed at", async () => {
  const w = inProcessWorld();
  const mcpServers = {
    x: app("x", "ui://x", [tool("denied"), tool("asked"), tool("models", { visibility: ["model"] }), tool("twice")]),
    y: app("y", "ui://y", [tool("twice")]),
    hidden: app("hidden", "ui://hidden", [tool("refresh_x")]),
    plain: mirror(),
  };
  const policy = { tools: { deny: ["x__denied", "x__twice", "hidden__*"], ask: ["x__asked"] } };
  const agent = await w.stdio({ mcpServers, policy }, { capabilities, answer: () => ({ action: "decline" }) });
  // This comes before any list, so the gateway has to find the owner itself.
  expect((await agent.call("refresh_x")).json.label).toBe("x");
  expect((await agent.call("asked")).code).toBe("approval_denied");
  for (const name of ["denied", "models", "refresh_hidden", "echo"])
    expect((await agent.call(name)).text).toContain("Unknown tool");
  for (const name of ["show", "twice"]) expect((await agent.call(name)).text).toContain("whose page is calling");
  const own = Object.keys(await definitions(agent)).filter((name) => !/__|_directory/.test(name));
  expect(own).toEqual(["refresh_x", "asked", "refresh_y"]);
  expect(await read(agent, "ui://hidden")).toBe("Resource not found");
});

test("a page's call runs in the directory of a modern agent's roots", async () => {
  const w = inProcessWorld();
  const mcpServers = { one: app("one", "ui://view", [], {}, { scope: "directory" }) };
  const agent = await w.stdio({ mcpServers }, { capabilities, modern: true, roots: [w.b], cwd: w.a });
  expect((await agent.call("refresh_one")).json.cwd).toBe(w.b);
});

test("the tools of servers without a page are the model's alone, and their unlisted names are closed", async () => {
  const tools = [{ ...tool("marked", { visibility: ["model", "app"], more: 1 }) }];
  const mcpServers = { developer, one: app("one", "ui://view"), plain: mirror({ tools }) };
  const agent = await inProcessWorld().stdio({ mcpServers }, { capabilities });
  const listed = await definitions(agent);
  const forPages = Object.keys(listed).filter((name) => listed[name]._meta?.ui.visibility?.join() !== "model");
  expect(forPages).toEqual(["one__show", "one__refresh_one", "show", "refresh_one"]);
  expect(listed.plain__marked._meta).toEqual({ ui: { visibility: ["model"], more: 1 } });
  expect([(await agent.call("plain__unlisted")).code, (await agent.call("one__unlisted")).code]).toEqual([
    -32602,
    "ok",
  ]);
});

test("tool search finds nothing that is only for pages, and leaves pages working", async () => {
  const mcpServers = { one: app("one", "ui://view"), plain: mirror() };
  const agent = await inProcessWorld().stdio({ mcpServers, gateway: { toolSearch: true } }, { capabilities });
  for (const query of ["refresh one", "one__refresh_one"])
    expect((await agent.call("search_tools", { query })).text).not.toContain("refresh_one");
  expect((await agent.call("call_tool", { name: "one__refresh_one" })).text).toContain("Unknown tool");
  const names = await agent.toolNames();
  expect(names.filter((name) => /one|show|plain/.test(name))).toEqual([
    "one__show",
    "one__refresh_one",
    "show",
    "refresh_one",
  ]);
  expect((await agent.call("refresh_one")).code).toBe("ok");
  // The agent cannot know that a page must not call this, since it is in no list.
  expect((await agent.call("plain__inspect")).code).toBe(-32602);
  expect((await agent.call("call_tool", { name: "plain__inspect" })).code).toBe("ok");
});

test("wrap leaves an app's list as it is", async () => {
  const w = inProcessWorld();
  const tools = [tool("show", { resourceUri: "ui://workgate/x/view" }), tool("refresh", { visibility: ["app"] })];
  const args = ["--", process.execPath, MIRROR, JSON.stringify({ results: { "tools/list": { tools } } })];
  const agent = await w.stdio(undefined, { command: "wrap", args, cwd: w.a, capabilities });
  expect((await agent.request("tools/list")).result.tools).toEqual(tools);
  expect(await read(agent, "ui://workgate/x/view")).toMatchObject({ asked: "ui://workgate/x/view" });
});
