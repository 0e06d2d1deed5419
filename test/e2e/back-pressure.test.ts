import { once } from "node:events";
import http from "node:http";
import readline from "node:readline";
import { describe, expect, onTestFinished, test } from "vitest";
import type { WebAgent } from "../support/agent.js";
import { expectAlive, reach, SMALL_HEAP, times } from "../support/endurance.js";
import { developer, mirror, world } from "../support/gateway.js";

const MEGABYTE = 1_000_000;
const line = (message: object) => `${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`;
const progress = (length: number) =>
  line({
    method: "notifications/progress",
    params: { progressToken: "?", progress: 1, message: "x".repeat(length) },
  }).replace('"?"', "TOKEN");
const servers = ({ journal }) => ({ mcpServers: { m: mirror(), u: mirror({ unruly: true, journal }) } });

/** A call reaches this server only once the gateway has taken the last one's result. */
const oneAtATime = ({ journal }) => ({ mcpServers: { m: mirror({ journal }, { concurrency: 1 }) } });

/** Sends a call, and reads no more than the head of its response. */
async function unread(agent: WebAgent, name: string, input: object, accept = "*/*") {
  const headers = { ...agent.headers, "content-type": "application/json", accept };
  const request = http.request(agent.url, { method: "POST", headers, agent: false });
  onTestFinished(() => void request.destroy());
  request.end(line({ id: 1, method: "tools/call", params: { name, arguments: input, _meta: { progressToken: 1 } } }));
  return (await once(request, "response"))[0] as http.IncomingMessage;
}

async function textOf(response: http.IncomingMessage) {
  return Buffer.concat(await response.toArray()).toString();
}

describe("an agent that stops reading", () => {
  test.each(["stdio", "connect"] as const)("on %s gets every result once it reads again", async (way) => {
    const { w, agent, child } = await reach(way, oneAtATime, { env: SMALL_HEAP });
    child.stdout.pause();
    const results = times(200, async () => (await agent.call("m__large", { length: MEGABYTE })).text.length);
    await expect.poll(() => w.received("tools/call").length, { timeout: 40_000 }).toBe(200);
    child.stdout.resume();
    expect(new Set(await results)).toEqual(new Set([MEGABYTE]));
    await expectAlive(agent, child);
  });

  test.each([
    ["with a call in flight", ["m__hold", "m__large"]],
    ["with none in flight", ["m__large"]],
  ])("on connect %s is not read from either, once it is owed very many answers", async (_name, tools) => {
    const { child } = await reach("connect", servers);
    let answers = 0;
    child.stdout.removeAllListeners("data").pause();
    for (const name of tools)
      child.stdin.write(line({ id: name, method: "tools/call", params: { name, arguments: { length: MEGABYTE } } }));
    await expect.poll(() => child.stdout.readableLength).toBeGreaterThan(0);
    const pings = line({ id: 1, method: "ping" }).repeat(1000);
    const sent = { thousands: 0, at: Date.now() };
    const sending = (async () => {
      for (; sent.thousands < 100; sent.thousands++, sent.at = Date.now())
        await new Promise((done) => child.stdin.write(pings, done));
    })();
    await expect.poll(() => sent.thousands >= 50 && Date.now() - sent.at > 1000, { timeout: 40_000 }).toBe(true);
    expect(sent.thousands).toBeLessThan(100);
    // A server that joins late is announced among the answers.
    readline.createInterface({ input: child.stdout }).on("line", (text) => "id" in JSON.parse(text) && answers++);
    await sending;
    await expect.poll(() => answers, { timeout: 40_000 }).toBe(100_001);
  });

  test("JSON responses holds up nobody who shares its server", async () => {
    const w = world();
    const { agent, child } = await w.serve({ mcpServers: { m: mirror() } }, { env: SMALL_HEAP });
    const [stalled, other] = [await agent(), await agent()];
    const responses = await times(40, () => unread(stalled, "m__large", { length: 8 * MEGABYTE }, "application/json"));
    expect((await other.call("m__large", { length: MEGABYTE })).text).toHaveLength(MEGABYTE);
    for (const response of [responses[0], responses[39]])
      expect(JSON.parse(await textOf(response)).result.content[0].text).toHaveLength(8 * MEGABYTE);
    await expectAlive(other, child);
  });

  test("event streams loses progress, and never a result", async () => {
    const w = world();
    const { agent, child, api } = await w.serve(servers(w), { env: SMALL_HEAP });
    const [stalled, other] = [await agent(), await agent()];
    const responses = await times(40, () => unread(stalled, "u__flood", { text: progress(30_000), times: 400 }));
    await expectAlive(other, child);
    const floodsEnded = async () =>
      (await api("GET", "/v1/audit")).body.entries.filter(({ tool }) => tool === "u__flood").length;
    await expect.poll(floodsEnded, { timeout: 50_000 }).toBe(40);
    const events = (await textOf(responses[39])).match(/(?<=^data: ).*/gm).map((data) => JSON.parse(data));
    expect(events.at(-1).result.content[0].text).toBe("flooded");
    expect(events.length).toBeLessThan(400);
  });
});

