import { spawnSync } from "node:child_process";
import fs from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { Daemon } from "../../src/daemon/host.js";
import { dial } from "../../src/daemon/wire.js";
import { resolveConfig } from "../../src/config/load.js";
import { Gateway } from "../../src/gateway.js";
import { ensurePrivateDirectory } from "../../src/store/files.js";
import { readRecord, runDirectory, runningGateways } from "../../src/store/run-records.js";
import { BIN, developer, isRunning, mirror, world } from "../support/gateway.js";
import { sleepers, uniqueSeconds } from "../support/processes.js";

const m = mirror();

test("racing agents share one gateway, even where the state directory is too long for a socket's path", async () => {
  const w = world();
  const env = { WORKGATE_STATE_DIR: w.at("s".repeat(120)) };
  const config = w.config({ mcpServers: { m } });
  const directories = [1, 2, 3, 4].map((index) => w.dir(`projects/${index}`));
  const agents = await Promise.all(
    directories.map((cwd, index) => w.connect(config, { cwd, env, modern: index % 2 === 0 })),
  );
  const seen = await Promise.all(agents.map(async (agent) => (await agent.call("m__inspect")).json));
  expect(seen.map(({ params }) => params._meta["agent-working-dir"])).toEqual(directories);
  expect([new Set(seen.map(({ pid }) => pid)).size, runningGateways(env.WORKGATE_STATE_DIR).length]).toEqual([1, 1]);
  expect((await w.run(["status", "--config", config], { env })).stdout).toMatch(/^m +running/m);
});

test("commands and a session's own instances get the connecting process's environment", async () => {
  const w = world();
  const config = w.config({ mcpServers: { developer, m: mirror({}, { scope: "session", inheritEnv: ["WHO"] }) } });
  for (const WHO of ["first", "second"]) {
    const agent = await w.connect(config, { cwd: w.a, env: { WHO } });
    const { stdout } = (await agent.call("developer__execute_command", { command: "echo $WHO" })).data;
    expect([stdout.trim(), (await agent.call("m__inspect")).json.env.WHO]).toEqual([WHO, WHO]);
  }
  expect(runningGateways(w.stateDir)).toHaveLength(1);
});

test("other values of the configuration's variables get another gateway, and stop ends both", async () => {
  const w = world();
  const config = w.config({ mcpServers: { m: mirror({}, { env: { KEY: "${KEY}" } }) } });
  const seen = await Promise.all(
    ["one", "two"].map(async (KEY) => (await (await w.connect(config, { env: { KEY } })).call("m__inspect")).json),
  );
  expect(seen.map(({ env }) => env.KEY)).toEqual(["one", "two"]);
  fs.writeFileSync(config, "{ broken");
  expect(await w.run(["stop", "--config", config])).toMatchObject({
    status: 0,
    stdout: "Stopped 2 background gateways.\n",
  });
  expect([seen.map(({ pid }) => isRunning(pid)), runningGateways(w.stateDir)]).toEqual([[false, false], []]);
});

test("when the gateway dies, a call in flight fails once, and the next works where the session had moved to", async () => {
  const w = world();
  const sub = w.dir("projects/a/sub");
  const agent = await w.connect(
    { mcpServers: { m: mirror({ journal: w.journal }) } },
    { roots: [w.a], answer: () => ({ action: "decline" }) },
  );
  const kill = () => process.kill(runningGateways(w.stateDir)[0].pid, "SIGKILL");
  await agent.call("set_current_directory", { path: sub });
  await agent.request("resources/subscribe", { uri: "note:today" });
  const before = (await agent.call("m__inspect")).json.params._meta;
  const held = agent.call("m__hold");
  await expect.poll(() => w.received("tools/call")).toHaveLength(2);
  kill();
  expect((await held).code).toBe("server_unavailable");
  expect((await agent.call("m__inspect")).json.params._meta).toEqual(before);

  kill();
  expect(await agent.directory()).toBe(sub);
  const request = { method: "elicitation/create", params: { message: "Still there?" } };
  expect((await agent.call("m__ask", { request })).json.result).toEqual({ action: "decline" });
  await expect.poll(() => w.received("resources/subscribe")).toHaveLength(3);
  expect([w.received("tools/call").filter(({ params }) => params.name === "hold").length, agent.unclaimed]).toEqual([
    1,
    [],
  ]);
  expect(fs.readdirSync(runDirectory(w.stateDir)).filter((name) => name.endsWith(".sock"))).toHaveLength(1);
});

