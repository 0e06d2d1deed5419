// An MCP client for tests. Unlike the SDK's, it sends whatever it is told to, and keeps the text of what comes back.
import type { ChildProcess } from "node:child_process";
import http from "node:http";
import { pathToFileURL } from "node:url";
import { onLines } from "./lines.mjs";

const META = "io.modelcontextprotocol/";

export interface AgentOptions {
  modern?: boolean;
  version?: string;
  token?: string;
  /** Directories, or URIs. */
  roots?: string[];
  capabilities?: object;
  /** Answers elicitation and sampling, which it then declares. */
  answer?: (request) => unknown;
  /** Leaves `input_required` to the test. */
  manual?: boolean;
}

export interface RequestOptions {
  id?: string | number;
  dir?: unknown;
  session?: string;
  meta?: object;
  /** Rewrites the request's text. */
  rewrite?: (text: string) => string;
  headers?: Record<string, string | undefined>;
  signal?: AbortSignal;
}

export class Answer {
  result;
  error;
  id;

  constructor(
    readonly wire: string,
    readonly status?: number,
  ) {
    const { result, error, id } = wire.startsWith("{") ? JSON.parse(wire) : ({} as never);
    Object.assign(this, { result, error, id });
  }

  /** `ok`, workgate's code, or JSON-RPC's. */
  get code() {
    if (!this.result) return this.error?.code ?? "no answer";
    return this.result.isError ? (this.result._meta?.["workgate/error"]?.code ?? "isError") : "ok";
  }

  get text(): string {
    return this.result?.content?.map(({ text }) => text).join("") ?? this.error?.message ?? "";
  }

  get data() {
    return this.result?.structuredContent;
  }

  /** The text as JSON, as the mirror server answers. */
  get json() {
    if (this.code !== "ok") throw new Error(`The call failed: ${this.status ?? ""} ${this.wire.slice(0, 500)}`);
    return JSON.parse(this.text);
  }
}

export abstract class TestAgent {
  /** Notifications, and requests from the gateway. */
  readonly heard = [];
  hello: Answer;
  private lastId = 0;

  constructor(readonly options: AgentOptions) {}

  get capabilities() {
    const { roots, answer, capabilities } = this.options;
    return { ...(roots && { roots: {} }), ...(answer && { elicitation: {}, sampling: {} }), ...capabilities };
  }

  /** Sends text as it is. With `expected`, it waits for that request's answer. */
  abstract send(text: string, expected?: RequestOptions & { method: string; params }): Promise<Answer>;

  async start() {
    if (this.options.modern) return this;
    const { version: protocolVersion = "2025-11-25" } = this.options;
    this.hello = await this.request("initialize", {
      protocolVersion,
      capabilities: this.capabilities,
      clientInfo: { name: "test", version: "1" },
    });
    if (this.hello.result) await this.notify("notifications/initialized");
    return this;
  }

  notify(method: string, params?: object) {
    return this.send(JSON.stringify({ jsonrpc: "2.0", method, params }));
  }

  async request(method: string, given = {}, options: RequestOptions = {}): Promise<Answer> {
    const { id = `t${++this.lastId}`, dir, session, meta, rewrite = (text: string) => text } = options;
    const envelope = this.options.modern && {
      [`${META}protocolVersion`]: "2026-07-28",
      [`${META}clientCapabilities`]: this.capabilities,
    };
    const params = { ...given, _meta: { ...envelope, "agent-working-dir": dir, "agent-session-id": session, ...meta } };
    const answer = await this.send(rewrite(JSON.stringify({ jsonrpc: "2.0", id, method, params })), {
      ...options,
      id,
      method,
      params,
    });
    if (answer.result?.resultType !== "input_required" || this.options.manual) return answer;
    const inputResponses = {};
    for (const [key, request] of Object.entries(answer.result.inputRequests ?? {}))
      inputResponses[key] = await this.answerTo(request);
    return this.request(
      method,
      { ...given, inputResponses, requestState: answer.result.requestState },
      { ...options, id: undefined },
    );
  }

  call(name: string, input: object = {}, options?: RequestOptions) {
    return this.request("tools/call", { name, arguments: input }, options);
  }