describe("a server", () => {
  test.each([
    ["stdout with noise", { text: "{\n" }],
    ["stdout with one endless line", { text: "x" }],
    ["stderr", { text: "y\n", stream: "stderr" }],
    ["us with logs", { text: line({ method: "notifications/message", params: { level: "info", data: "x" } }) }],
    ["us with changes of its list", { text: line({ method: "notifications/tools/list_changed" }) }],
    ["us with requests, and reads no answer", { text: line({ id: 1, method: "ping" }), deaf: true }],
  ])("that floods %s does not hold up another's calls", async (_name, flood) => {
    const { agent, child } = await reach("stdio", servers, { env: SMALL_HEAP });
    expect((await agent.call("u__flood", flood)).text).toBe("flooded");
    for (let count = 0; count < 200; count++) await expectAlive(agent, child);
    expect(child.log.split("\n").length).toBeLessThan(10_000);
  });

  test("that stops reading makes calls busy, and gets the rest when it reads again", async () => {
    const { agent, child } = await reach("stdio", servers, { env: SMALL_HEAP });
    const pid = (await agent.call("u__deafen")).json;
    const codes = [];
    const text = "x".repeat(MEGABYTE);
    const calls = times(200, async () => codes.push((await agent.call("u__echo", { text })).code));
    await expectAlive(agent, child);
    expect(new Set(codes)).toEqual(new Set(["busy"]));
    process.kill(pid, "SIGUSR2");
    await calls;
    expect(new Set(codes)).toEqual(new Set(["busy", "ok"]));
    expect((await agent.call("u__echo", { text: "again" })).text).toBe("again");
  });
});

test("other calls are answered while a dense command line is judged, and its verdict holds", async () => {
  const policy = { commands: { deny: ["sudo"], ask: ["git push"] } };
  const { w, agent, child } = await reach("stdio", () => ({ mcpServers: { m: mirror(), developer }, policy }));
  const run = (command: string) => agent.call("developer__execute_command", { command });
  await expectAlive(agent, child);
  expect((await run("true")).code).toBe("ok");

  let verdict;
  const judging = run(`${"a $(b);".repeat(35_000)}sudo id`).then((answer) => (verdict = answer));
  for (let count = 0; count < 10; count++) await expectAlive(agent, child);
  expect(verdict).toBeUndefined();
  expect((await judging).code).toBe("command_not_allowed");

  w.write(`${w.a}/.env`, "secret");
  const padded = async (command: string) => (await run(`${command} #${"x".repeat(10_000)}`)).code;
  expect(await Promise.all(["sudo id", "git push", "cat .env", "true"].map(padded))).toEqual([
    "command_not_allowed",
    "approval_denied",
    "path_excluded",
    "ok",
  ]);
});
