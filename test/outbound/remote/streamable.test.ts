import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { afterEach, describe, expect, it, vi } from "vitest";
import { Cancellation, Withdrawn } from "../../../src/async/cancellation.js";
import { answerTo, DONE, event, json, listen, reach, scripted, stream } from "./support.js";

afterEach(() => void vi.unstubAllEnvs());

const onCall = (handle) => (got, response) => got.what === "tools/call" && handle(got, response);
const onFirstCall = (handle) => {
  let calls = 0;
  return onCall((got, response) => calls++ === 0 && handle(got, response));
};

describe.each(["modern", "legacy"])("a %s server", (era) => {
  it.each(["json", "stream"])("exchanges payloads unchanged, as %s", async (kind) => {
    const payload = '{"big":9007199254740993,"exact":1.10,"text":"\\u00e9世"}';
    const server = await scripted(
      era,
      onCall(({ id }, response) => {
        const answer = `{"jsonrpc":"2.0","id":${id},"result":${payload}}`;
        return kind === "json" ? response.end(answer) : stream(response, `: hi\r\ndata: ${answer}\r\n\r\n`).end();
      }),
    );
    expect(await reach({ url: server.url }).call({ args: payload })).toBe(payload);
    expect(server.all("tools/call")[0].body).toContain(payload);
  });

  it.each(["json", "stream"])("fails only the call whose %s result is too large", async (kind) => {
    const server = await scripted(
      era,
      onFirstCall((got, response) => {
        const answer = { jsonrpc: "2.0", result: { text: "x".repeat(50_000) }, id: got.id };
        return kind === "json" ? json(response, answer) : stream(response, event(answer));
      }),
    );
    const { call } = reach({ url: server.url }, { messageBytes: 10_000 });
    expect(await call()).toMatch(/^too_large/);
    expect(await call()).toBe(DONE);
    expect(server.all("server/discover")).toHaveLength(1);
  });

  it.each([
    ["hangs up", (response) => response.destroy(), "may or may not have run"],
    ["ends its stream early", (response) => stream(response).end(), "may or may not have run"],
    ["is behind a failing proxy", (response) => response.writeHead(502).end("<html>"), "502 Bad Gateway. The call may"],
    ["sends a web page", (response) => response.end("<html>"), "no MCP answer"],
    ["accepts and says nothing", (response) => response.writeHead(202).end(), "HTTP 202 and no MCP answer"],
    ["is overloaded", (response) => response.writeHead(429).end(), "try again later"],
    ["redirects with 302", (response) => response.writeHead(302, { location: "/new" }).end(), "status 302"],
  ])("is not sent the call again when it %s", async (_, misbehave, said) => {
    const server = await scripted(
      era,
      onFirstCall((_got, response) => misbehave(response)),
    );
    const { call } = reach({ url: server.url });
    expect(await call()).toContain(said);
    expect(server.all("tools/call")).toHaveLength(1);
    expect(await call()).toBe(DONE);
  });

  it.each([null, "server-error", "own"])("has its error in a 400 with the id %s passed on", async (id) => {
    const error = { code: -32021, message: "No.", data: { a: 1 } };
    const refuse = (got, response) => json(response, { jsonrpc: "2.0", id: id === "own" ? got.id : id, error }, 400);
    const server = await scripted(era, onCall(refuse));
    expect(await reach({ url: server.url }).call()).toBe(JSON.stringify(error));
  });

  it("is found again after a restart, and no secret is shown meanwhile", async () => {
    const first = await scripted(era);
    const { call } = reach({ url: `${first.url}/path-secret?k=query-secret` });
    expect(await call()).toBe(DONE);
    await first.stop();
    await expect.poll(call).toMatch(/cannot be reached at http:.*ECONNREFUSED.*Nothing was sent/);
    expect(await call()).not.toContain("secret");
    const second = await scripted(era, undefined, { port: first.port });
    expect(await call()).toBe(DONE);
    // A legacy server first answers 404 for the old session.
    expect(second.all("tools/call")).toHaveLength(era === "legacy" ? 2 : 1);
  });

  it("is told to cancel in its era's way", async () => {
    let closed: Promise<unknown>;
    const server = await scripted(
      era,
      onCall((_got, response) => Boolean((closed = once(stream(response), "close")))),
    );
    const cancellation = new Cancellation();
    const { call, downstream } = reach({ url: server.url });
    const answer = call({ cancellation });
    await expect.poll(() => server.all("tools/call")).toHaveLength(1);
    cancellation.cancel(new Withdrawn("Enough."));
    await Promise.all([answer, closed]);
    await downstream.close();
    const cancelled = server.all("notifications/cancelled").map(({ params }) => params.requestId);
    expect(cancelled).toEqual(era === "modern" ? [] : [server.all("tools/call")[0].id]);
  });

  it("has a stream closed that it leaves open after the answer", async () => {
    let closed: Promise<unknown>;
    const server = await scripted(
      era,
      onCall((got, response) => Boolean((closed = once(stream(response, event(answerTo(got))), "close")))),
    );
    expect(await reach({ url: server.url }).call()).toBe(DONE);
    await closed;
  });

  it("is left with no connection after close", async () => {
    const hold = (got, response) => ["GET", "tools/call"].includes(got.what) && stream(response);
    const server = await scripted(era, hold);
    const { call, downstream } = reach({ url: server.url });
    const answer = call();
    await expect.poll(() => server.all("tools/call")).toHaveLength(1);
    await downstream.close();
    expect(await answer).toContain("was stopped");
    await expect.poll(server.connections).toBe(0);
  });
});

