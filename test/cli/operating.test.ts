import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import { expect, onTestFinished, test, vi } from "vitest";
import { Audit } from "../../src/store/audit.js";
import { announce } from "../../src/store/run-records.js";
import { createLog } from "../../src/telemetry/log.js";
import { developer, isRunning, world } from "../support/gateway.js";

const RUN = "developer__execute_command";
const ASKS = { mcpServers: { developer }, policy: { commands: { ask: ["touch"], deny: ["id"] } } };

/** An agent on `connect`'s background gateway, and a terminal beside it. */
async function desk() {
  const w = world();
  const config = w.config(ASKS);
  const agent = await w.connect(config, { cwd: w.a, answer: () => new Promise(() => {}) });
  const workgate = (...args: string[]) => w.run([...args, "--config", config], { env: { BROWSER: "true" } });
  const listing = async (...args: string[]) => JSON.parse((await workgate(...args, "--json")).stdout);
  function start(...args: string[]) {
    const child = w.launch([...args, "--config", config]);
    let shown = "";
    child.stdout.on("data", (chunk) => (shown += chunk));
    const shows = (text: string | RegExp) => expect.poll(() => shown).toMatch(text);
    return { child, shows, text: () => shown };
  }
  return { ...w, config, agent, workgate, listing, start };
}

test("a held call is answered by the start of its id, with a reason and a name", async () => {
  const { agent, workgate, listing } = await desk();
  const call = agent.call(RUN, { command: "touch x" });
  const { id } = await vi.waitUntil(async () => (await listing("approvals")).approvals[0], { timeout: 30_000 });
  expect((await workgate("approvals")).stdout).toMatch(/Agent +test\n[^]*Answer by +\d\d:\d\d:\d\d, in \d+ s/);
  await workgate("approvals", id.slice(0, 4), "--deny", "--reason", "use a branch", "--by", "ada");
  expect(await call).toMatchObject({ code: "approval_denied", text: expect.stringContaining("use a branch") });
  await expect.poll(async () => (await workgate("audit")).stdout).toContain('Refused by ada: "use a branch"');
});

test("--watch asks about each call, and says when one has gone", async () => {
  const { agent, start, has } = await desk();
  const { child, shows } = start("approvals", "--watch");
  await shows("Watching");
  void agent.call(RUN, { command: "touch gone" }, { id: "first", session: "other" });
  await shows(/touch gone[^]*Approve\?/);
  await agent.notify("notifications/cancelled", { requestId: "first" });
  await shows(/no longer waits.*The agent cancelled it/);

  const second = agent.call(RUN, { command: "touch x" });
  await shows(/touch x[^]*Approve\?/);
  child.stdin.write("r\n");
  expect([(await second).code, (await agent.call(RUN, { command: "touch y" })).code]).toEqual(["ok", "ok"]);
  child.stdin.end();
  expect([await child.exited, has("projects/a/gone")]).toEqual([0, false]);
});

test("a session is shown with its processes, and ended with them", async () => {
  const { agent, workgate, listing, a } = await desk();
  await agent.call(RUN, { command: "sleep 986", background: true }, { session: "window-one" });
  expect((await workgate("sessions")).stdout).toMatch(new RegExp(`^window-one +test +yes +1 process +- +${a}$`, "m"));
  expect((await workgate("sessions", "window")).stdout).toMatch(/^Process +\d+ sleep 986$/m);
  const [{ pid }] = (await listing("sessions", "window-one")).processes;
  expect((await workgate("sessions", "win", "--end")).status).toBe(1);
  expect((await workgate("sessions", "window-one", "--end")).stdout).toContain("Ended window-one");
  expect(isRunning(pid)).toBe(false);
});

test("the start of a name will do although two profiles have a session of that name", async () => {
  const w = world();
  const { url, agent } = await w.serve({ ...ASKS, profiles: { other: {} } });
  for (const query of [{ session: "twins" }, { session: "twins", profile: "other" }])
    await (await agent({ query })).call(RUN, { command: "id" }, { dir: w.a });
  expect((await w.run(["sessions", "twin", "--end", "--url", url])).stdout).toContain("Ended twins");
  expect((await w.run(["sessions", "--url", url])).stdout).not.toContain("twins");
});

test("audit --follow takes the start of the id of a session that has no line yet", async () => {
  const { agent, start, a } = await desk();
  const { child, shows, text } = start("audit", "--follow", "--session", "window");
  await expect.poll(() => child.log).toContain("Waiting for calls");
  await agent.call(RUN, { command: "id 1" }, { session: "other", dir: a });
  await agent.call(RUN, { command: "id 2" }, { session: "window-one", dir: a });
  await shows("id 2");
  expect(text()).not.toContain("id 1");
});

