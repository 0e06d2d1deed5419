import { once } from "node:events";
import http from "node:http";
import { trace } from "@opentelemetry/api";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { createGateway } from "../../src/index.js";
import { mirror, world } from "../support/gateway.js";

const TRACE = "4bf92f3577b34da6a3ce929d0e0e4736";
const PARENT = "00f067aa0ba902b7";
const traceparent = `00-${TRACE}-${PARENT}-01`;
const [SERVER, CLIENT, ERROR] = [2, 3, 2];
const settings = { mcpServers: { m: mirror() }, policy: { tools: { ask: ["m__echo"] } } };

const plain = ({ attributes }) =>
  Object.fromEntries(attributes.map(({ key, value }) => [key, Object.values(value)[0]]));

/** An OTLP receiver. `env` sends a gateway's spans to it, as JSON. */
async function receiver(status: number | "silent" = 200) {
  const posts = [];
  const server = http.createServer(async (request, response) => {
    posts.push({ url: request.url, headers: request.headers, body: Buffer.concat(await request.toArray()) });
    if (status !== "silent") response.writeHead(status).end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  const url = `http://127.0.0.1:${server.address().port}`;
  const resources = () => posts.flatMap(({ body }) => JSON.parse(body).resourceSpans);
  const spans = (method?: string) =>
    resources()
      .flatMap(({ scopeSpans }) => scopeSpans.flatMap(({ spans }) => spans))
      .map((span) => ({ ...span, attributes: plain(span) }))
      .filter(({ name }) => name.startsWith(method ?? ""));
  const env = { OTEL_EXPORTER_OTLP_ENDPOINT: url, OTEL_EXPORTER_OTLP_PROTOCOL: "http/json" };
  return { url, posts, resources, spans, env };
}

async function hangUp({ child }) {
  child.stdin.end();
  expect(await child.exited).toBe(0);
}

describe("tracing", () => {
  it("continues the agent's trace through the gateway to the server", async () => {
    const [w, otlp] = [world(), await receiver()];
    const agent = await w.stdio(settings, { cwd: w.a, env: otlp.env });
    const meta = { traceparent, tracestate: "vendor=1", baggage: "user=2" };
    const seen = (await agent.call("m__inspect", {}, { id: "first", session: "s1", meta })).json.params._meta;
    await hangUp(agent);

    const [client, server] = otlp.spans("tools/call");
    const call = { "mcp.method.name": "tools/call", "gen_ai.operation.name": "execute_tool", "workgate.server": "m" };
    const pipe = { "network.transport": "pipe", "mcp.protocol.version": "2025-11-25" };
    expect(server).toMatchObject({ name: "tools/call m__inspect", kind: SERVER, traceId: TRACE, parentSpanId: PARENT });
    expect(server.attributes).toEqual({
      ...call,
      ...pipe,
      "gen_ai.tool.name": "m__inspect",
      "jsonrpc.request.id": "first",
      "workgate.session": "s1",
      "workgate.working_dir": w.a,
      "workgate.decision": "allow",
    });
    expect(client).toMatchObject({ name: "tools/call inspect", kind: CLIENT, parentSpanId: server.spanId });
    expect(client.attributes).toEqual({ ...call, ...pipe, "gen_ai.tool.name": "inspect" });
    expect(seen).toMatchObject({ ...meta, traceparent: `00-${TRACE}-${client.spanId}-01` });
    expect(otlp.spans("initialize")).toHaveLength(1);
    expect(plain(otlp.resources()[0].resource)["service.name"]).toBe("workgate");
  });

  it("marks failures, and holds no arguments, contents or made-up span names", async () => {
    const [w, otlp] = [world(), await receiver()];
    const agent = await w.stdio(settings, { cwd: w.a, env: otlp.env, modern: true });
    await agent.call("m__verbatim", { rest: '"error":{"code":-32050,"message":"private words"}' });
    await agent.call("m__echo", { text: "private words" });
    await agent.call("made_up");
    await agent.request("resources/read", { uri: "mirror://items/private" });
    await agent.request("prompts/get", { name: "m__brief", arguments: { about: "private words" } });
    await hangUp(agent);

    const served = otlp.spans().filter(({ kind }) => kind === SERVER);
    expect(
      served.map(({ name, status, attributes }) => [
        name,
        status.code,
        attributes["error.type"],
        attributes["workgate.code"],
      ]),
    ).toEqual([
      ["tools/call m__verbatim", ERROR, "-32050", "server_error"],
      ["tools/call m__echo", ERROR, "tool_error", "approval_denied"],
      ["tools/call", ERROR, "-32602", "unknown_tool"],
      ["resources/read", 0, undefined, undefined],
      ["prompts/get m__brief", 0, undefined, undefined],
    ]);
    expect(
      otlp
        .spans()
        .filter(({ kind }) => kind === CLIENT)
        .map(({ name }) => name),
    ).toEqual(["tools/call verbatim", "resources/read", "prompts/get brief"]);
    expect(otlp.posts.map(({ body }) => body).join()).not.toContain("private");
  });

  it("starts a new trace after a malformed traceparent, and records nothing of an unsampled one", async () => {
    const [w, otlp] = [world(), await receiver()];
    const { agent, child } = await w.serve(settings, { env: otlp.env });
    const web = await agent({ modern: true });
    const sent = async (meta) => (await web.call("m__inspect", {}, { meta })).json.params._meta;
    const fresh = await sent({ traceparent: 7, tracestate: "vendor=1" });
    expect((await sent({ traceparent: `00-${TRACE}-${PARENT}-00` })).traceparent).toMatch(
      new RegExp(`^00-${TRACE}-.*-00$`),
    );
    child.kill("SIGTERM");
    await child.exited;

    const [client, server, ...more] = otlp.spans();
    expect([fresh.traceparent, fresh.tracestate, more]).toEqual([`00-${server.traceId}-${client.spanId}-01`, "", []]);
    expect(server.attributes).toMatchObject({ "network.transport": "tcp", "mcp.protocol.version": "2026-07-28" });
  });

  it("sends the one call of `call` as protobuf, with the standard headers and service name", async () => {
    const [w, otlp] = [world(), await receiver()];
    const env = {
      OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: `${otlp.url}/own/path`,
      OTEL_EXPORTER_OTLP_HEADERS: "x-team=tools",
      OTEL_SERVICE_NAME: "renamed-gateway",
      OTEL_LOG_LEVEL: "debug",
    };
    const config = w.config({ mcpServers: { m: mirror() } });
    const run = await w.run(["call", "m__echo", '{"text":"hello"}', "--config", config], { env });
    expect(run).toEqual({ status: 0, stdout: "hello\n", stderr: "" });
    expect(otlp.posts).toMatchObject([
      { url: "/own/path", headers: { "content-type": "application/x-protobuf", "x-team": "tools" } },
    ]);
    expect(String(otlp.posts[0].body)).toMatch(/renamed-gateway.*tools\/call m__echo/s);
  });

  it("traces the library's first call, apart from any set-up of its host's", async () => {
    const [w, otlp] = [world(), await receiver()];
    for (const [name, value] of Object.entries({ ...w.env, ...otlp.env })) vi.stubEnv(name, value);
    onTestFinished(() => void vi.unstubAllEnvs());
    const gateway = await createGateway({ mcpServers: {} });
    await (await gateway.sessions.create({ workingDir: w.a })).callTool("get_current_directory", {});
    await gateway.close();
    expect(otlp.spans().map(({ name }) => name)).toEqual(["tools/call get_current_directory"]);
    expect(trace.getTracer("host").startSpan("own").isRecording()).toBe(false);
  });

  it.each([401, 503, "silent"] as const)(
    "says so when the receiver's answer is %s, and the call succeeds",
    async (status) => {
      const [w, otlp] = [world(), await receiver(status)];
      const run = await w.run(["call", "m__inspect", "--config", w.config(settings)], { env: otlp.env });
      expect([run.status, run.stderr]).toEqual([0, expect.stringContaining("Spans could not be sent")]);
    },
  );

  it.each([
    [{ OTEL_EXPORTER_OTLP_ENDPOINT: "" }, undefined],
    [{ OTEL_SDK_DISABLED: "TRUE" }, undefined],
    [{ OTEL_TRACES_EXPORTER: "none" }, undefined],
    [{ OTEL_TRACES_EXPORTER: "console" }, "Set it to otlp"],
    [{ OTEL_EXPORTER_OTLP_PROTOCOL: "grpc" }, "http/protobuf or http/json"],
    [{ OTEL_EXPORTER_OTLP_ENDPOINT: "no address" }, "not a URL"],
  ])("loads nothing and leaves the agent's context alone with %j", async (more, warning) => {
    const [w, otlp] = [world(), await receiver()];
    const report = `process.on("exit", () => console.error("loaded:", Object.keys(require.cache).filter((file) => /opentelemetry|prom-client/.test(file)).length))`;
    const NODE_OPTIONS = `--require ${JSON.stringify(w.write("report.cjs", report))}`;
    const agent = await w.stdio(settings, { env: { ...otlp.env, ...more, NODE_OPTIONS } });
    expect((await agent.call("m__inspect", {}, { meta: { traceparent } })).json.params._meta.traceparent).toBe(
      traceparent,
    );
    await hangUp(agent);
    await expect.poll(() => agent.child.log).toContain("loaded: 0");
    expect(/Tracing is off.*/.exec(agent.child.log)?.[0]).toEqual(warning && expect.stringContaining(warning));
    expect(otlp.posts).toEqual([]);
  });
});
