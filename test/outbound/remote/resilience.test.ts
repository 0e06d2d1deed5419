// Balancers, rate limits and outages between the gateway and a remote server.
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, it } from "vitest";
import { inProcessWorld } from "../../support/in-process.js";
import { reservedPort } from "../../support/ports.js";
import { answerTo, DONE, event, json, reach, scripted, stream } from "./support.js";

it("keeps each instance's cookies, also from a redirect, and forgets one that expires", async () => {
  let visitors = 0;
  const server = await scripted("modern", ({ url, headers, params }, response) => {
    if (params?.name === "logout") response.setHeader("set-cookie", "node=; Max-Age=0; Path=/");
    if (url !== "/mcp") return false;
    if (!headers.cookie.includes("node=")) response.setHeader("set-cookie", `node=${++visitors}; Path=/`);
    return response.writeHead(307, { location: "/mcp/" }).end();
  });
  const { call } = reach({ url: server.url, headers: { Cookie: "own=1" } });
  const cookieOf = async (sessionKey: string, name = "work") => {
    await call({ sessionKey, name });
    return server.all("tools/call").at(-1).headers.cookie;
  };
  expect([await cookieOf("a"), await cookieOf("b"), await cookieOf("a")]).toEqual([
    "own=1; node=1",
    "own=1; node=2",
    "own=1; node=1",
  ]);
  await cookieOf("a", "logout");
  expect(await cookieOf("a")).not.toContain("node=1");
});

it.each([302, 400, 401, 403, 404, 406, 429, 501, 503])(
  "tries initialize when server/discover gets %i",
  async (status) => {
    const server = await scripted(
      "legacy",
      ({ what }, response) => what === "server/discover" && response.writeHead(status, { location: "/login" }).end(),
    );
    expect(await reach({ url: server.url }).call()).toBe(DONE);
  },
);

describe("Retry-After", () => {
  const limited = (retryAfter: string) => {
    let calls = 0;
    return scripted(
      "modern",
      ({ what }, response) =>
        what === "tools/call" && calls++ === 0 && response.writeHead(429, { "retry-after": retryAfter }).end(),
    );
  };

  it.each([
    ["seconds", () => "120"],
    ["a date", () => new Date(Date.now() + 120_000).toUTCString()],
  ])("in %s is passed on, and nothing is sent until then", async (_, header) => {
    const server = await limited(header());
    const { call } = reach({ url: server.url });
    expect(await call()).toMatch(/^busy: .*HTTP 429.*Try again in 1\d\d s/);
    expect(await call()).toMatch(/^busy: .*Nothing was sent.*Try again in 1\d\d s/);
    expect(server.all("tools/call")).toHaveLength(1);
  });

  it("is waited out when it is short", async () => {
    const { call } = reach({ url: (await limited("1")).url });
    const began = Date.now();
    expect(await call()).toMatch(/^busy/);
    expect(await call()).toBe(DONE);
    expect(Date.now() - began).toBeGreaterThanOrEqual(1000);
  });

  it.each([
    [429, { "retry-after": "1" }],
    [503, { "retry-after": "0" }],
    [429, {}],
  ])("does not lose the user's answer to a question, at %i with %j", async (status, headers) => {
    const params = { message: "Who?", requestedSchema: { type: "object", properties: {} } };
    let finish: () => void;
    const server = await scripted("legacy", (got, response) => {
      if (got.what === "tools/call") {
        finish = () => void response.end(event(answerTo(got)));
        return stream(response, event({ id: "q", method: "elicitation/create", params }));
      }
      if (got.id !== "q") return false;
      return server.all("POST").length === 1 ? response.writeHead(status, headers).end() : finish();
    });
    const result = reach({ url: server.url }).call();
    await expect.poll(() => server.all("POST")).toHaveLength(2);
    expect(await result).toBe(DONE);
  });

  it("holds at the start too", async () => {
    const server = await scripted("modern", (_got, response) =>
      response.writeHead(503, { "retry-after": "120" }).end(),
    );
    const { call } = reach({ url: server.url });
    expect(await call()).toMatch(/^busy/);
    await sleep(400);
    expect(await call()).toMatch(/^busy/);
    expect(server.seen).toHaveLength(1);
  });
});

const GREETING = event({ method: "notifications/message", params: { level: "info", data: "Connected." } });

it.each([
  ["legacy", "GET", () => "retry: 0\nid: 1\ndata:\n\n"],
  ["legacy", "GET", () => GREETING],
  ["legacy", "GET", () => `id: ${randomUUID()}\n${GREETING}`],
  [
    "modern",
    "subscriptions/listen",
    ({ id }) =>
      event({
        method: "notifications/subscriptions/acknowledged",
        params: { _meta: { "io.modelcontextprotocol/subscriptionId": id } },
      }),
  ],
])("reopens a %s stream that ends at once with growing pauses (%#)", async (era, opening, said) => {
  const times: number[] = [];
  const server = await scripted(era, (got, response) => {
    if (era === "modern" && got.what === "server/discover")
      return json(
        response,
        answerTo(got, { supportedVersions: ["2026-07-28"], capabilities: { tools: { listChanged: true } } }),
      );
    return got.what === opening && times.push(Date.now()) && stream(response, said(got)).end();
  });
  await reach({ url: server.url }).call();
  await expect.poll(() => times.length).toBeGreaterThanOrEqual(3);
  expect(times[2] - times[1]).toBeGreaterThanOrEqual(era === "modern" ? 990 : 490);
});

it("sends a modern server no response, even to a request", async () => {
  const server = await scripted(
    "modern",
    (got, response) =>
      got.what === "tools/call" && stream(response, event({ id: "p", method: "ping" }) + event(answerTo(got))).end(),
  );
  const { call, downstream } = reach({ url: server.url });
  expect(await call()).toBe(DONE);
  await downstream.close();
  expect(server.all("POST")).toEqual([]);
});

it.each([
  ["for everybody", {}],
  ["with a session's variable", { Authorization: "${session:KEY}" }],
])("a server that was down joins with list_changed, listed %s", async (_, headers) => {
  const w = inProcessWorld();
  const port = await reservedPort();
  const { pinned } = await w.serve({ mcpServers: { r: { url: `http://127.0.0.1:${port}/mcp`, headers } } });
  const agent = await pinned({ workingDir: w.a, vars: { KEY: "a-key" } }, { modern: false });
  await agent.openStream();
  expect(await agent.toolNames()).not.toContain("r__work");
  await scripted("legacy", undefined, { port });
  await expect.poll(() => agent.heardOf("notifications/tools/list_changed")).not.toEqual([]);
  expect(await agent.toolNames()).toContain("r__work");
});
