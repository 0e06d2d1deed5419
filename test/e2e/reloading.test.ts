import { spawnSync } from "node:child_process";
import fs from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { followConfig } from "../../src/cli/running.js";
import { loadConfig } from "../../src/config/load.js";
import { Gateway } from "../../src/gateway.js";
import { BIN, developer, isRunning, mirror, world } from "../support/gateway.js";
import { inProcessWorld } from "../support/in-process.js";

test("sessions, calls and unchanged servers carry on, and the rest follows the file", async () => {
  const w = inProcessWorld();
  const servers = { m: mirror(), changed: mirror({ label: "old", journal: w.journal }), developer };
  const file = w.config({ mcpServers: servers, policy: { sandbox: "off" } });
  const save = (config: object | string) =>
    fs.renameSync(w.write("config/next", typeof config === "string" ? config : JSON.stringify(config)), file);
  const agent = await w.stdio(file, { cwd: w.a });
  const inspect = async (server: string) => (await agent.call(`${server}__inspect`)).json;
  const terminals = async () => (await agent.call("developer__list_terminals")).data.terminals.length;
  await agent.call("set_current_directory", { path: w.dir("projects/a/sub") });
  await agent.call("developer__execute_command", { command: "true", terminalId: "t" });
  const [kept, old] = [await inspect("m"), await inspect("changed")];
  void agent.call("changed__hold", {}, { id: "held" });
  await expect.poll(() => w.received("tools/call")).toHaveLength(2);
  agent.heard.length = 0;

  const mcpServers = { ...servers, changed: mirror({ label: "new" }) };
  save({ mcpServers, policy: { sandbox: "off" } });
  await expect.poll(async () => (await inspect("changed")).label).toBe("new");
  expect([(await inspect("m")).pid, await agent.directory(), await terminals(), isRunning(old.pid)]).toEqual([
    kept.pid,
    `${w.a}/sub`,
    1,
    true,
  ]);
  expect(agent.heardOf("notifications/tools/list_changed").length).toBeGreaterThan(0);
  await agent.notify("notifications/cancelled", { requestId: "held" });
  await expect.poll(() => isRunning(old.pid)).toBe(false);

  save({ mcpServers, policy: { sandbox: "off", tools: { deny: ["m__echo"] } } });
  await expect.poll(async () => (await agent.call("m__echo")).code).toBe(-32602);
  expect(await terminals()).toBe(1);
  save('{ "policy": { "tools": { "alow": [] } } }');
  await expect.poll(() => agent.child.log).toMatch(/not reloaded.*alow/);
  expect([(await agent.call("m__echo")).code, (await inspect("m")).pid]).toEqual([-32602, kept.pid]);
});

test("a call whose server is replaced while it starts is told that it was not sent", async () => {
  const w = inProcessWorld();
  const hangsInB = w.write("outside/start", `[ "$PWD" != ${w.b} ] || { cat > ${w.at("started")}; exit; }; exec "$@"`);
  const { command, args } = mirror();
  const file = w.config({ mcpServers: { m: { command: "sh", args: [hangsInB, command, ...args] } } });
  const agent = await w.stdio(file, { cwd: w.a });
  const echo = async (dir: string) => (await agent.call("m__echo", { text: "ran" }, { dir })).text;
  expect(await echo(w.a)).toBe("ran");
  const waiting = echo(w.b);
  await expect.poll(() => w.has("started")).toBe(true);
  fs.writeFileSync(file, JSON.stringify({ mcpServers: { m: mirror() } }));
  expect([await waiting, await echo(w.b)]).toEqual([
    "Server 'm' was stopped before the call was sent. Try again.",
    "ran",
  ]);
});

test("a session whose profile or directory is taken away is refused, not widened", async () => {
  const w = inProcessWorld();
  const file = w.config({ mcpServers: { m: mirror() }, profiles: { narrow: { readOnly: true } } });
  const { pinned } = await w.serve(file);
  const [narrow, elsewhere] = [
    await pinned({ workingDir: w.a, profile: "narrow" }),
    await pinned({ workingDir: w.outside }),
  ];
  fs.writeFileSync(file, JSON.stringify({ mcpServers: { m: mirror() }, workspace: { allowedPaths: [w.projects] } }));
  await expect.poll(async () => (await narrow.call("m__echo", { text: "" })).code).toBe("session_required");
  expect((await elsewhere.call("m__inspect")).code).toBe("directory_not_allowed");
});

const USER_FILE = "home/.config/workgate/gateway.config.json";

test.each(["stdio", "connect"])(
  "%s takes up the user's file when it appears, and keeps it when it goes",
  async (command) => {
    const w = world();
    onTestFinished(() => void spawnSync(process.execPath, [BIN, "stop"], { env: w.env }));
    const agent = await w.stdio(undefined, { command, cwd: w.a });
    expect(await agent.toolNames()).toContain("developer__execute_command");
    const file = w.write(USER_FILE, JSON.stringify({ mcpServers: { m: mirror({}, { pin: true }) } }));
    await expect.poll(() => agent.toolNames()).toContain("m__inspect");
    // The command and the gateway agree on whose pins these are.
    expect((await w.run(["pin", "m"])).stdout).toContain("match their pins");
    expect(fs.readdirSync(`${w.stateDir}/pins`)).toHaveLength(1);

    fs.rmSync(file);
    const logs = () => fs.readdirSync(`${w.stateDir}/run`).filter((name) => name.endsWith(".log"));
    const log = () => (command === "stdio" ? agent.child.log : w.read(`state/run/${logs()[0]}`));
    await expect.poll(log).toMatch(/not reloaded.*has gone/);
    expect(await agent.toolNames()).not.toContain("developer__execute_command");
  },
);

test("a save made while the gateway was starting is not missed", async () => {
  const w = inProcessWorld();
  const file = w.config({ mcpServers: {}, stateDir: w.stateDir });
  const gateway = new Gateway(loadConfig(file), { logLevel: "silent" });
  onTestFinished(() => gateway.close());
  fs.writeFileSync(file, JSON.stringify({ mcpServers: {}, stateDir: w.stateDir, policy: { readOnly: true } }));
  followConfig(gateway, loadConfig);
  expect(gateway.services.config.policy.readOnly).toBe(true);
});

test("a new port waits for the next start, and the log says so", async () => {
  const w = inProcessWorld();
  const file = w.config({ mcpServers: {} });
  const { child, api } = await w.serve(file);
  fs.writeFileSync(file, JSON.stringify({ mcpServers: {}, http: { port: 1 } }));
  await expect.poll(() => child.log).toContain("at the next start");
  expect((await api("GET", "/healthz")).status).toBe(200);
});
