// The ways of serving agents that the hosting guide shows.
import { once } from "node:events";
import { createServer } from "node:http";
import { getRequestListener } from "@hono/node-server";
import express from "express";
import { Hono } from "hono";
import { expect, onTestFinished, test } from "vitest";
import { clientsOf, mirror } from "../support/gateway.js";
import { hostWorld } from "../support/library.js";

const LISTENERS = {
  Hono: (fetchMcp) => getRequestListener(new Hono().all("/mcp", ({ req }) => fetchMcp(req.raw)).fetch),
  Express: (fetchMcp) => express().all("/mcp", getRequestListener(fetchMcp)).use(express.json()),
  "plain HTTP": (fetchMcp) => getRequestListener(fetchMcp),
};

test.each(Object.keys(LISTENERS))("%s serves agents of both eras, and not the host API", async (name) => {
  const { open, a } = hostWorld();
  const gateway = await open({ mcpServers: { m: mirror() } });
  const { token } = await gateway.sessions.create({ workingDir: a });
  const server = createServer(LISTENERS[name](gateway.fetchMcp)).listen(0, "127.0.0.1");
  onTestFinished(() => server.close().closeAllConnections());
  await once(server, "listening");
  const { agent, api } = clientsOf(`http://127.0.0.1:${server.address().port}/mcp`);
  for (const modern of [false, true]) {
    const client = await agent({ token, modern });
    expect(await client.directory()).toBe(a);
    await client.call("m__notify", { method: "notifications/progress", times: 2 }, { meta: { progressToken: "p" } });
    expect(client.heardOf("notifications/progress")).toHaveLength(2);
  }
  expect((await (await agent({ token: "wrong", modern: true })).call("m__inspect")).status).toBe(401);
  expect((await api("GET", "/v1/sessions")).body?.sessions).toBeUndefined();
});
