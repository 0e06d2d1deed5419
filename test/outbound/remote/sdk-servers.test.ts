import { randomUUID } from "node:crypto";
import { getRequestListener } from "@hono/node-server";
import { McpServer as LegacyServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { SSEServerTransport } from "@modelcontextprotocol/sdk/server/sse.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { createMcpHandler, McpServer } from "@modelcontextprotocol/server";
import { describe, expect, it } from "vitest";
import { scratch } from "../../support/scratch.js";
import { z } from "zod";
import { answerTo, DONE, event, listen, reach, scripted, stream } from "./support.js";

const INFO = { name: "sdk", version: "1.0.0" };
const saying = (text) => ({ content: [{ type: "text", text }] });

/** Its question names no parent call, so over Streamable HTTP it comes on the GET stream. */
function askingServer() {
  const server = new LegacyServer(INFO);
  server.registerTool("work", {}, async () => {
    const requestedSchema = { type: "object", properties: { name: { type: "string" } } };
    const { content } = await server.server.elicitInput({ message: "Who?", requestedSchema });
    return saying(`Hello, ${content.name as string}`);
  });
  return server;
}

describe("Streamable HTTP", () => {
  it("works with a 1.x server that keeps a session", async () => {
    let ended = false;
    const transport = new StreamableHTTPServerTransport({
      sessionIdGenerator: randomUUID,
      onsessionclosed: () => void (ended = true),
    });
    await askingServer().connect(transport);
    const { url } = await listen((request, response) => transport.handleRequest(request, response));
    const { call, downstream } = reach({ url });
    expect(await call()).toContain("Hello, Ada");
    await downstream.close();
    expect(ended).toBe(true);
  });

  it.each([
    ["auto", "modern"],
    ["legacy", "legacy"],
  ])("works with a 2.x server under protocol %s", async (protocol, era) => {
    const handler = createMcpHandler(() => {
      const server = new McpServer(INFO);
      const inputSchema = z.object({ region: z.string().meta({ "x-mcp-header": "Region" }) });
      server.registerTool("work", { inputSchema }, ({ region }) => saying(`In ${region}`));
      return server;
    });
    const { url } = await listen(
      getRequestListener((request) => handler.fetch(request), { overrideGlobalObjects: false }),
    );
    const { call, list } = reach({ url, protocol });
    const { hello, tools } = await list();
    expect(hello.era).toBe(era);
    expect(await call({ args: '{"region":"Zürich"}', definition: tools[0].text })).toContain("In Zürich");
  });
});

describe("HTTP+SSE", () => {
  it("works with a 1.x server, and connects again after its stream ends", async () => {
    const transports = [];
    const keys = new Set();
    const server = await listen(async (request, response) => {
      keys.add(request.headers["x-key"]);
      if (request.method === "POST") return transports.at(-1).handlePostMessage(request, response);
      transports.push(new SSEServerTransport("/messages", response));
      await askingServer().connect(transports.at(-1));
    });
    const { call, downstream } = reach({ url: server.url, type: "sse", headers: { "X-Key": "k" } });
    expect(await call()).toContain("Hello, Ada");
    await transports[0].close();
    await expect.poll(() => downstream.pool.lastError).toContain("closed its event stream");
    expect(await call()).toContain("Hello, Ada");
    expect([...keys]).toEqual(["k"]);
    await downstream.close();
    await expect.poll(server.connections).toBe(0);
  });

  it.for([404, 403, 302])(
    "is found without a type behind a %i, and remembered in this process and the next",
    async (status) => {
      const transports = new Map();
      let refused = 0;
      const server = await listen(async (request, response) => {
        const { pathname, searchParams } = new URL(request.url, server.origin);
        if (pathname === "/messages")
          return transports.get(searchParams.get("sessionId")).handlePostMessage(request, response);
        if (request.method === "POST") return void (refused++, response.writeHead(status, { location: "/" }).end());
        const transport = new SSEServerTransport("/messages", response);
        transports.set(transport.sessionId, transport);
        await askingServer().connect(transport);
      });
      const stateDir = scratch().base;
      const first = reach({ url: server.url }, { stateDir });
      await first.downstream.fill().done;
      const before = refused;
      expect(await first.call()).toContain("Hello, Ada");
      await first.downstream.close();
      const second = reach({ url: server.url }, { stateDir });
      await second.downstream.forAnyAgent.loading;
      expect(await second.call()).toContain("Hello, Ada");
      expect(refused).toBe(before);
    },
  );

  it("is found without a type where a POST opens its stream too", async () => {
    const transports = new Map();
    const server = await listen(async (request, response) => {
      const { pathname, searchParams } = new URL(request.url, server.origin);
      if (pathname === "/messages")
        return transports.get(searchParams.get("sessionId")).handlePostMessage(request, response);
      const transport = new SSEServerTransport("/messages", response);
      transports.set(transport.sessionId, transport);
      await askingServer().connect(transport);
    });
    expect(await reach({ url: server.url }).call()).toContain("Hello, Ada");
  });

  it("is not used for a server that names an endpoint and answers the POST all the same", async () => {
    const hello = { supportedVersions: ["2026-07-28"], capabilities: { tools: {} } };
    const server = await scripted(
      "modern",
      (got, response) =>
        got.what === "server/discover" &&
        stream(response, `event: endpoint\ndata: /messages\n\n${event(answerTo(got, hello))}`),
    );
    expect(await reach({ url: server.url }).call()).toBe(DONE);
    expect(server.all("GET")).toEqual([]);
  });

  it("posts nothing to an endpoint at another origin", async () => {
    const other = await scripted("legacy");
    const { url } = await listen((_request, response) => stream(response, `event: endpoint\ndata: ${other.url}\n\n`));
    expect(await reach({ url, type: "sse" }).call()).toContain("another origin");
    expect(other.seen).toEqual([]);
  });

  it("gives up on a stream that names no endpoint", async () => {
    const server = await listen((_request, response) => stream(response));
    expect(await reach({ url: server.url, type: "sse", startTimeoutSeconds: 0.2 }).call()).toContain(
      "startTimeoutSeconds",
    );
    await expect.poll(server.connections).toBe(0);
  });

  it("says when the server does not speak it", async () => {
    const { url } = await scripted("modern");
    expect(await reach({ url, type: "sse" }).call()).toContain('take its "type" out');
  });
});
