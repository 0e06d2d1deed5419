// What an instance is told that its client can do, and in which era.
import { expect, test } from "vitest";
import { mirror, world } from "../support/gateway.js";
import { inProcessWorld } from "../support/in-process.js";
import { answerTo, json, scripted } from "./remote/support.js";

const DECLARED = { elicitation: { form: {} }, experimental: { x: {} }, extensions: { "example.com/x": { a: 1 } } };
const offersTo = (w) => w.received("initialize").map(({ params }) => params.capabilities);

/** It speaks both eras, and names its one tool after the era and the capabilities that it was offered. */
function dualServer() {
  const sessions = new Map();
  return scripted("modern", (got, response) => {
    if (got.what === "initialize") {
      const id = `s${sessions.size}`;
      sessions.set(id, got.params.capabilities);
      return json(response, answerTo(got, { protocolVersion: "2025-11-25", capabilities: { tools: {} } }), 200, {
        "mcp-session-id": id,
      });
    }
    if (got.what !== "tools/list") return false;
    const modern = got.params._meta?.["io.modelcontextprotocol/clientCapabilities"];
    const { sampling } = modern ?? sessions.get(got.headers["mcp-session-id"]);
    const name = `${modern ? "modern" : "legacy"}_${sampling ? "sampling" : "plain"}`;
    return json(response, answerTo(got, { tools: [{ name, inputSchema: { type: "object" } }] }));
  });
}

test.each(["shared", "directory", "session"])(
  "under stdio, a %s instance gets what the agent declared",
  async (scope) => {
    const w = inProcessWorld();
    const capabilities = { ...DECLARED, tasks: { list: {} } };
    const agent = await w.stdio(
      { mcpServers: { m: mirror({ journal: w.journal }, { scope }) } },
      { cwd: w.a, capabilities },
    );
    await agent.call("m__echo", { text: "hi" });
    for (const offer of offersTo(w)) expect(offer).toEqual({ ...DECLARED, ...(scope !== "shared" && { roots: {} }) });
    expect(w.received("server/discover")).toEqual([]);
  },
);

test("over HTTP, agents that differ share a directory's instance, which may ask the one that can answer", async () => {
  const w = inProcessWorld();
  const { agent } = await w.serve({ mcpServers: { m: mirror({ journal: w.journal }, { scope: "directory" }) } });
  const [plain, able] = [
    await agent({ query: { dir: w.a } }),
    await agent({ query: { dir: w.a }, answer: () => ({}) }),
  ];
  expect((await plain.call("m__inspect")).json.pid).toBe((await able.call("m__inspect")).json.pid);
  for (const offer of offersTo(w)) expect(offer).toMatchObject({ elicitation: {}, sampling: {} });
});

test("under connect, only windows that can do the same share a directory's instance", async () => {
  const w = world();
  const config = w.config({ mcpServers: { m: mirror({}, { scope: "directory" }) } });
  const pidFor = async (options) =>
    (await (await w.connect(config, { cwd: w.a, ...options })).call("m__inspect")).json.pid;
  const pids = [await pidFor({}), await pidFor({ modern: true }), await pidFor({ capabilities: DECLARED })];
  expect(pids.map((pid) => pid === pids[0])).toEqual([true, true, false]);
});

test("each kind of agent gets lists of its own in its own era, also from the cache", async () => {
  const w = inProcessWorld();
  const server = await dualServer();
  const config = w.config({ mcpServers: { d: { url: server.url } }, gateway: { toolsets: [] } });
  const listsOf = async () => {
    const { agent } = await w.serve(config);
    const agents = [
      {},
      { capabilities: { sampling: {} } },
      { modern: true, capabilities: { sampling: {}, other: {} } },
    ];
    const lists = [];
    for (const [index, options] of agents.entries())
      lists.push(...(await (await agent({ ...options, query: { session: `s${index}` } })).toolNames()));
    return lists;
  };
  const expected = ["d__legacy_plain", "d__legacy_sampling", "d__modern_sampling"];
  expect(await listsOf()).toEqual(expected);
  await server.stop();
  await expect.poll(listsOf).toEqual(expected);
});

test("a session keeps an instance that has served it, whichever agent comes next", async () => {
  const w = inProcessWorld();
  const { agent } = await w.serve({ mcpServers: { m: mirror({}, { scope: "session" }) } });
  const pidFor = async (options) =>
    (await (await agent({ query: { session: "s", dir: w.a }, ...options })).call("m__inspect")).json.pid;
  expect(await pidFor({})).toBe(await pidFor({ capabilities: DECLARED }));
});
