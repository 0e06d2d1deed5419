import { expect, test } from "vitest";
import { mirror, world } from "../support/gateway.js";
import { inProcessWorld } from "../support/in-process.js";
import { bothEras, inspect, META } from "../support/relay.js";

test.each(["refuse", "ignore", "exit"])(
  "a server that chooses to %s on server/discover is reached, and its era remembered",
  async (onProbe) => {
    const w = world();
    const config = w.config({ mcpServers: { m: mirror({ onProbe, journal: w.journal }) } });
    for (let run = 0; run < 2; run++) {
      const agent = await w.stdio(config, { modern: true, capabilities: { elicitation: {}, sampling: {} } });
      expect((await agent.call("m__echo", { text: "hello" })).text).toBe("hello");
      agent.child.stdin.end();
      expect(await agent.child.exited).toBe(0);
    }
    expect(w.received("server/discover")).toHaveLength(1);
    expect(w.received("tools/call")).toHaveLength(2);
    expect(w.received("initialize")[0].params.capabilities).toMatchObject({ elicitation: {}, sampling: {} });
  },
);

test("a modern server that is slow to start is not taken for a legacy one", async () => {
  const agent = await inProcessWorld().stdio({ mcpServers: { m: mirror({ era: "modern", startMs: 1300 }) } });
  expect((await inspect(agent)).params._meta[`${META}protocolVersion`]).toBe("2026-07-28");
});

test("a fixed protocol is the only one tried", async () => {
  const w = inProcessWorld();
  const old = mirror({ journal: w.journal }, { protocol: "legacy" });
  const agent = await w.stdio({ mcpServers: { m: old, wrong: mirror({}, { protocol: "modern" }) } });
  await inspect(agent);
  expect(w.received("server/discover")).toEqual([]);
  const refused = await agent.call("wrong__echo");
  expect([refused.code, refused.text]).toEqual(["server_unavailable", expect.stringContaining("server/discover")]);
});

test("each version is agreed to, and an unknown one is told what there is", async () => {
  const { agent } = await inProcessWorld().serve({ mcpServers: {} });
  for (const version of ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"])
    expect((await agent({ version })).hello.result.protocolVersion).toBe(version);
  const { result } = (await agent({ version: "2031-01-01" })).hello;
  expect(result.protocolVersion).toBe("2025-11-25");
  expect(Object.keys(result.capabilities).sort().join(" ")).toBe(
    "completions experimental logging prompts resources tools",
  );
  expect(result.capabilities.experimental).toHaveProperty(["codex/sandbox-state-meta"]);

  const future = {
    meta: { [`${META}protocolVersion`]: "2031-01-01" },
    headers: { "mcp-protocol-version": "2031-01-01" },
  };
  const refused = await (await agent({ modern: true })).request("server/discover", {}, { id: 5, ...future });
  expect(refused).toMatchObject({ id: 5, status: 400, error: { code: -32022, data: { requested: "2031-01-01" } } });
  expect(refused.error.data.supported).toContain("2026-07-28");
});

test("an agent may send initialize after server/discover, and both carry each allowed server's instructions", async () => {
  const w = inProcessWorld();
  const mcpServers = {
    m: mirror({ instructions: "Mind the gap." }, { prefix: "tube" }),
    hidden: mirror({ instructions: "A secret." }),
  };
  const agent = await w.stdio({ mcpServers, policy: { tools: { deny: ["hidden__*"] } } }, { modern: true, cwd: w.a });
  await expect.poll(() => agent.toolNames()).toContain("tube__echo");
  const discovered = (await agent.request("server/discover")).result;
  expect(discovered).toMatchObject({ resultType: "complete", cacheScope: "private" });
  agent.options.modern = false;
  await agent.start();
  for (const { instructions } of [discovered, agent.hello.result]) {
    expect(instructions).toContain(w.a);
    expect(instructions).toMatch(/\.\n\n## tube\n\nMind the gap\.$/);
  }
  expect((await agent.call("tube__echo", { text: "" })).result.resultType).toBeUndefined();
});

test("a modern server is told the agent's capabilities, less tasks", async () => {
  const { agent } = await inProcessWorld().serve({ mcpServers: bothEras() });
  const extensions = { "example.com/x": {} };
  const capabilities = { sampling: {}, tasks: {}, extensions: { ...extensions, [`${META}tasks`]: {} } };
  for (const modern of [false, true]) {
    const { params } = await inspect(await agent({ modern, capabilities }), {}, "modern");
    expect(params._meta[`${META}clientCapabilities`]).toEqual({ sampling: {}, extensions });
  }
});

test("a modern agent's roots count for a local server, whether or not it says that it reads the directory", async () => {
  const w = inProcessWorld();
  const reading = mirror({ capabilities: { experimental: { "agent-working-dir": {} } } });
  const mcpServers = { m: reading, plain: mirror() };
  const agent = await w.stdio({ mcpServers }, { modern: true, roots: [w.a], cwd: w.b });
  expect((await inspect(agent, {}, "plain")).params._meta["agent-working-dir"]).toBe(w.a);
  expect([await agent.directory(), await agent.directory()]).toEqual([w.a, w.a]);
});
