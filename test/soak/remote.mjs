// A remote server on loopback, legacy at /legacy and modern at /modern. Any other path is a page that says its own name.
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import http from "node:http";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";

const capabilities = { tools: {} };
const RESULTS = {
  initialize: () => ({ protocolVersion: "2025-11-25", serverInfo: { name: "remote", version: "1" }, capabilities }),
  "server/discover": () => ({ supportedVersions: ["2026-07-28"], capabilities }),
  "tools/list": () => ({ tools: [{ name: "inspect", inputSchema: { type: "object" } }] }),
  "tools/call": (params, session) => ({ content: [{ type: "text", text: JSON.stringify({ params, session }) }] }),
};

export async function startRemote() {
  const sessions = new Set();
  const sockets = new Set();
  let restartedAt = 0;

  async function serve(request, response) {
    const isLegacy = request.url === "/legacy";
    if (!isLegacy && request.url !== "/modern") return response.end(`${request.url.slice(1)}\n`);
    sockets.add(request.socket);
    const { id, method, params } = request.method === "POST" ? await json(request) : {};
    let session = request.headers["mcp-session-id"];
    if (isLegacy && method === "initialize") sessions.add((session = randomUUID()));
    if (isLegacy && !sessions.has(session)) return response.writeHead(session ? 404 : 400).end();
    if (request.method === "DELETE") sessions.delete(session);
    if (id === undefined && request.method !== "GET") return response.writeHead(202).end();
    response.writeHead(200, { "content-type": "text/event-stream", ...(session && { "mcp-session-id": session }) });
    response.flushHeaders();
    if (id === undefined) return;
    await sleep(10);
    const result = { ...(!isLegacy && { resultType: "complete" }), ...RESULTS[method]?.(params, session) };
    response.end(`data: ${JSON.stringify({ jsonrpc: "2.0", id, result })}\n\n`);
  }

  const server = http.createServer((request, response) => serve(request, response).catch(() => response.destroy()));
  server.on("connection", (socket) => socket.on("close", () => sockets.delete(socket)));
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  return {
    port: server.address().port,
    /** What the gateways have yet to give back. */
    held: () => sessions.size + sockets.size,
    restartedSince: (time) => restartedAt >= time,
    /** Breaks every MCP connection, and forgets every session. */
    restart() {
      restartedAt = Date.now();
      sessions.clear();
      for (const socket of sockets) socket.destroy();
    },
  };
}
