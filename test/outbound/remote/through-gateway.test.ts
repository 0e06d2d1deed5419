import { expect, it } from "vitest";
import { world } from "../../support/gateway.js";
import { scripted } from "./support.js";

it("holds an agent's Mcp-Param header against its arguments, and sends the server one of its own", async () => {
  const inputSchema = { type: "object", properties: { region: { type: "string", "x-mcp-header": "Region" } } };
  const server = await scripted("modern", undefined, { tools: [{ name: "work", inputSchema }] });
  const gateway = await world().serve({ mcpServers: { remote: { url: server.url } } });
  const agent = await gateway.agent({ modern: true });
  const call = () => agent.call("remote__work", { region: "eu" });

  expect((await call()).error).toMatchObject({ code: -32020, message: expect.stringContaining("is missing") });
  agent.headers["mcp-param-region"] = "us";
  expect((await call()).error).toMatchObject({ code: -32020, message: expect.stringContaining("does not match") });
  agent.headers["mcp-param-region"] = "eu";
  expect((await call()).result).toMatchObject({ content: [] });

  expect(server.all("tools/call")).toHaveLength(1);
  const [{ headers }] = server.all("tools/call");
  expect(headers).toMatchObject({ "mcp-name": "work", "mcp-param-region": "eu" });
  expect(headers.authorization).toBeUndefined();
});

it("mirrors a legacy agent's arguments for a modern server", async () => {
  const inputSchema = { type: "object", properties: { shard: { type: "integer", "x-mcp-header": "Shard" } } };
  const server = await scripted("modern", undefined, { tools: [{ name: "work", inputSchema }] });
  const agent = await world().stdio({ mcpServers: { remote: { url: server.url } } });
  await agent.call("remote__work", { shard: 7 });
  expect(server.all("tools/call")).toMatchObject([{ headers: { "mcp-param-shard": "7" } }]);
});
