import assert from "node:assert/strict";
import { once } from "node:events";
import http from "node:http";
import { onLines } from "../support/lines.mjs";

const PATIENCE_MS = 90_000;
const VERSION = "2026-07-28";
const ENVELOPE = {
  "io.modelcontextprotocol/protocolVersion": VERSION,
  "io.modelcontextprotocol/clientCapabilities": {},
};
const HELLO = { protocolVersion: "2025-11-25", capabilities: {}, clientInfo: { name: "soak", version: "1" } };
const enveloped = (params) => ({ ...params, _meta: { ...params._meta, ...ENVELOPE } });

/** An agent, or a host, over HTTP. */
export class Client {
  sockets = new http.Agent({ keepAlive: true });

  constructor(url, token, modern) {
    Object.assign(this, { url, modern });
    this.headers = {
      authorization: `Bearer ${token}`,
      "content-type": "application/json",
      accept: "application/json, text/event-stream",
    };
  }

  async connect() {
    if (this.modern) return;
    assert.ok((await this.request("initialize", HELLO)).result, "initialize failed");
    await this.exchange("POST", this.url, { jsonrpc: "2.0", method: "notifications/initialized" });
  }

  /** Opens a stream for what belongs to no call. It lasts until the sockets are dropped. */
  listen(_meta) {
    const params = { notifications: { toolsListChanged: true }, _meta };
    (this.modern ? this.request("subscriptions/listen", params) : this.exchange("GET", this.url)).catch(() => {});
  }

  /** Gives the one response. Every request has the same id, so only the gateway's own bookkeeping keeps them apart. */
  async request(method, given, signal) {
    const params = this.modern ? enveloped(given) : given;
    const mirrored = this.modern && {
      "mcp-protocol-version": VERSION,
      "mcp-method": method,
      "mcp-name": given.name ?? "",
    };
    const { status, text } = await this.exchange(
      "POST",
      this.url,
      { jsonrpc: "2.0", id: 1, method, params },
      mirrored,
      signal,
    );
    const messages = text.startsWith("{") ? [text] : (text.match(/(?<=^data: ).*/gm) ?? []);
    const responses = messages.map((message) => JSON.parse(message)).filter((message) => !message.method);
    assert.deepEqual(
      responses.map(({ id }) => id),
      [1],
      `${method} was not answered once: ${status} ${text.slice(0, 500)}`,
    );
    return { status, ...responses[0] };
  }

  async leave(isPolite) {
    if (isPolite && !this.modern) await this.exchange("DELETE", this.url);
    this.sockets.destroy();
  }

  exchange(method, url, body, extra, signal) {
    return new Promise((resolve, reject) => {
      const options = { method, headers: { ...this.headers, ...extra }, agent: this.sockets, signal };
      const request = http.request(new URL(url, this.url), options, (response) => {
        if (response.headers["mcp-session-id"]) this.headers["mcp-session-id"] = response.headers["mcp-session-id"];
        let text = "";
        response.setEncoding("utf8").on("data", (chunk) => (text += chunk));
        response.on("end", () => resolve({ status: response.statusCode, text })).on("error", reject);
      });
      const timer = setTimeout(() => request.destroy(new Error(`No answer came in ${PATIENCE_MS} ms.`)), PATIENCE_MS);
      request.on("close", () => clearTimeout(timer)).on("error", reject);
      request.end(body && JSON.stringify(body));
    });
  }
}

/** An agent on the pipes of a `workgate connect`. */
export class PipeClient {
  awaited = new Map();
  lastId = 0;

  constructor(child, modern) {
    Object.assign(this, { child, modern, exited: once(child, "exit") });
    child.stderr.on("data", (chunk) => assert.fail(`connect said: ${chunk}`));
    onLines(child.stdout, (line) => {
      const message = JSON.parse(line);
      if (message.method) return;
      assert.ok(this.awaited.has(message.id), `An answer came twice, or to no request: ${line.slice(0, 500)}`);
      this.awaited.get(message.id)(message);
      this.awaited.delete(message.id);
    });
    // It may be killed while a long line is on its way.
    child.stdin.on("error", () => {});
  }

  async connect() {
    if (this.modern) return;
    assert.ok((await this.request("initialize", HELLO)).result, "initialize failed");
    this.send({ method: "notifications/initialized" });
  }

  /** A legacy agent on a pipe hears everything without asking. */
  listen(_meta) {
    if (!this.modern) return;
    const params = enveloped({ notifications: { toolsListChanged: true }, _meta });
    this.awaited.set("listen", () => {});
    this.send({ id: "listen", method: "subscriptions/listen", params });
  }

  request(method, params, signal) {
    const id = ++this.lastId;
    const late = new Error(`No answer came in ${PATIENCE_MS} ms.`);
    let timer;
    return new Promise((resolve, reject) => {
      timer = setTimeout(reject, PATIENCE_MS, late);
      this.awaited.set(id, resolve);
      this.send({ id, method, params: this.modern ? enveloped(params) : params });
      signal?.addEventListener("abort", () => {
        this.send({ method: "notifications/cancelled", params: { requestId: id } });
        reject(signal.reason);
      });
    }).finally(() => clearTimeout(timer));
  }

  async leave(isPolite) {
    if (isPolite) this.child.stdin.end();
    else this.child.kill("SIGKILL");
    assert.deepEqual(await this.exited, isPolite ? [0, null] : [null, "SIGKILL"]);
  }

  send(message) {
    this.child.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
  }
}
