import { describe, expect, it, onTestFinished, vi } from "vitest";
import { parseConfig } from "../../src/config/load.js";
import { requestLocally } from "../../src/inbound/local.js";
import { Gateway } from "../../src/gateway.js";
import { HttpService } from "../../src/http-service.js";
import { mirror, OWNER_TOKEN, world } from "../support/gateway.js";
import { scratchHome } from "../support/home.js";

const headers = { authorization: `Bearer ${OWNER_TOKEN}` };

/** `ended` rejects if the stream is cut rather than closed. */
function follow({ body }: Response) {
  const stream = {
    text: "",
    of: (name: string) =>
      [...stream.text.matchAll(new RegExp(`^event: ${name}\ndata: (.*)\n\n`, "gm"))].map(([, data]) =>
        JSON.parse(data),
      ),
  };
  const ended = body
    .pipeThrough(new TextDecoderStream())
    .pipeTo(new WritableStream({ write: (text) => void (stream.text += text) }));
  ended.catch(() => {});
  return Object.assign(stream, { ended });
}

function inProcess() {
  const gateway = new Gateway(parseConfig('{"mcpServers":{}}', scratchHome().at("config.json")));
  const service = new HttpService(gateway, OWNER_TOKEN);
  onTestFinished(() => service.close(0));
  const open = (method = "GET") =>
    service.fetch(new Request("http://localhost/v1/events", { method, headers: { ...headers, host: "localhost" } }));
  return { gateway, service, open };
}

describe("/v1/events", () => {
  it("tells of calls, refusals and each kind of change, and ends at shutdown", async () => {
    const w = world();
    const settings = { mcpServers: { m: mirror({}, { scope: "directory" }) }, policy: { tools: { ask: ["m__wire"] } } };
    const { url, api, pinned, child } = await w.serve(settings);
    expect((await api("GET", "/v1/events", undefined, null)).status).toBe(401);
    const stream = follow(await fetch(new URL("/v1/events", url), { headers }));
    async function changes(topic: string, action: () => unknown) {
      await expect.poll(() => stream.of(topic).length).toBeGreaterThan(0);
      const before = stream.of(topic).length;
      await action();
      await expect.poll(() => stream.of(topic).length).toBeGreaterThan(before);
    }

    let agent;
    await changes("sessions", async () => (agent = await pinned({ workingDir: w.a, id: "s1" })));
    await changes("sessions", () => api("PATCH", "/v1/sessions/s1", { workingDir: w.b }));
    await changes("servers", () => agent.call("m__echo", { text: "private words" }));
    await changes("approvals", () => void agent.call("m__wire"));
    await expect.poll(() => stream.of("load").at(-1)).toEqual({ callsInFlight: 1 });
    const [{ id }] = (await api("GET", "/v1/approvals")).body.approvals;
    await changes("approvals", () => api("POST", `/v1/approvals/${id}`, { approve: false }));
    const { entries } = (await api("GET", "/v1/audit")).body;
    child.kill("SIGTERM");
    await stream.ended;

    expect(await child.exited).toBe(0);
    expect(stream.text).toMatch(/^event: hello\n/);
    expect(stream.of("call")).toEqual(entries);
    expect(entries).toMatchObject([
      { session: "s1", workingDir: w.b, tool: "m__echo", decision: "allow" },
      { tool: "m__wire", decision: "deny", code: "approval_denied" },
    ]);
    expect(stream.text).not.toContain("private");
  });

  it("keeps little for a reader that stalls, and tells it how many calls it missed", async () => {
    const { gateway, open } = inProcess();
    const response = await open();
    const reader = response.body.getReader();
    await reader.read();
    reader.releaseLock();
    const params = JSON.stringify({ name: "x".repeat(2000) });
    for (let count = 0; count < 1000; count++) await requestLocally(gateway.services, {}, "tools/call", params);

    const stream = follow(response);
    await expect.poll(() => stream.of("dropped")).toHaveLength(1);
    expect(stream.text.length).toBeLessThan(1_100_000);
    expect(stream.of("call").length + stream.of("dropped")[0].calls).toBe(1000);
    expect(stream.of("callStart").length + stream.of("call").length + stream.of("dropped")[0].events).toBe(2000);
  });

  it("watches calls only while somebody reads", async () => {
    const { gateway, service, open } = inProcess();
    expect((await open("HEAD")).status).toBe(200);
    expect(gateway.services.events.isWanted("call")).toBe(false);
    const url = new URL("/v1/events", await service.listen("127.0.0.1", 0));
    for (const _round of [1, 2]) {
      const leaving = new AbortController();
      const streams = [
        await fetch(url, { headers, signal: leaving.signal }),
        await fetch(url, { headers, signal: leaving.signal }),
      ].map(follow);
      await expect.poll(() => streams.map((stream) => stream.of("servers").length)).toEqual([1, 1]);
      expect(gateway.services.events.isWanted("call")).toBe(true);
      leaving.abort();
      await expect.poll(() => gateway.services.events.isWanted("call")).toBe(false);
    }
  });

  it("sends keep-alives", async () => {
    const { open } = inProcess();
    vi.useFakeTimers({ toFake: ["setInterval", "clearInterval"] });
    onTestFinished(() => void vi.useRealTimers());
    const reader = (await open()).body.getReader();
    await reader.read();
    vi.advanceTimersByTime(15_000);
    expect(String((await reader.read()).value)).toMatch(/^:\n\n/m);
  });

  it("has a bounded number of readers, and none after it has closed", async () => {
    const { service, open } = inProcess();
    for (let count = 0; count < 64; count++) await (await open()).body.getReader().read();
    expect((await open()).status).toBe(429);
    await service.close(0);
    expect((await open()).status).toBe(503);
  });
});
