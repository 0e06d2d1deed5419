import { describe, expect, it, onTestFinished } from "vitest";
import { parseConfig } from "../../src/config/load.js";
import { requestLocally } from "../../src/inbound/local.js";
import { Gateway } from "../../src/gateway.js";
import { HttpService } from "../../src/http-service.js";
import { Metrics } from "../../src/telemetry/metrics.js";
import { mirror } from "../support/gateway.js";
import { inProcessWorld } from "../support/in-process.js";
import { scratchHome } from "../support/home.js";

const samplesIn = (text: string) =>
  Object.fromEntries([...text.matchAll(/^workgate_(.*) (\S+)$/gm)].map(([, name, value]) => [name, Number(value)]));

describe("/metrics", () => {
  it("counts every call since the start, and has no label that an agent chose", async () => {
    const w = inProcessWorld();
    const settings = { mcpServers: { m: mirror() }, policy: { tools: { ask: ["m__wire"] } } };
    const { api, pinned } = await w.serve(settings);
    const agent = await pinned({ workingDir: w.a, id: "private-name" });
    await agent.call("m__echo", { text: "" });
    await agent.call("m__echo", { text: "" });
    await agent.call("m__notify", { method: "notifications/other", everyMs: 120 });
    await agent.call("private_tool");
    void agent.call("m__wire");
    const scraped = async () => samplesIn((await api("GET", "/metrics")).text);

    await expect.poll(scraped).toMatchObject({
      'calls_total{server="m",tool="m__echo",decision="allow",outcome="ok"}': 2,
      'calls_total{server="",tool="(other)",decision="deny",outcome="unknown_tool"}': 1,
      'call_duration_seconds_bucket{server="m",le="+Inf"}': 3,
      'call_duration_seconds_count{server="m"}': 3,
      'instances{server="m",state="running"}': 1,
      calls_in_flight: 1,
      approvals_waiting: 1,
      sessions: 1,
    });
    const { text, headers } = await api("GET", "/metrics");
    expect(samplesIn(text)['call_duration_seconds_bucket{server="m",le="0.1"}']).toBeLessThan(3);
    expect(samplesIn(text)['call_duration_seconds_sum{server="m"}']).toBeGreaterThan(0.1);
    expect(text).toContain("# TYPE workgate_call_duration_seconds histogram\n");
    expect(text).not.toContain("private");
    expect(headers.get("content-type")).toContain("text/plain; version=0.0.4");
    expect((await api("GET", "/metrics", undefined, agent.session.token)).status).toBe(403);
  });

  it("makes no label of a name that was routed by its prefix alone", async () => {
    const { api, agent } = await inProcessWorld().serve({ mcpServers: { m: mirror() } });
    expect((await (await agent()).call("m__made_up")).code).toBe("ok");
    const { text } = await api("GET", "/metrics");
    expect(text).toContain('{server="m",tool="(other)",decision="allow",outcome="ok"} 1');
    expect(text).not.toContain("made_up");
  });

  it("keeps two gateways in one process apart", async () => {
    const { at } = scratchHome();
    const gateways = [1, 2].map(() => new Gateway(parseConfig('{"mcpServers":{}}', at("config.json"))));
    const services = gateways.map((gateway) => new HttpService(gateway, "token"));
    for (const service of services) onTestFinished(() => service.close(0));
    await requestLocally(gateways[0].services, {}, "tools/call", '{"name":"get_current_directory"}');
    const headers = { host: "localhost", authorization: "Bearer token" };
    const texts = services.map(async (service) =>
      (await service.fetch(new Request("http://localhost/metrics", { headers }))).text(),
    );
    expect((await Promise.all(texts)).map((text) => text.includes("get_current_directory"))).toEqual([true, false]);
  });

  it("has a bounded number of labels, whatever servers list, and loses no call to that", () => {
    const metrics = new Metrics();
    for (let index = 0; index < 5000; index++)
      metrics.count(`s${index % 500}`, `t${index}`, { code: null, decision: "allow", durationMs: 1 });
    const tools = [...metrics.servers.values()].flatMap(({ tools }) => [...tools.values()]);
    expect(metrics.servers.size).toBe(201);
    expect(tools.length).toBeLessThanOrEqual(1201);
    expect(tools.reduce((sum, outcomes) => sum + outcomes.get("ok").calls, 0)).toBe(5000);
    // A duration that equals a bound belongs to that bound's bucket.
    expect(metrics.servers.get("s0").buckets[0]).toBe(10);
  });
});
