// The server behind the gateway: Streamable HTTP in one era, and no other.
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { contentOf, PROMPTS, RESOURCES, TEMPLATE, TOOLS } from "./offerings.mjs";

const KEY = "io.modelcontextprotocol/";
const SERVER_INFO = { name: "fixture", version: "1.0.0" };
const CAPABILITIES = {
  tools: { listChanged: true },
  prompts: { listChanged: true },
  resources: { subscribe: true },
  completions: {},
  logging: {},
};
const NEEDS = { "elicitation/create": "elicitation", "sampling/createMessage": "sampling", "roots/list": "roots" };

/** Ends a handler early with this `result` or `error`. */
class Ending extends Error {
  constructor(body) {
    super("The handler ended early.");
    this.body = body;
  }
}

const refusal = (code, message, data) => new Ending({ error: { code, message, data } });

function emit(response, message) {
  if (!response.headersSent) response.writeHead(200, { "content-type": "text/event-stream" });
  response.write(`data: ${JSON.stringify({ jsonrpc: "2.0", ...message })}\n\n`);
}

/** `revision` is 2025-11-25 or 2026-07-28. */
export async function startFixture(revision) {
  const fixture = revision === "2026-07-28" ? new ModernFixture() : new LegacyFixture();
  const server = createServer((request, response) => void fixture.serve(request, response));
  await once(server.listen(0, "127.0.0.1"), "listening");
  return { url: `http://127.0.0.1:${server.address().port}/mcp`, close: () => server.close().closeAllConnections() };
}

class Fixture {
  /** Functions that send a notification on a stream that stays open. */
  listeners = new Set();
  changes = { tools: 0, prompts: 0 };

  async serve(request, response) {
    if (request.method !== "POST") return this.other(request, response);
    const message = await json(request);
    if (message.id === undefined || message.method === undefined) {
      this.received?.(message);
      return response.writeHead(202).end();
    }
    const body = await this.answer({ params: {}, ...message }, request, response).then(
      (result) => ({ result }),
      (error) => error.body ?? { error: { code: -32603, message: error.message } },
    );
    if (!response.headersSent) {
      response.writeHead(this.statusOf?.(body) ?? 200, { "content-type": "application/json" });
      return response.end(JSON.stringify({ jsonrpc: "2.0", id: message.id, ...body }));
    }
    emit(response, { id: message.id, ...body });
    response.end();
  }

  other(_request, response) {
    response.writeHead(405).end();
  }

  async listen(response, send) {
    this.listeners.add(send);
    await once(response, "close");
    this.listeners.delete(send);
  }

  async common({ method, params }, response, { capabilities, ask }) {
    const notify = (name, values) => emit(response, { method: name, params: values });
    const progressToken = params._meta?.progressToken;
    const call = {
      args: params.arguments ?? {},
      capabilities,
      ask,
      notify,
      progress(progress, total) {
        if (progressToken !== undefined) notify("notifications/progress", { progressToken, progress, total });
      },
      changed: (kind) => {
        this.changes[kind]++;
        for (const send of this.listeners) send(`notifications/${kind}/list_changed`);
      },
    };
    const entries = (kind, offered, details) =>
      Object.entries(offered).map(([name, each]) => ({
        name,
        description: `For the suite, after ${this.changes[kind]} changes.`,
        ...details(each),
      }));
    switch (method) {
      case "tools/list":
        return {
          tools: entries("tools", TOOLS, ({ properties }) => ({ inputSchema: { type: "object", properties } })),
        };
      case "prompts/list": {
        const details = ({ names }) => ({ arguments: names?.map((name) => ({ name, required: true })) });
        return { prompts: entries("prompts", PROMPTS, details) };
      }
      case "tools/call":
      case "prompts/get": {
        const offered = (method === "tools/call" ? TOOLS : PROMPTS)[params.name];
        if (!offered) throw refusal(-32602, `There is no ${params.name}.`);
        return offered.run(call);
      }
      case "resources/list":
        return { resources: Object.keys(RESOURCES).map((uri) => ({ uri, name: uri, description: "For the suite." })) };
      case "resources/templates/list":
        return { resourceTemplates: [{ uriTemplate: TEMPLATE, name: "data" }] };
      case "resources/read":
        if (!contentOf(params.uri)) throw refusal(this.notFound, "There is no such resource.", { uri: params.uri });
        return { contents: [{ uri: params.uri, ...contentOf(params.uri) }] };
      case "completion/complete":
        return { completion: { values: [`${params.argument.value}…`] } };
      default:
        throw refusal(-32601, `There is no method ${method}.`);
    }
  }
}