describe("the modern era", () => {
  const marked = (name, mark) => ({
    name,
    inputSchema: { type: "object", properties: { region: { type: "string", "x-mcp-header": mark } } },
  });

  it("mirrors the method, the name and marked arguments in headers", async () => {
    const server = await scripted("modern");
    const definition = JSON.stringify(marked("größe", "Region"));
    await reach({ url: server.url }).call({ name: "größe", args: '{"region":"eu"}', definition });
    expect(server.all("tools/call")[0].headers).toMatchObject({
      "mcp-protocol-version": "2026-07-28",
      "mcp-method": "tools/call",
      "mcp-name": "=?base64?Z3LDtsOfZQ==?=",
      "mcp-param-region": "eu",
    });
  });

  it("reads the tools again when the server misses a header", async () => {
    const error = { code: -32020, message: "Mcp-Param-Region is missing." };
    const server = await scripted(
      "modern",
      onCall(({ id }, response) => json(response, { jsonrpc: "2.0", id, error }, 400)),
    );
    expect(await reach({ url: server.url }).call()).toBe(JSON.stringify(error));
    await expect.poll(() => server.all("tools/list")).toHaveLength(2);
  });

  it("does not wait for its subscription when it stops gracefully", async () => {
    const server = await scripted("modern", (got, response) => {
      const capabilities = { tools: { listChanged: true } };
      const params = { _meta: { "io.modelcontextprotocol/subscriptionId": got.id } };
      if (got.what === "server/discover")
        return json(response, answerTo(got, { supportedVersions: ["2026-07-28"], capabilities }));
      return (
        got.what === "subscriptions/listen" &&
        stream(response, event({ method: "notifications/subscriptions/acknowledged", params }))
      );
    });
    const { call, downstream } = reach({ url: server.url });
    expect(await call()).toBe(DONE);
    await downstream.close(true);
    await expect.poll(server.connections).toBe(0);
  });

  it("leaves out a tool with an invalid mark, and says why", async () => {
    const server = await scripted("modern", undefined, { tools: [marked("good", "A"), marked("bad", "A B")] });
    const { list, logged } = reach({ url: server.url });
    expect((await list()).tools.map(({ name }) => name)).toEqual(["good"]);
    expect(logged.join()).toContain("is not a header's name");
  });
});