  /** The `agent-working-dir` that the mirror server named `m` is sent. */
  async directory(options?: RequestOptions) {
    return (await this.call("m__inspect", {}, options)).json.params._meta["agent-working-dir"];
  }

  async toolNames(options?: RequestOptions): Promise<string[]> {
    return (await this.request("tools/list", {}, options)).result.tools.map(({ name }) => name);
  }

  heardOf(method: string) {
    return this.heard.filter((message) => message.method === method).map(({ params }) => params);
  }

  protected async hear(message) {
    this.heard.push(message);
    if (message.id === undefined) return;
    const result = await this.answerTo(message, false);
    if (result) await this.send(JSON.stringify({ jsonrpc: "2.0", id: message.id, result }));
  }

  private answerTo(request, record = true) {
    if (record) this.heard.push(request);
    if (request.method !== "roots/list" || !this.options.roots) return this.options.answer?.(request);
    return {
      roots: this.options.roots.map((root) => ({ uri: root.startsWith("/") ? pathToFileURL(root).href : root })),
    };
  }
}

export class PipeAgent<Child extends ChildProcess = ChildProcess> extends TestAgent {
  /** Responses that nobody was waiting for. */
  readonly unclaimed: Answer[] = [];
  private readonly waiting = new Map<unknown, (answer: Answer) => void>();

  constructor(
    readonly child: Child,
    options: AgentOptions,
  ) {
    super(options);
    onLines(child.stdout, (line) => {
      const message = JSON.parse(line);
      if (message.method) return void this.hear(message);
      const resolve = this.waiting.get(message.id);
      this.waiting.delete(message.id);
      if (resolve) resolve(new Answer(line));
      else this.unclaimed.push(new Answer(line));
    });
    child.on("close", () => this.waiting.forEach((resolve) => resolve(new Answer("the gateway exited"))));
  }

  send(text: string, expected?: RequestOptions) {
    const answer = new Promise<Answer>((resolve) =>
      expected ? this.waiting.set(expected.id, resolve) : resolve(new Answer("")),
    );
    this.child.stdin.write(`${text}\n`);
    return answer;
  }
}

export class WebAgent extends TestAgent {
  readonly headers: Record<string, string> = {};
  readonly sockets = new http.Agent({ keepAlive: true });

  constructor(
    public url: string,
    options: AgentOptions,
  ) {
    super(options);
    if (options.token) this.headers.authorization = `Bearer ${options.token}`;
  }

  send(text: string, expected?: RequestOptions & { method: string; params }) {
    const name = expected?.params.name ?? expected?.params.uri;
    const mirrored = this.options.modern &&
      expected && { "mcp-protocol-version": "2026-07-28", "mcp-method": expected.method, "mcp-name": name };
    return this.exchange("POST", text, { ...mirrored, ...expected?.headers }, expected?.signal);
  }

  /** Opens a legacy connection's own stream, and resolves once it is open. */
  openStream(signal?: AbortSignal) {
    return new Promise((opened) => void this.exchange("GET", undefined, {}, signal, opened));
  }

  exchange(method: string, body?: string, extra = {}, signal?: AbortSignal, onOpen?: (status: number) => void) {
    const all = {
      "content-type": "application/json",
      accept: "application/json, text/event-stream",
      ...this.headers,
      ...extra,
    };
    const headers = Object.fromEntries(Object.entries(all).filter(([, value]) => value !== undefined));
    return new Promise<Answer>((resolve) => {
      const request = http.request(this.url, { method, headers, signal, agent: this.sockets }, (response) => {
        const isStream = response.headers["content-type"] === "text/event-stream";
        let wire = "";
        if (response.headers["mcp-session-id"])
          this.headers["mcp-session-id"] = String(response.headers["mcp-session-id"]);
        onOpen?.(response.statusCode);
        const lines = onLines(response, (line) => {
          if (!isStream) wire += line;
          else if (line.startsWith("data: ") && JSON.parse(line.slice(6)).method)
            void this.hear(JSON.parse(line.slice(6)));
          else if (line.startsWith("data: ")) wire = line.slice(6);
        });
        lines
          .on("end", () => resolve(new Answer(wire, response.statusCode)))
          .on("error", (error) => resolve(new Answer(error.message)));
      });
      request.on("error", (error) => resolve(new Answer(error.message))).end(body);
    });
  }
}