class LegacyFixture extends Fixture {
  notFound = -32002;
  sessions = new Map();
  questions = new Map();

  other(request, response) {
    if (request.method === "DELETE") this.sessions.delete(request.headers["mcp-session-id"]);
    if (request.method !== "GET") return response.end();
    response.writeHead(200, { "content-type": "text/event-stream" }).flushHeaders();
    return this.listen(response, (method) => emit(response, { method }));
  }

  received({ id, ...answer }) {
    this.questions.get(id)?.(answer);
  }

  async answer(message, request, response) {
    if (message.method === "initialize") {
      const session = randomUUID();
      this.sessions.set(session, message.params.capabilities);
      response.setHeader("mcp-session-id", session);
      return { protocolVersion: "2025-11-25", capabilities: CAPABILITIES, serverInfo: SERVER_INFO };
    }
    const capabilities = this.sessions.get(request.headers["mcp-session-id"]);
    if (!capabilities) throw refusal(-32600, "Send initialize first.");
    if (["ping", "logging/setLevel", "resources/subscribe", "resources/unsubscribe"].includes(message.method))
      return {};
    const askOne = async ([key, question]) => {
      const id = randomUUID();
      const answered = new Promise((resolve) => this.questions.set(id, resolve));
      emit(response, { id, ...question });
      const { result, error } = await answered;
      if (error) throw new Error(error.message);
      return [key, result];
    };
    const ask = async (questions) => Object.fromEntries(await Promise.all(Object.entries(questions).map(askOne)));
    return this.common(message, response, { capabilities, ask });
  }
}

class ModernFixture extends Fixture {
  notFound = -32602;

  statusOf({ error }) {
    return { [-32601]: 404, [-32021]: 400, [-32022]: 400 }[error?.code];
  }

  async answer(message, _request, response) {
    const result = await this.complete(message, response);
    const isCacheable = /\/(list|read|discover)$/.test(message.method);
    return { resultType: "complete", ...(isCacheable && { ttlMs: 1000, cacheScope: "public" }), ...result };
  }

  async complete(message, response) {
    const { id, method, params } = message;
    const supported = ["2026-07-28"];
    const requested = params._meta?.[`${KEY}protocolVersion`] ?? params.protocolVersion;
    if (!supported.includes(requested)) throw refusal(-32022, "Unsupported version.", { supported, requested });
    if (method === "server/discover")
      return { supportedVersions: supported, capabilities: CAPABILITIES, _meta: { [`${KEY}serverInfo`]: SERVER_INFO } };
    if (method === "subscriptions/listen") {
      const _meta = { [`${KEY}subscriptionId`]: id };
      const { notifications } = params;
      emit(response, { method: "notifications/subscriptions/acknowledged", params: { notifications, _meta } });
      return this.listen(response, (name) => {
        if (notifications[`${name.split("/")[1]}ListChanged`]) emit(response, { method: name, params: { _meta } });
      });
    }
    // The handler runs again in each round, and the state holds the answers so far.
    const capabilities = params._meta[`${KEY}clientCapabilities`];
    const answers = { ...params.inputResponses, ...JSON.parse(params.requestState ?? "{}") };
    const ask = async (questions) => {
      const open = Object.entries(questions).filter(([key]) => typeof answers[key] !== "object");
      if (open.length === 0) return Object.fromEntries(Object.keys(questions).map((key) => [key, answers[key]]));
      const lacking = open.map(([, question]) => NEEDS[question.method]).find((name) => !capabilities[name]);
      if (lacking) throw refusal(-32021, `This needs ${lacking}.`, { requiredCapabilities: { [lacking]: {} } });
      const inputRequests = Object.fromEntries(open);
      throw new Ending({
        result: { resultType: "input_required", inputRequests, requestState: JSON.stringify(answers) },
      });
    };
    return this.common(message, response, { capabilities, ask });
  }
}
