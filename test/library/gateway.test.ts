import { once } from "node:events";
import { serve as serveHono } from "@hono/node-server";
import { Hono } from "hono";
import { expect, onTestFinished, test } from "vitest";
import { WebAgent } from "../support/agent.js";
import { mirror, OWNER_TOKEN } from "../support/gateway.js";
import { hostWorld, inspect } from "../support/library.js";

async function start(more = {}) {
  const place = hostWorld();
  const config = { mcpServers: { m: mirror({ journal: place.journal }) }, ...more };
  const gateway = await place.open(config);
  const session = await gateway.sessions.create({ workingDir: place.a, id: "s" });
  return { ...place, config, gateway, session };
}

function agentAt(url: string, options) {
  const agent = new WebAgent(url, options);
  onTestFinished(() => agent.sockets.destroy());
  return agent.start();
}

test("a session follows its changes, survives a restart, and ends", async () => {
  const { gateway, session, open, config, a, b } = await start();
  const { get, list, update } = gateway.sessions;
  expect((await inspect(session)).params._meta).toEqual({ "agent-working-dir": a, "agent-session-id": "s" });
  expect(await update("s", { workingDir: b })).toMatchObject({ id: "s", root: b });
  expect((await inspect(session)).directory).toBe(b);
  expect(await list()).toStrictEqual({ sessions: [await get("s")] });
  await gateway.close();

  const { sessions } = await open(config);
  const resumed = await sessions.resume(session.token);
  expect([resumed.workingDir, (await inspect(resumed)).directory]).toEqual([b, b]);
  await sessions.delete("s");
  await sessions.create({ workingDir: a, id: "s" });
  await expect(resumed.callTool("m__inspect")).rejects.toMatchObject({ code: "session_required" });
  await expect(sessions.resume(session.token)).rejects.toMatchObject({ code: "session_required" });
});

test("bad input is rejected as the host API would", async () => {
  const { gateway, session, open, a } = await start();
  const { sessions, approvals, listen } = gateway;
  const invalid = (field: string) => ({ code: "invalid_arguments", message: expect.stringMatching(`^${field}: `) });
  await expect(sessions.create({ workingDir: a, ttl: 1 } as never)).rejects.toMatchObject(invalid("ttl"));
  await expect(sessions.create({ workingDir: a, ttlSeconds: Number.NaN })).rejects.toMatchObject(invalid("ttlSeconds"));
  await expect(sessions.create({ workingDir: a, id: "s" })).rejects.toMatchObject(invalid("id"));
  await expect(sessions.update("s", { vars: { KEY: "\0" } })).rejects.toMatchObject(invalid("vars.KEY"));
  await expect(sessions.list({ limit: 0 })).rejects.toMatchObject(invalid("limit"));
  await expect(approvals.decide("x", "no" as never)).rejects.toMatchObject(invalid("approve"));
  await expect(listen({ host: "", port: 0 })).rejects.toMatchObject(invalid("host"));
  await expect(sessions.get("other")).rejects.toMatchObject({ code: "not_found" });
  await expect(session.callTool("nothing")).rejects.toMatchObject({ code: -32602 });
  await expect(open({ policy: { tools: { alow: [] } } } as never)).rejects.toThrow(/alow.*allow/);
});

test("its calls are under the session's profile, and audited", async () => {
  const { gateway, a, outside, read } = await start({ profiles: { few: { tools: { allow: ["m__echo", "set_*"] } } } });
  const session = await gateway.sessions.create({ workingDir: a, profile: "few" });
  expect((await session.listTools()).map(({ name }) => name).sort()).toEqual(["m__echo", "set_current_directory"]);
  expect(await session.callTool("m__echo", { text: "hi" })).toEqual({ content: [{ type: "text", text: "hi" }] });
  await expect(session.callTool("m__inspect")).rejects.toMatchObject({ code: -32602 });
  const refused = await session.callTool("set_current_directory", { path: outside });
  expect([refused.isError, refused._meta["workgate/error"].code]).toEqual([true, "directory_not_allowed"]);
  await gateway.close();
  expect(read("state/audit/current.jsonl").match(/allow"|deny"/g)).toEqual(['allow"', 'deny"', 'deny"']);
});

