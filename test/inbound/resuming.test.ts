import { expect, onTestFinished, test } from "vitest";
import { createGateway } from "../../dist/index.js";
import { clientsOf, mirror } from "../support/gateway.js";
import { inProcessWorld } from "../support/in-process.js";

const CHANGED = "notifications/tools/list_changed";

async function start(settings: object, port = 0) {
  const gateway = await createGateway({ mcpServers: { m: mirror() }, ...settings });
  onTestFinished(() => gateway.close());
  const { url } = await gateway.listen({ port });
  return { gateway, port: Number(new URL(url).port), ...clientsOf(url) };
}

test("a pinned session's legacy connection carries on after a restart, with what its agent declared", async () => {
  const w = inProcessWorld();
  const first = await start({});
  const answer = () => ({ action: "accept", content: {} });
  const agent = await first.pinned({ workingDir: w.projects }, { modern: false, answer, query: { dir: w.a } });
  const [stranger, owner] = [await first.pinned({ workingDir: w.b }, { modern: false }), await first.agent()];
  await first.gateway.close();
  await start({}, first.port);
  for (const { sockets } of [agent, stranger, owner]) sockets.destroy();

  const headers = { "mcp-session-id": agent.headers["mcp-session-id"] };
  for (const other of [stranger, owner]) expect((await other.call("m__inspect", {}, { headers })).status).toBe(404);
  expect((await owner.call("m__inspect")).status).toBe(404);
  expect(await agent.directory()).toBe(w.a);
  const request = {
    method: "elicitation/create",
    params: { message: "?", requestedSchema: { type: "object", properties: {} } },
  };
  await agent.call("m__ask", { request });
  expect(agent.heardOf("elicitation/create")).toHaveLength(1);
  await agent.openStream();
  await expect.poll(() => agent.heardOf(CHANGED)).toHaveLength(1);

  expect((await agent.exchange("DELETE")).status).toBe(200);
  expect((await agent.call("m__inspect")).status).toBe(404);
});

test("an agent that declares too much for a header still connects", async () => {
  const w = inProcessWorld();
  const capabilities = { experimental: { long: { text: "x".repeat(20_000) } } };
  const agent = await (await start({})).pinned({ workingDir: w.a }, { modern: false, capabilities });
  expect(await agent.directory()).toBe(w.a);
});

test("a new token ends the streams of the old one, and takes over its connection and its calls", async () => {
  const w = inProcessWorld();
  const { api, pinned, agent: connect } = await start({ mcpServers: { m: mirror({ journal: w.journal }) } });
  const legacy = await pinned({ id: "s", workingDir: w.a }, { modern: false });
  const modern = await connect({ modern: true, token: legacy.session.token });
  const listening = modern.request("subscriptions/listen", { notifications: { toolsListChanged: true } });
  let stream: Promise<unknown>;
  await new Promise((opened) => (stream = legacy.exchange("GET", undefined, {}, undefined, opened)));
  const held = legacy.call("m__hold");
  await expect.poll(() => w.received("tools/call")).toHaveLength(1);
  await expect.poll(() => modern.heardOf("notifications/subscriptions/acknowledged")).toHaveLength(1);

  const { token } = (await api("POST", "/v1/sessions/s/token")).body;
  await Promise.all([stream, listening]);
  expect((await legacy.call("m__inspect")).status).toBe(401);
  legacy.headers.authorization = `Bearer ${token}`;
  await legacy.call("m__release");
  expect((await held).text).toBe("released");
});

test("fetchMcp serves agents at any path, and nothing of the host's", async () => {
  const w = inProcessWorld();
  const { gateway } = await start({});
  const { token } = await gateway.sessions.create({ workingDir: w.a });
  const send = (path: string, bearer: string, init: RequestInit = {}, host = "localhost") =>
    gateway.fetchMcp(
      new Request(`http://${host}${path}`, {
        ...init,
        headers: { authorization: `Bearer ${bearer}`, "content-type": "application/json" },
      }),
    );
  const body = '{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25"}}';
  expect(await (await send("/any/where", token, { method: "POST", body })).text()).toContain(w.a);
  expect((await send("/mcp", "wrong", { method: "POST", body })).status).toBe(401);
  expect((await send("/mcp", token, { method: "POST", body }, "elsewhere.test")).status).toBe(403);
  for (const path of ["/", "/v1/sessions", "/metrics"])
    expect((await send(path, w.env.WORKGATE_TOKEN)).status).toBe(405);
});
