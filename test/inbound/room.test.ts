import { once } from "node:events";
import http from "node:http";
import net from "node:net";
import { expect, test } from "vitest";
import { mirror } from "../support/gateway.js";
import { inProcessWorld } from "../support/in-process.js";

const text = "x".repeat(900_000);
const settingsOf = ({ journal }) => ({ mcpServers: { m: mirror({ journal }) }, limits: { bytesInFlight: 2e6 } });

test("large requests wait for room while small ones pass, and all are served", async () => {
  const w = inProcessWorld();
  const agent = await (await w.serve(settingsOf(w))).agent();
  const arrived = () => w.received().filter(({ long }) => long).length;
  await agent.call("m__inspect");
  const held = Array.from({ length: 12 }, () => agent.call("m__hold", { text }));
  await expect.poll(arrived).toBeGreaterThanOrEqual(2);
  expect((await agent.call("m__echo", { text: "small" })).text).toBe("small");
  expect(arrived()).toBeLessThan(8);
  await expect.poll(async () => (await agent.call("m__release"), arrived())).toBe(12);
  await agent.call("m__release");
  expect((await Promise.all(held)).map(({ code }) => code)).toEqual(Array(12).fill("ok"));
});

test("a pipe whose large calls do not end is soon read on, so that what is behind them arrives", async () => {
  const w = inProcessWorld();
  const agent = await w.stdio(settingsOf(w));
  const held = Array.from({ length: 12 }, () => agent.call("m__hold", { text }));
  expect((await agent.call("m__release")).json).toBe(12);
  expect((await Promise.all(held)).map(({ code }) => code)).toEqual(Array(12).fill("ok"));
});

const callText = (id: string, name: string, input: object) =>
  JSON.stringify({ jsonrpc: "2.0", id, method: "tools/call", params: { name, arguments: input } });

test("a cancellation that overtakes its large request still stops it, and no other", async () => {
  const w = inProcessWorld();
  const agent = await (await w.serve(settingsOf(w))).agent();
  await agent.call("m__inspect");
  const headers = { ...agent.headers, "content-type": "application/json", expect: "100-continue" };
  const uploads = ["cancelled", "wanted"].map((id) => {
    const request = http.request(agent.url, { method: "POST", headers, agent: false });
    return { request, body: callText(id, "m__echo", { text }) };
  });
  await Promise.all(uploads.map(({ request }) => once(request, "continue")));
  for (const { request, body } of uploads) await new Promise((sent) => request.write(body.slice(0, -1), sent));
  await agent.call("m__inspect");
  await agent.notify("notifications/cancelled", { requestId: "cancelled" });

  const answers = uploads.map(async ({ request, body }) => {
    const [response] = await once(request.end(body.slice(-1)), "response");
    return (await response.toArray()).join("").includes('"result"');
  });
  expect(await Promise.all(answers)).toEqual([false, true]);
  expect(w.received().filter(({ long }) => long)).toHaveLength(1);
});

test("requests that were queued behind another on a dropped connection give back their room", async () => {
  const w = inProcessWorld();
  // One request that kept its room would keep every later one out for good.
  const agent = await (await w.serve({ ...settingsOf(w), limits: { bytesInFlight: 100_000 } })).agent();
  const { host, hostname, port, pathname, search } = new URL(agent.url);
  const post = (body: string) => {
    const headers = { ...agent.headers, host, "content-type": "application/json", "content-length": body.length };
    const lines = Object.entries(headers).map(([name, value]) => `${name}: ${value}\r\n`);
    return `POST ${pathname}${search} HTTP/1.1\r\n${lines.join("")}\r\n${body}`;
  };
  const socket = net.connect(Number(port), hostname);
  socket.write(post(callText("first", "m__hold", {})) + post(callText("second", "m__hold", { text })));
  await expect.poll(() => w.received().some(({ long }) => long)).toBe(true);
  socket.destroy();
  await agent.call("m__release");
  expect((await agent.call("m__echo", { text }, { signal: AbortSignal.timeout(10_000) })).code).toBe("ok");
});