test("progress is heard, and a signal or a listener that throws cancels the call", async () => {
  const { session, received } = await start();
  const heard = [];
  const ticking = { method: "notifications/progress", params: { total: 2 }, times: 2, everyMs: 10 };
  await session.callTool("m__notify", ticking, { onProgress: (progress) => heard.push(progress) });
  expect(heard).toEqual([1, 2].map((progress) => ({ progress, total: 2 })));

  const controller = new AbortController();
  const held = session.callTool("m__hold", {}, { signal: controller.signal });
  await expect.poll(() => received("tools/call")).toHaveLength(2);
  controller.abort(new Error("enough"));
  await expect(held).rejects.toThrow("enough");
  await expect(session.callTool("m__echo", {}, { signal: controller.signal })).rejects.toThrow("enough");
  await expect.poll(() => received("notifications/cancelled")).toHaveLength(1);

  const { pid } = await inspect(session);
  const onProgress = () => {
    throw new Error("my fault");
  };
  await expect(session.callTool("m__notify", ticking, { onProgress })).rejects.toThrow("my fault");
  expect((await inspect(session)).pid).toBe(pid);
});

test("the host decides held calls", async () => {
  const { gateway, session, a } = await start({ policy: { tools: { ask: ["m__echo"] } } });
  for (const approve of [true, false]) {
    const held = session.callTool("m__echo", { text: "\u202e" });
    await expect.poll(gateway.approvals.list).toMatchObject([
      {
        session: "s",
        tool: "m__echo",
        workingDir: a,
        arguments: { text: "\u202e" },
        argumentsText: '{"text":"\\u202e"}',
      },
    ]);
    const [{ id }] = await gateway.approvals.list();
    await gateway.approvals.decide(id, approve);
    expect((await held)._meta?.["workgate/error"].code).toBe(approve ? undefined : "approval_denied");
    await expect(gateway.approvals.decide(id, true)).rejects.toMatchObject({ code: "not_found" });
  }
});

test("agents connect to a listening gateway with their token", async () => {
  const { gateway, session, a } = await start();
  const { url } = await gateway.listen({ port: 0 });
  expect(await (await agentAt(url, { token: session.token })).directory()).toBe(a);
  await expect(gateway.listen({ port: Number(new URL(url).port) })).rejects.toThrow("EADDRINUSE");
});

test.each([false, true])("mounted in another server, it streams and cancels (modern: %s)", async (modern) => {
  const { gateway, b, received } = await start();
  const { fetch: app } = new Hono().mount("/gateway", gateway.fetch);
  const server = serveHono({ fetch: app, hostname: "127.0.0.1", port: 0, overrideGlobalObjects: false });
  onTestFinished(() => void server.close());
  await once(server, "listening");
  const created = await fetch(`http://127.0.0.1:${server.address().port}/gateway/v1/sessions`, {
    method: "POST",
    headers: { authorization: `Bearer ${OWNER_TOKEN}`, "x-forwarded-prefix": "/gateway" },
    body: JSON.stringify({ workingDir: b }),
  });
  const { url, token } = await created.json();
  const agent = await agentAt(url, { token, modern });
  expect(await agent.directory()).toBe(b);

  const controller = new AbortController();
  const endless = { method: "notifications/progress", times: 1e6, everyMs: 20 };
  void agent.call("m__notify", endless, { id: "slow", meta: { progressToken: "p" }, signal: controller.signal });
  await expect.poll(() => agent.heardOf("notifications/progress").length).toBeGreaterThan(0);
  if (modern) controller.abort();
  else await agent.notify("notifications/cancelled", { requestId: "slow" });
  await expect.poll(() => received("notifications/cancelled")).toHaveLength(1);
});

test("close cancels calls unless it is told to wait, and then refuses everything", async () => {
  const { gateway, session, received, a } = await start();
  const slow = session.callTool("m__notify", { method: "notifications/progress", everyMs: 300 });
  const held = session.callTool("m__hold");
  await expect.poll(() => received("tools/call")).toHaveLength(2);
  const listening = gateway.listen({ host: "localhost", port: 0 });
  const patient = gateway.close({ drainSeconds: 600 });
  expect((await slow).content[0].text).toBe("notified");
  await Promise.all([gateway.close(), patient, listening]);
  expect((await held)._meta["workgate/error"].code).toBe("server_unavailable");
  const { sessions, listen } = gateway;
  for (const attempt of [
    () => session.listTools(),
    () => sessions.create({ workingDir: a }),
    () => sessions.get("s"),
    () => listen({ port: 0 }),
  ])
    await expect(attempt()).rejects.toMatchObject({ code: "server_unavailable" });
  expect((await gateway.fetch(new Request("http://localhost/mcp"))).status).toBe(503);
});