test("a bad configuration or profile is reported as stdio would", async () => {
  const w = world();
  const typo = await w.run(["connect", "--config", w.config({ polcy: {} })]);
  expect(typo).toMatchObject({ status: 2, stdout: "", stderr: expect.stringMatching(/polcy[^]*policy/) });
  const config = w.config({ mcpServers: {} });
  await w.connect(config);
  expect(await w.run(["connect", "--config", config, "--profile", "x"])).toMatchObject({
    status: 2,
    stderr: expect.stringContaining("no profile"),
  });
});

test("a script that writes its requests and closes its input gets its answers", async () => {
  const w = world();
  const config = w.config({ mcpServers: {} });
  await w.connect(config);
  const input = '#\n{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"get_current_directory"}}';
  for (const command of ["stdio", "connect"]) {
    const { status, stdout } = await w.run([command, "--config", config], { cwd: w.a, input });
    const [junk, answer] = stdout
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line));
    expect([status, junk.error.code, answer.result.structuredContent.workingDir]).toEqual([0, -32700, w.a]);
  }
});

test("the socket wants its token, and the gateway ends once it has been alone for long enough", async () => {
  const w = world();
  const launchedIn = process.cwd();
  ensurePrivateDirectory(runDirectory(w.stateDir));
  process.chdir(runDirectory(w.stateDir));
  const host = new Daemon(
    new Gateway(resolveConfig({ mcpServers: {}, stateDir: w.stateDir }, { baseDir: w.base }), { logLevel: "silent" }),
    50,
  );
  try {
    await host.listen("test");
    const record = readRecord(w.stateDir, "test");
    expect(await dial(w.stateDir, { ...record, token: "wrong" }, { origin: {} })).toBeUndefined();
    const link = await dial(w.stateDir, record, { origin: {} });
    expect(link.welcome).toHaveProperty("messageBytes");
    link.socket.destroy();
    await host.unwanted;
  } finally {
    await host.close();
    process.chdir(launchedIn);
  }
  expect(readRecord(w.stateDir, "test")).toBeUndefined();
});

test("after an edit that brings in a variable, each agent's servers get that agent's value", async () => {
  const w = world();
  const config = w.config({ mcpServers: {} });
  const first = await w.connect(config, { cwd: w.a, env: { KEY: "one" } });
  const second = await w.connect(config, { cwd: w.b, env: { KEY: "two" } });
  const sub = w.dir("projects/b/sub");
  await second.call("set_current_directory", { path: sub });
  second.heard.length = 0;
  fs.writeFileSync(config, JSON.stringify({ mcpServers: { m: mirror({}, { env: { KEY: "${KEY}" } }) } }));
  await expect.poll(() => second.heardOf("notifications/tools/list_changed")).not.toEqual([]);
  const keyOf = async (agent) => (await agent.call("m__inspect")).json.env.KEY;
  expect([await keyOf(first), await keyOf(second), await second.directory()]).toEqual(["one", "two", sub]);
});

test("stop ends only its own configuration's gateway, also once the file has gone", async () => {
  const w = world();
  const [mine, other] = [w.config({ mcpServers: {} }), w.config({ mcpServers: {} })];
  await Promise.all([w.connect(mine), w.connect(other)]);
  fs.rmSync(mine);
  expect((await w.run(["stop", "--config", mine])).stdout).toBe("Stopped 1 background gateway.\n");
  expect(runningGateways(w.stateDir)).toMatchObject([{ configFile: other }]);
  expect(await w.run(["stop", "--config", mine])).toMatchObject({
    status: 2,
    stderr: expect.stringContaining("exist"),
  });
});

