import fs from "node:fs";
import { expect, test } from "vitest";
import { mirror, OWNER_TOKEN, world } from "../support/gateway.js";
import { inProcessWorld } from "../support/in-process.js";

const config = { mcpServers: { m: mirror() } };

test("Host and Origin are checked on every route, and the configuration adds to them", async () => {
  const w = inProcessWorld();
  const { agent, url } = await w.serve({
    ...config,
    http: { allowedHosts: ["gate.example"], allowedOrigins: ["https://app.example"] },
  });
  const one = await agent({ modern: true });
  const cases = [
    [{ host: "localhost:1" }, 200],
    [{ host: "[::1]" }, 200],
    [{ host: "GATE.example:443" }, 200],
    [{ host: "gate.example", origin: "https://gate.example" }, 200],
    [{ origin: new URL(url).origin }, 200],
    [{ origin: "https://app.example" }, 200],
    [{ host: "127.0.0.1.other.example" }, 403],
    [{ host: "localhost@other.example" }, 403],
    [{ origin: "null" }, 403],
    [{ origin: "http://app.example" }, 403],
    [{ origin: "http://localhost.other.example" }, 403],
  ] as const;
  for (const [headers, status] of cases) {
    one.url = url;
    expect([headers, (await one.request("server/discover", {}, { headers })).status]).toEqual([headers, status]);
    one.url = new URL("/healthz", url).href;
    expect([headers, (await one.exchange("GET", undefined, headers)).status]).toEqual([headers, status]);
  }
  const preflight = await fetch(url, {
    method: "OPTIONS",
    headers: { origin: "https://app.example", "access-control-request-headers": "authorization" },
  });
  expect([...preflight.headers]).toEqual(
    expect.arrayContaining([
      ["access-control-allow-origin", "https://app.example"],
      ["access-control-allow-headers", "authorization"],
    ]),
  );
});

test("the owner token is made once, kept private and never printed, and a damaged one is replaced", async () => {
  const w = inProcessWorld();
  const start = () => w.serve(config, { env: { WORKGATE_TOKEN: undefined } });
  const [first, second] = await Promise.all([start(), start()]);
  const token = w.read("state/token").trim();
  expect([fs.statSync(w.stateDir).mode & 0o777, fs.statSync(`${w.stateDir}/token`).mode & 0o777]).toEqual([
    0o700, 0o600,
  ]);
  for (const { agent, child } of [first, second]) {
    const statuses = await Promise.all(
      [token, undefined, OWNER_TOKEN, `${token}x`].map(async (each) => (await agent({ token: each })).hello.status),
    );
    expect(statuses).toEqual([200, 401, 401, 401]);
    expect(child.log).not.toContain(token);
  }
  w.write("state/token", token.slice(0, 24));
  expect((await (await start()).agent({ token: token.slice(0, 24) })).hello.status).toBe(401);
});

test("--no-auth still checks a token that is sent, and works only on loopback", async () => {
  const w = world();
  const { agent } = await w.serve(config, { args: ["--no-auth"] });
  expect([(await agent({ token: undefined })).hello.status, (await agent({ token: "wrong" })).hello.status]).toEqual([
    200, 401,
  ]);
  const open = await w.run(["serve", "--no-auth", "--host", "0.0.0.0", "--port", "0"]);
  expect([open.status, open.stdout]).toEqual([2, ""]);
});

test("what is not MCP over HTTP gets a status that says so", async () => {
  const w = inProcessWorld();
  const { agent } = await w.serve(config);
  const [legacy, modern] = [await agent(), await agent({ modern: true })];
  const ping = '{"jsonrpc":"2.0","id":1,"method":"ping"}';
  const status = async (...args: Parameters<typeof legacy.exchange>) => (await legacy.exchange(...args)).status;
  expect(await status("POST", ping, { "content-type": "text/plain" })).toBe(415);
  expect(await status("POST", "{")).toBe(400);
  expect(await status("POST", ping, { "mcp-session-id": undefined })).toBe(400);
  expect(await status("POST", ping, { "mcp-protocol-version": "1999-01-01" })).toBe(400);
  expect(await status("PUT", ping)).toBe(405);
  expect([await status("POST", ping), await status("DELETE"), await status("POST", ping)]).toEqual([200, 200, 404]);
  for (const headers of [
    { "mcp-name": "m__inspect" },
    { "mcp-method": undefined },
    { "mcp-protocol-version": "2025-11-25" },
  ]) {
    const answer = await modern.call("m__echo", { text: "" }, { headers });
    expect([answer.status, answer.code]).toEqual([400, -32020]);
  }
  expect(
    (await modern.call("m__echo", { text: "" }, { headers: { "mcp-name": `=?base64?${btoa("m__echo")}?=` } })).code,
  ).toBe("ok");
});
