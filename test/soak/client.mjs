import assert from "node:assert/strict";
import http from "node:http";

const PATIENCE_MS = 90_000;
const VERSION = "2026-07-28";
const ENVELOPE = {
  "io.modelcontextprotocol/protocolVersion": VERSION,
  "io.modelcontextprotocol/clientCapabilities": {},
};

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
    const hello = { protocolVersion: "2025-11-25", capabilities: {}, clientInfo: { name: "soak", version: "1" } };
    assert.ok((await this.request("initialize", hello)).result, "initialize failed");
    await this.exchange("POST", this.url, { jsonrpc: "2.0", method: "notifications/initialized" });
  }

  /** Opens a stream for what belongs to no call. It lasts until the sockets are dropped. */
  listen(_meta) {
    const params = { notifications: { toolsListChanged: true }, _meta };
    (this.modern ? this.request("subscriptions/listen", params) : this.exchange("GET", this.url)).catch(() => {});
  }

  /** Gives the one response. Every request has the same id, so only the gateway's own bookkeeping keeps them apart. */
  async request(method, given, signal) {
    const params = this.modern ? { ...given, _meta: { ...given._meta, ...ENVELOPE } } : given;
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