describe("the legacy era", () => {
  it("waits for initialized to be taken, names the session and version, and ends the session", async () => {
    let overtaken;
    const server = await scripted("legacy", async ({ what }) => {
      if (what !== "notifications/initialized") return;
      await sleep(100);
      overtaken = server.seen.at(-1).what !== what;
    });
    const { call, downstream } = reach({ url: server.url });
    await call();
    await downstream.close();
    expect(overtaken).toBe(false);
    expect(server.seen.at(-1).what).toBe("DELETE");
    for (const { headers } of server.seen.slice(2))
      expect(headers).toMatchObject({ "mcp-session-id": "session-2", "mcp-protocol-version": "2025-06-18" });
  });

  it.each([
    ["hangs up on", (response) => response.destroy()],
    ["fails on", (response) => response.writeHead(500).end()],
    ["accepts but never answers", (response) => response.writeHead(202).end()],
  ])("is found when the server %s server/discover", async (_, misbehave) => {
    const server = await scripted("legacy", ({ what }, response) => what === "server/discover" && misbehave(response));
    expect(await reach({ url: server.url }).call()).toBe(DONE);
  });

  it("begins one new session for all the calls that get a 404", async () => {
    const server = await scripted("legacy");
    const { call } = reach({ url: server.url });
    await call();
    server.sessions.clear();
    expect(await Promise.all([call(), call(), call()])).toEqual([DONE, DONE, DONE]);
    expect(server.all("initialize")).toHaveLength(2);
  });

  it("begins a new session after a 400 for a forgotten one, without sending that call again", async () => {
    const error = { code: -32000, message: "Bad Request: No valid session ID provided" };
    const server = await scripted(
      "legacy",
      onFirstCall((_got, response) => json(response, { jsonrpc: "2.0", error }, 400)),
    );
    const { call } = reach({ url: server.url });
    expect(await call()).toContain("no longer knows this connection");
    expect(await call()).toBe(DONE);
    expect([server.all("initialize").length, server.all("tools/call").length]).toEqual([2, 2]);
  });

  it("tells a session's own server that there are no roots, if it has no directory and the agent offers none", async () => {
    const server = await scripted(
      "legacy",
      ({ what }, response) => what === "GET" && stream(response, event({ id: "r", method: "roots/list" })),
    );
    await reach({ url: server.url }).call();
    await expect.poll(() => server.all("POST")).toMatchObject([{ id: "r", result: { roots: [] } }]);
  });

  it("takes up a call's stream where it broke", async () => {
    const progress = ({ id }) =>
      event({ method: "notifications/progress", params: { progressToken: id, progress: 1 } });
    const server = await scripted("legacy", (got, response) => {
      const [call] = server.all("tools/call");
      if (got.what === "tools/call") return stream(response, "id: a\nretry: 30\ndata:\n\n").end();
      if (got.headers["last-event-id"] === "a") return stream(response, `id: b\n${progress(call)}id: c\ndata: {`).end();
      return got.headers["last-event-id"] === "b" && stream(response, event(answerTo(call))).end();
    });
    const { call, notified } = reach({ url: server.url });
    expect(await call()).toBe(DONE);
    expect(notified).toEqual(["notifications/progress"]);
    expect(server.all("tools/call")).toHaveLength(1);
  });

  it("does not send a call again whose session is lost while it runs", async () => {
    const server = await scripted(
      "legacy",
      onCall((_got, response) => {
        server.sessions.clear();
        return stream(response, "id: a\nretry: 1\ndata:\n\n").end();
      }),
    );
    expect(await reach({ url: server.url }).call()).toContain("may or may not have run");
    expect(server.all("tools/call")).toHaveLength(1);
  });

  it("opens the GET stream again, and reads the lists again since it may have missed a change", async () => {
    const tools = [{ name: "work" }];
    const streams = [];
    const server = await scripted("legacy", ({ what }, response) => what === "GET" && streams.push(stream(response)), {
      tools,
    });
    const { list } = reach({ url: server.url });
    const count = async () => (await list()).tools.length;
    expect(await count()).toBe(1);
    tools.push({ name: "second" });
    streams[0].destroy();
    await expect.poll(count).toBe(2);
    tools.push({ name: "third" });
    streams[1].write(event({ method: "notifications/tools/list_changed" }));
    await expect.poll(count).toBe(3);
  });

  it("reads the lists again when the GET stream opens only at a later try", async () => {
    const tools = [{ name: "work" }];
    const server = await scripted(
      "legacy",
      ({ what }, response) => what === "GET" && (tools.length === 1 ? response.writeHead(502).end() : stream(response)),
      { tools },
    );
    const { list } = reach({ url: server.url });
    const count = async () => (await list()).tools.length;
    expect(await count()).toBe(1);
    await expect.poll(() => server.all("GET")).not.toEqual([]);
    tools.push({ name: "second" });
    await expect.poll(count).toBe(2);
  });
});

