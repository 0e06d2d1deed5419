// A server in the host's own process, and what a host sees of credentials and deleted sessions.
import { McpServer as McpServer1 } from "@modelcontextprotocol/sdk/server/mcp.js";
import { McpServer as McpServer2 } from "@modelcontextprotocol/server";
import { describe, expect, test } from "vitest";
import { workingDirOf } from "../../src/context.js";
import { isRunning, mirror } from "../support/gateway.js";
import { hostWorld, inspect } from "../support/library.js";
import { scripted } from "./remote/support.js";

const text = (value: unknown) => ({ content: [{ type: "text" as const, text: String(value) }] });
const codeOf = (result) => result._meta?.["workgate/error"]?.code;

describe.each([
  ["1.x", McpServer1],
  ["2.x", McpServer2],
])("a server of SDK %s in the host's process", (_generation, McpServer) => {
  function counted() {
    const open = new Set();
    const server = () => {
      const made = new McpServer({ name: "host", version: "1" });
      let calls = 0;
      made.registerTool("where", {}, (context) => text(`${workingDirOf(context)} ${++calls}`));
      made.registerTool("huge", {}, () => ({ content: [], structuredContent: { n: 1n } }));
      made.server.onclose = () => open.delete(made);
      open.add(made);
      return made;
    };
    return { server, open };
  }

  test("has its own state and directory for each session, and is closed with it", async () => {
    const w = hostWorld();
    const { server, open } = counted();
    const gateway = await w.open({ mcpServers: { host: { server } } });
    const one = await gateway.sessions.create({ workingDir: w.a, id: "one" });
    const two = await gateway.sessions.create({ workingDir: w.b });
    const where = async (session) => (await session.callTool("host__where")).content[0].text;
    expect([await where(one), await where(two), await where(one)]).toEqual([`${w.a} 1`, `${w.b} 1`, `${w.a} 2`]);
    await gateway.configure({ mcpServers: { host: { server } }, policy: { tools: { deny: ["other"] } } });
    expect(await where(one)).toBe(`${w.a} 3`);
    expect(codeOf(await one.callTool("host__huge"))).toBe("server_unavailable");
    await gateway.sessions.delete("one");
    await expect.poll(() => open.size).toBe(1);
    await gateway.close();
    expect(open.size).toBe(0);
  });
});

test.each([
  ["throws", () => Promise.reject(new Error("no database")), "could not be made (no database)"],
  ["never returns", () => new Promise<never>(() => {}), "startTimeoutSeconds"],
])("a server's function that %s fails only that server's calls", async (_what, server, said) => {
  const w = hostWorld();
  const gateway = await w.open({ mcpServers: { host: { server, startTimeoutSeconds: 0.2 } } });
  const result = await (await gateway.sessions.create({ workingDir: w.a })).callTool("host__any");
  expect(result.content[0]).toMatchObject({ text: expect.stringContaining(said) });
});

test("a server that is given in place of a function is refused by name", async () => {
  const server = new McpServer2({ name: "host", version: "1" }) as never;
  await expect(hostWorld().open({ mcpServers: { host: { server } } })).rejects.toThrow(/host\.server.*a function/);
});

test.each([401, 403])("a credential that is turned down with %i at the start gives auth_required", async (status) => {
  const w = hostWorld();
  const { url } = await scripted("legacy", (_got, response) => response.writeHead(status).end());
  const gateway = await w.open({
    mcpServers: { r: { url, headers: { Authorization: "${session:KEY}" } } },
    policy: { tools: { allow: ["r__work"] } },
  });
  const events = [];
  gateway.on("authRequired", (event) => events.push(event));
  const session = await gateway.sessions.create({ workingDir: w.a, id: "s", vars: { KEY: "wrong" } });
  expect(codeOf(await session.callTool("r__work"))).toBe("auth_required");
  await expect.poll(() => events).toMatchObject([{ session: "s", server: "r" }]);
});

test("a server that stops accepting a credential is not shown as running until it accepts it again", async () => {
  const w = hostWorld();
  let isRevoked = false;
  const { url } = await scripted("modern", (_got, response) => isRevoked && response.writeHead(401).end());
  const gateway = await w.open({ mcpServers: { r: { url, headers: { Authorization: "${session:KEY}" } } } });
  const session = await gateway.sessions.create({ workingDir: w.a, vars: { KEY: "a-key" } });
  const after = async (revoked: boolean) => {
    isRevoked = revoked;
    return [codeOf(await session.callTool("r__work")), (await gateway.servers.list())[0].state];
  };
  expect(await after(false)).toEqual([undefined, "running"]);
  expect(await after(true)).toEqual(["auth_required", "failed"]);
  expect(await after(false)).toEqual([undefined, "running"]);
});

test.each([
  ["live", {}],
  ["idle", { idleSessionSeconds: 0.2 }],
])("deleting a %s session ends the instances that only it used", async (state, limits) => {
  const w = hostWorld();
  const gateway = await w.open({ mcpServers: { m: mirror({}, { scope: "directory" }) }, limits });
  const pidOf = async (id: string, workingDir: string) =>
    (await inspect(await gateway.sessions.create({ id, workingDir }))).pid;
  const [alone, shared] = [await pidOf("alone", w.b), await pidOf("one", w.a), await pidOf("two", w.a)];
  if (state === "idle") await new Promise((resolve) => setTimeout(resolve, 600));
  await Promise.all(["alone", "one"].map((id) => gateway.sessions.delete(id)));
  expect([alone, shared].map(isRunning)).toEqual([false, true]);
  await gateway.sessions.delete("two");
  expect(isRunning(shared)).toBe(false);
});
