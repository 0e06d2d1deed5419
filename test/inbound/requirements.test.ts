// What the specification demands of a server's transports, and the conformance suite does not try.
import { expect, test } from "vitest";
import { mirror } from "../support/gateway.js";
import { inProcessWorld } from "../support/in-process.js";

test("an unsupported MCP-Protocol-Version gets 400, whatever carries it", async () => {
  const { agent } = await inProcessWorld().serve({ mcpServers: {} });
  const [legacy, modern] = [await agent(), await agent({ modern: true })];
  const unknown = { "mcp-protocol-version": "1999-01-01" };
  const notification = '{"jsonrpc":"2.0","method":"notifications/initialized"}';
  const answers = [
    await legacy.exchange("GET", undefined, unknown),
    await legacy.exchange("DELETE", undefined, unknown),
    await legacy.exchange("POST", notification, unknown),
    await modern.exchange("POST", notification, unknown),
  ];
  expect(answers.map(({ status }) => status)).toEqual([400, 400, 400, 400]);
  expect((await legacy.request("ping")).code).toBe("ok");
});

test("a modern request cannot slip past the checks of its headers", async () => {
  const w = inProcessWorld();
  const { agent } = await w.serve({ mcpServers: { m: mirror({ journal: w.journal }) } });
  const [legacy, modern] = [await agent(), await agent({ modern: true })];
  const meta = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
  };
  expect((await legacy.call("m__inspect", {}, { meta, rewrite: (text) => `[${text}]` })).status).toBe(400);
  // Node writes a header in Latin-1 when it goes out with a body of bytes.
  const params = { uri: "note:é", _meta: meta };
  const body = Buffer.from(JSON.stringify({ jsonrpc: "2.0", id: 1, method: "resources/read", params }));
  const headers = { "mcp-protocol-version": "2026-07-28", "mcp-method": "resources/read", "mcp-name": params.uri };
  expect(await modern.exchange("POST", body as never, headers)).toMatchObject({ status: 400, code: -32020 });
  expect(w.received("tools/call")).toEqual([]);
});

test("on a pipe, a subscription that the gateway ends gets its result and a cancellation", async () => {
  const w = inProcessWorld();
  const { api } = await w.serve({ mcpServers: {} });
  const agent = await w.stdio({ mcpServers: {} }, { modern: true, args: ["--session", "s"] });
  await agent.call("get_current_directory");
  const listening = agent.request("subscriptions/listen", { notifications: {} }, { id: 5 });
  await expect.poll(() => agent.heard).toHaveLength(1);
  await api("DELETE", "/v1/sessions/s");
  expect((await listening).code).toBe("ok");
  await expect.poll(() => agent.heardOf("notifications/cancelled")).toMatchObject([{ requestId: 5 }]);
});