describe("addresses and headers", () => {
  it("follows a redirect within the origin", async () => {
    const server = await scripted(
      "modern",
      ({ url }, response) => url === "/mcp" && response.writeHead(307, { location: "/mcp/" }).end(),
    );
    expect(await reach({ url: server.url, headers: { "X-Key": "k" } }).call()).toBe(DONE);
    expect(server.seen.at(-1)).toMatchObject({ url: "/mcp/", headers: { "x-key": "k" } });
  });

  it("sends nothing to another origin", async () => {
    const other = await scripted("modern");
    const server = await listen((_request, response) => response.writeHead(307, { location: other.url }).end());
    expect(await reach({ url: server.url, headers: { "X-Key": "k" } }).call()).toContain(
      `another origin, ${other.origin}`,
    );
    expect(other.seen).toEqual([]);
  });

  it("tries the old transport where a POST is not allowed, unless the entry has a type", async () => {
    const server = await scripted("modern", (_got, response) => response.writeHead(405).end());
    expect(await reach({ url: server.url, type: "http" }).call()).toContain('take its "type" out');
    expect(server.all("GET")).toEqual([]);
    expect(await reach({ url: server.url }).call()).toContain("HTTP 405 Method Not Allowed; check its url");
    expect(server.all("GET")).toHaveLength(1);
  });

  it("fills in each session's own variables, and refuses a value that no header can hold", async () => {
    const server = await scripted("modern");
    const { call } = reach({ url: server.url, headers: { Authorization: "Bearer ${session:TOKEN}" } });
    await call({ sessionKey: "a", vars: { TOKEN: "one" } });
    await call({ sessionKey: "b", vars: { TOKEN: "two" } });
    const refusal = await call({ sessionKey: "c", vars: { TOKEN: "hush\r\nX-Admin: 1" } });
    expect(refusal).toContain("The header Authorization of server 'remote' holds a line break");
    expect(refusal).not.toContain("hush");
    expect(server.all("tools/call").map(({ headers }) => headers.authorization)).toEqual(["Bearer one", "Bearer two"]);
  });

  it.each(["http://", ""])("goes through the proxy %shost:port, except to loopback", async (scheme) => {
    const proxy = await scripted("modern");
    const local = await scripted("modern");
    vi.stubEnv("http_proxy", `${scheme}127.0.0.1:${proxy.port}`);
    vi.stubEnv("no_proxy", "");
    expect(await reach({ url: "http://mcp.invalid/mcp" }).call()).toBe(DONE);
    expect(await reach({ url: local.url }).call()).toBe(DONE);
    expect(proxy.all("tools/call").map(({ url }) => url)).toEqual(["http://mcp.invalid/mcp"]);
  });
});
