import { once } from "node:events";
import http from "node:http";
import { text } from "node:stream/consumers";
import { onTestFinished } from "vitest";
import { Cancellation } from "../../../src/async/cancellation.js";
import { resolveConfig } from "../../../src/config/load.js";
import { Downstream } from "../../../src/outbound/downstream.js";
import { Launcher } from "../../../src/outbound/launch.js";
import { member, rawMember } from "../../../src/protocol/members.js";
import { FileStore } from "../../../src/store/file-store.js";
import { Redactor } from "../../../src/telemetry/redact.js";
import { scratch } from "../../support/scratch.js";

/** An HTTP server on loopback, for one test. */
export async function listen(handler, port = 0) {
  const server = http.createServer(handler);
  await once(server.listen(port, "127.0.0.1"), "listening");
  const stop = () => new Promise((resolve) => server.close(resolve).closeAllConnections());
  onTestFinished(() => stop().then(() => {}));
  const origin = `http://127.0.0.1:${server.address().port}`;
  const connections = () => new Promise((resolve) => server.getConnections((_, count) => resolve(count)));
  return { origin, url: `${origin}/mcp`, port: server.address().port, stop, connections };
}

export function json(response, body, status = 200, headers = {}) {
  return response.writeHead(status, { "content-type": "application/json", ...headers }).end(JSON.stringify(body));
}

export function stream(response, events = "") {
  response.writeHead(200, { "content-type": "text/event-stream" }).flushHeaders();
  response.write(events);
  return response;
}

export const answerTo = ({ id }, result = { content: [] }) => ({ jsonrpc: "2.0", id, result });
export const event = (message) => `data: ${JSON.stringify({ jsonrpc: "2.0", ...message })}\n\n`;

/**
 * A server of one era that records what it gets, as `{ what, headers, body, … }` where `what` is the JSON-RPC method or else
 * the HTTP one. `handle` sees each request first, and takes it over by giving something.
 */
export async function scripted(
  era,
  handle = (_got, _response): unknown => false,
  { port = 0, tools = [{ name: "work" }] } = {},
) {
  const seen = [];
  const sessions = new Set();
  const capabilities = { tools: {} };
  const server = await listen(async (request, response) => {
    const body = await text(request);
    const message = body.startsWith("{") ? JSON.parse(body) : {};
    const got = {
      ...message,
      what: message.method ?? request.method,
      url: request.url,
      headers: request.headers,
      body,
    };
    seen.push(got);
    if (await handle(got, response)) return;
    if (era === "modern" && got.what === "server/discover")
      return json(response, answerTo(got, { supportedVersions: ["2026-07-28"], capabilities }));
    if (era === "legacy") {
      const session = request.headers["mcp-session-id"];
      if (got.what === "initialize") {
        const id = `session-${seen.length}`;
        sessions.add(id);
        return json(response, answerTo(got, { protocolVersion: "2025-06-18", capabilities }), 200, {
          "mcp-session-id": id,
        });
      }
      if (!sessions.has(session)) return response.writeHead(session ? 404 : 400).end();
    }
    if (request.method !== "POST") return response.writeHead(405).end();
    if (!message.method || message.id === undefined) return response.writeHead(202).end();
    json(response, answerTo(got, got.what === "tools/list" ? { tools } : undefined));
  }, port);
  return { ...server, seen, sessions, all: (what) => seen.filter((got) => got.what === what) };
}

/** The gateway's side of one server, named `remote`. */
export function reach(entry, { stateDir = scratch().base, messageBytes = 1 << 20 } = {}) {
  const [config] = resolveConfig({ mcpServers: { remote: entry } }, { baseDir: stateDir }).servers;
  const logged = [];
  const changes = [];
  const record = (...entries) => void logged.push(JSON.stringify(entries));
  const log = { debug: record, info: record, warn: record, error: record };
  const contextOf = (given) => ({
    sessionKey: "owner",
    sessionId: "owner",
    pinned: false,
    otherRoots: [],
    offerScopes: [],
    ...given,
  });
  const redactor = new Redactor();
  const deps = {
    log,
    stateDir,
    files: new FileStore(stateDir, log),
    messageBytes: () => messageBytes,
    redactor,
    listingContext: () => contextOf({ sessionKey: "scratch" }),
    listChanged: (kind) => changes.push(kind),
    notify: () => {},
  };
  const downstream = new Downstream(config, new Launcher(config, config.launch, deps), deps);
  onTestFinished(() => downstream.close());
  const notified = [];
  const agent = {
    capabilities: { elicitation: {} },
    wantsProgress: true,
    notify: (method) => notified.push(method),
    ask: async () => [{ kind: "result", text: '{"action":"accept","content":{"name":"Ada"}}' }],
  };
  const list = (context) => downstream.listOwn(contextOf(context));
  /** Gives the answer's text, or `CODE: message` for a failure. */
  const call = ({ name = "work", args = "{}", cancellation = new Cancellation(), definition, ...context } = {}) =>
    downstream.pool
      .instanceFor(contextOf(context))
      .call({
        method: "tools/call",
        params: [member("name", name), rawMember("arguments", args)],
        caller: { session: contextOf(context).sessionKey, agent, context: contextOf(context) },
        cancellation,
        definition,
      })
      .then(
        (outcome) => outcome.text,
        (error) => `${error.code}: ${error.message}`,
      );
  return { downstream, call, list, logged, changes, notified };
}

export const DONE = '{"content":[]}';
