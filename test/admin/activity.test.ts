import { execFileSync } from "node:child_process";
import { expect, test } from "vitest";
import { developer, mirror, OWNER_TOKEN } from "../support/gateway.js";
import { inProcessWorld } from "../support/in-process.js";

const RUN = "developer__execute_command";

test("a session shows its agent, branch, calls and processes, the latest used first", async () => {
  const w = inProcessWorld();
  execFileSync("git", ["init", "-q", "-b", "side/one", w.a]);
  const { api, agent, pinned } = await w.serve({ mcpServers: { developer }, policy: { commands: { ask: ["touch"] } } });
  await pinned({ workingDir: w.b, id: "idle" });
  const client = await agent();
  const as = { session: "busy", dir: w.a };
  await client.call(RUN, { command: "sleep 987 > /dev/null 2>&1 &" }, as);
  const read = async () => (await api("GET", "/v1/sessions/busy")).body;
  await expect.poll(read).toMatchObject({
    agent: "test",
    branch: "side/one",
    connected: false,
    calls: [],
    processes: [{ command: "sleep 987" }],
  });
  await client.openStream();
  expect((await read()).connected).toBe(true);
  void client.call(RUN, { command: "touch x" }, as);
  await expect.poll(async () => (await read()).calls).toMatchObject([{ tool: RUN, command: "touch x", held: true }]);
  expect((await api("GET", "/v1/sessions?sort=used&limit=1")).body.sessions).toMatchObject([{ id: "busy" }]);
  expect((await api("GET", "/v1/sessions/idle")).body).toMatchObject({ agent: null, branch: null, connected: false });
});

test("an agent that names its session only for tool calls is listed once", async () => {
  const w = inProcessWorld();
  const { api, agent } = await w.serve({ mcpServers: { m: mirror() } });
  const counts = () =>
    Promise.all(
      ["", "?sort=used"].map(async (query) => (await api("GET", `/v1/sessions${query}`)).body.sessions.length),
    );
  const client = await agent();
  await client.toolNames();
  expect(await counts()).toEqual([1, 1]);
  await client.call("m__echo", {}, { session: "named", dir: w.a });
  expect(await counts()).toEqual([1, 1]);
  await client.call("m__echo", {}, { dir: w.a });
  expect(await counts()).toEqual([2, 2]);
});

test("a call that is cut off by ending its session is not audited as refused", async () => {
  const w = inProcessWorld();
  const { api, pinned } = await w.serve({ mcpServers: { developer } });
  const answer = (await pinned({ workingDir: w.a, id: "s" })).call(RUN, { command: "touch began; sleep 985" });
  await expect.poll(() => w.has("projects/a/began")).toBe(true);
  await api("DELETE", "/v1/sessions/s");
  await answer;
  expect((await api("GET", "/v1/audit")).body.entries).toMatchObject([{ decision: "allow", code: "session_required" }]);
});

test("a held call whose session is ended is not audited as allowed", async () => {
  const w = inProcessWorld();
  const { api, pinned } = await w.serve({ mcpServers: { developer }, policy: { commands: { ask: ["touch"] } } });
  const answer = (await pinned({ workingDir: w.a, id: "s" })).call(RUN, { command: "touch x" });
  await expect.poll(async () => (await api("GET", "/v1/approvals")).body.approvals).toHaveLength(1);
  await api("DELETE", "/v1/sessions/s");
  await answer;
  expect((await api("GET", "/v1/audit")).body.entries).toMatchObject([
    { decision: "deny", code: "session_required", reason: expect.stringContaining("It did not run") },
  ]);
});

test("a server can be tried and restarted, and one without its program is unavailable", async () => {
  const w = inProcessWorld();
  const late = { command: w.at("late"), scope: "shared" };
  const { api, agent } = await w.serve({ mcpServers: { developer, m: mirror(), late } });
  const post = (route: string) => api("POST", `/v1/servers/${route}`);
  expect((await api("GET", "/v1/servers")).body.servers).toMatchObject([
    { builtin: true },
    { builtin: false, state: "stopped" },
    { state: "unavailable", lastError: expect.stringContaining("was not found") },
  ]);
  expect((await post("late/try")).body).toMatchObject({ state: "failed", tools: null });
  w.write("late", `#!/bin/sh\nexec '${mirror().command}' '${mirror().args[0]}' '{}'\n`, 0o755);
  expect((await post("late/try")).body).toMatchObject({ lastError: null, tools: expect.any(Number) });

  const client = await agent();
  const pid = async () => (await client.call("m__inspect")).json.pid;
  const first = await pid();
  await post("m/try");
  expect(await pid()).toBe(first);
  await post("m/restart");
  expect(await pid()).not.toBe(first);
  expect([(await post("developer/restart")).status, (await post("none/try")).status]).toEqual([409, 404]);
});

test("a configuration that was not applied is shown until one is", async () => {
  const w = inProcessWorld();
  const file = w.config({ mcpServers: {} });
  const { api } = await w.serve(file);
  const state = async () => (await api("GET", "/v1/config")).body;
  w.write(file, '{"mcpServrs": {}}');
  await expect.poll(state).toEqual({ file, error: expect.stringContaining("mcpServrs") });
  w.write(file, '{"mcpServers": {}}');
  await expect.poll(state).toEqual({ file, error: null });
});

test("a sign-in link gives the token once, and only the owner can make one", async () => {
  const { api } = await inProcessWorld().serve({ mcpServers: {} });
  expect((await api("POST", "/v1/sign-in", undefined, null)).status).toBe(401);
  const { url } = (await api("POST", "/v1/sign-in")).body;
  const visit = async () => (await fetch(url, { redirect: "manual" })).headers.get("location");
  expect(url).not.toContain(OWNER_TOKEN);
  expect([await visit(), await visit()]).toEqual([`./#token=${OWNER_TOKEN}`, "./"]);
});