test("stop ends a gateway that is stuck, and its agent carries on", async () => {
  const w = world();
  const config = w.config({ mcpServers: { m } });
  const agent = await w.connect(config, { cwd: w.a });
  const [{ pid }] = runningGateways(w.stateDir);
  onTestFinished(() => {
    if (isRunning(pid)) process.kill(pid, "SIGCONT");
  });
  process.kill(pid, "SIGSTOP");
  expect((await w.run(["stop", "--config", config])).stdout).toBe("Stopped 1 background gateway.\n");
  expect(await agent.directory()).toBe(w.a);
}, 60_000);

test("the commands of an agent that is killed end, and the others' go on", async () => {
  const w = world();
  const config = w.config({ mcpServers: { developer } });
  const [doomed, other] = [await w.connect(config, { cwd: w.a }), await w.connect(config, { cwd: w.b })];
  const [ending, staying] = [uniqueSeconds(), uniqueSeconds()];
  void doomed.call("developer__execute_command", { command: `sleep ${ending}` });
  void other.call("developer__execute_command", { command: `sleep ${staying}` });
  const counts = () => [ending, staying].map(sleepers);
  await expect.poll(counts).toEqual([1, 1]);
  await doomed.child.crash();
  await expect.poll(counts).toEqual([0, 1]);
  await other.child.crash();
});

test("a configuration in the launch directory is mentioned, and not used", async () => {
  const w = world();
  onTestFinished(() => void spawnSync(process.execPath, [BIN, "stop"], { env: w.env }));
  w.write("projects/a/gateway.config.json", JSON.stringify({ mcpServers: { m } }));
  const agent = await w.stdio(undefined, { command: "connect", cwd: w.a });
  expect(await agent.toolNames()).not.toContain("m__inspect");
  expect(agent.child.log).toMatch(/gateway.config.json is not used.*--config/);
});

test("a relative state directory is still the same one when the gateway has to be started again", async () => {
  const w = world();
  const env = { WORKGATE_STATE_DIR: "state" };
  const config = w.config({ mcpServers: { m } });
  onTestFinished(() => void spawnSync(process.execPath, [BIN, "stop", "--config", config], { env: w.env }));
  const agent = await w.stdio(config, { command: "connect", cwd: w.base, env });
  // A gateway that dies while the end of the handshake is on its way may take the next call with it.
  await agent.request("ping");
  const [{ pid }] = runningGateways(w.stateDir);
  process.kill(pid, "SIGKILL");
  await agent.directory();
  expect(runningGateways(w.stateDir)).toMatchObject([{ pid: expect.toSatisfy((next) => next !== pid) }]);
});

test("stop finds a gateway under another spelling of its configuration, and old logs are cleared away", async () => {
  const w = world();
  fs.utimesSync(w.write("state/run/old.log", "…"), 0, 0);
  w.write("state/run/recent.log", "…");
  await w.connect({ mcpServers: {} });
  expect([w.has("state/run/old.log"), w.has("state/run/recent.log")]).toEqual([false, true]);
  w.link("alias", w.at("config"));
  expect((await w.run(["stop", "--config", w.at("alias/1.json")])).stdout).toBe("Stopped 1 background gateway.\n");
});

test("when the gateway dies, calls that were still waiting are told that they did not run", async () => {
  const w = world();
  const mcpServers = { m: mirror({ journal: w.journal }, { concurrency: 1 }) };
  let asked = 0;
  const answer = ({ params }) => (
    asked++, params.message.includes("m__hold") ? { action: "accept" } : new Promise(() => {})
  );
  const agent = await w.connect(
    { mcpServers, policy: { tools: { ask: ["m__hold", "m__touch"] } } },
    { cwd: w.a, answer },
  );
  const approvedAndRunning = agent.call("m__hold");
  await expect.poll(() => w.received("tools/call")).toHaveLength(1);
  const waiting = [agent.call("m__inspect"), agent.call("m__touch")];
  await expect.poll(() => asked).toBe(2);
  await agent.request("ping");
  process.kill(runningGateways(w.stateDir)[0].pid, "SIGKILL");
  expect((await approvedAndRunning).text).toContain("may or may not");
  for (const call of waiting) expect((await call).text).toContain("did not run");
});