test("open serves the background gateway's page on loopback, behind its token", async () => {
  const { workgate, write, config } = await desk();
  const link = new URL((await workgate("open")).stdout.trim().split("\n").at(-1));
  const location = (await fetch(link, { redirect: "manual" })).headers.get("location");
  const authorization = `Bearer ${location.replace("./#token=", "")}`;
  const statusOf = async (route: string, headers = {}) => (await fetch(new URL(route, link), { headers })).status;
  expect(link.hostname).toBe("127.0.0.1");
  expect([
    await statusOf("/"),
    await statusOf("/v1/sessions"),
    await statusOf("/v1/sessions", { authorization }),
  ]).toEqual([200, 401, 200]);

  write(config, '{"mcpServrs": {}}');
  await expect.poll(async () => (await workgate("status")).stdout).toMatch(/not applied[^]*mcpServrs/);
});

test("a gateway from before an upgrade is named, and hides no other's sessions", async () => {
  const { agent, workgate, stateDir, config } = await desk();
  await agent.call(RUN, { command: "true" }, { session: "current" });
  const old = http.createServer(({ url }, response) =>
    url.startsWith("/v1/sessions") ? response.end('{"sessions":[{"id":"old"}]}') : response.writeHead(404).end(),
  );
  await once(old.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void old.close());
  const url = `http://127.0.0.1:${old.address().port}/mcp`;
  const withdraw = await announce(stateDir, "old", { configFile: config, url });
  const { status, stdout, stderr } = await workgate("sessions").finally(withdraw);
  expect([status, stdout, stderr]).toEqual([
    0,
    expect.stringContaining("current"),
    expect.stringContaining("is not this version of workgate. Restart it."),
  ]);
});

test("audit --follow hears of a gateway's calls over HTTP", async () => {
  const w = world();
  const { url, pinned } = await w.serve(ASKS);
  const agent = await pinned({ workingDir: w.a });
  await agent.call(RUN, { command: "id before" });
  const child = w.launch(["audit", "--follow", "--url", url]);
  let shown = "";
  child.stdout.on("data", (chunk) => (shown += chunk));
  await expect.poll(() => shown).toContain("id before");
  await agent.call(RUN, { command: "id après" });
  await expect.poll(() => shown).toContain("id après");
});

test("audit filters, counts and follows", async () => {
  const { agent, listing, start, a, b, link } = await desk();
  const run = (command: string, session: string, dir: string) => agent.call(RUN, { command }, { session, dir });
  await run("id 1", "one", a);
  await run("id 2", "two", b);
  await run("id 3", "one", b);
  const commands = async (...args: string[]) => (await listing("audit", ...args)).entries.map(({ command }) => command);
  await expect.poll(() => commands("--session", "one")).toEqual(["id 1", "id 3"]);
  expect(await commands("--session", "tw")).toEqual(["id 2"]);
  expect(await commands("--dir", link("to-b", b), "--count", "1")).toEqual(["id 3"]);

  const { shows, text } = start("audit", "--follow", "--json", "--dir", a);
  const table = start("audit", "--follow", "--session", "one");
  await Promise.all([shows("id 1"), table.shows("id 3")]);
  await run("id 4", "one", b);
  await run("id 5", "one", a);
  await shows("id 5");
  expect(
    text()
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line).command),
  ).toEqual(["id 1", "id 5"]);
  await table.shows("id 5");
  const [headings, ...rows] = table.text().trim().split("\n");
  expect(rows.map((row) => row.indexOf(RUN))).toEqual(Array(4).fill(headings.indexOf("TOOL")));
});

test("following the audit loses nothing when its file is rotated, or a line is half written", () => {
  const { stateDir, write, at } = world();
  const current = at("state/audit/current.jsonl");
  const news = new Audit(stateDir, createLog()).tail();
  const tools = () => news().map(({ tool }) => tool);
  expect(tools()).toEqual([]);
  write(current, '{"tool":"a"}\n{"tool":');
  expect(tools()).toEqual(["a"]);
  fs.appendFileSync(current, '"b"}\n');
  fs.renameSync(current, at("state/audit/1.jsonl"));
  write(current, '{"tool":"c"}\n');
  expect([tools(), tools()]).toEqual([["b", "c"], []]);
});
