import { Pool } from "undici";
import { HELLO } from "./piped.mjs";

const MODERN = {
  "io.modelcontextprotocol/protocolVersion": "2026-07-28",
  "io.modelcontextprotocol/clientCapabilities": {},
  "io.modelcontextprotocol/clientInfo": { name: "bench", version: "1" },
};
let lastId = 0;

/** An agent over HTTP that checks every answer. */
export class Client {
  /** `target` has `port`, `dir`, and perhaps `token` and a `prefix` for tool names. */
  constructor(
    target,
    { modern = false, pool = new Pool(`http://127.0.0.1:${target.port}`, { connections: 32 }) } = {},
  ) {
    Object.assign(this, { target, modern, pool });
    this.headers = { "content-type": "application/json", accept: "application/json, text/event-stream" };
    if (target.token) this.headers.authorization = `Bearer ${target.token}`;
  }

  async open() {
    if (this.modern) return this;
    await this.request("initialize", HELLO);
    this.headers["mcp-protocol-version"] = HELLO.protocolVersion;
    await this.post({ jsonrpc: "2.0", method: "notifications/initialized" }, this.headers);
    return this;
  }

  /** Another legacy connection on the same sockets, once it has made `calls` calls. */
  async another(calls) {
    const client = await new Client(this.target, { pool: this.pool }).open();
    for (let call = 0; call < calls; call++) await client.echo();
    return client;
  }

  async end() {
    const { statusCode, body } = await this.pool.request({ path: "/mcp", method: "DELETE", headers: this.headers });
    await body.dump();
    if (statusCode !== 200) throw new Error(`DELETE gave ${statusCode}.`);
  }

  async echo() {
    const text = `call ${lastId}`;
    const answer = await this.call("echo", { text });
    if (answer !== `${text} in ${this.target.dir}`) throw new Error(`A wrong answer: ${answer}`);
  }

  async call(tool, input) {
    const params = {
      name: (this.target.prefix ?? "") + tool,
      arguments: input,
      _meta: { "agent-working-dir": this.target.dir, ...(this.modern && MODERN) },
    };
    return (await this.request("tools/call", params)).content[0].text;
  }

  async request(method, params) {
    const id = ++lastId;
    const headers = this.modern
      ? { ...this.headers, "mcp-protocol-version": "2026-07-28", "mcp-method": method, "mcp-name": params.name }
      : this.headers;
    const text = await this.post({ jsonrpc: "2.0", id, method, params }, headers);
    const message = JSON.parse(text.startsWith("{") ? text : text.slice(text.lastIndexOf("data: {") + "data: ".length));
    if (message.id !== id || !message.result) throw new Error(`A wrong answer: ${text.slice(0, 300)}`);
    return message.result;
  }

  async post(message, headers) {
    const response = await this.pool.request({ path: "/mcp", method: "POST", headers, body: JSON.stringify(message) });
    const text = await response.body.text();
    this.receivedAt = performance.now();
    if (message.method === "initialize" && response.headers["mcp-session-id"])
      this.headers["mcp-session-id"] = response.headers["mcp-session-id"];
    return text;
  }
}
