import fs from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { developer, MIRROR, mirror, world } from "../support/gateway.js";
import { lacks } from "../support/needs.js";
import { sleepers, uniqueSeconds } from "../support/processes.js";

const RUN = "developer__execute_command";
const t = { terminalId: "t" };
const settings = { mcpServers: { developer }, policy: { sandbox: "off" } };

function project() {
  const w = world();
  w.dir("projects/a/sub");
  const enter = async (agent, terminal = t) =>
    expect((await agent.call(RUN, { command: "cd sub", ...terminal })).data.workingDir).toBe(`${w.a}/sub`);
  async function expectLoss(agent, reason: RegExp) {
    const { code, text } = await agent.call(RUN, { command: "touch ran", ...t });
    expect([code, text, w.has("projects/a/ran")]).toEqual(["state_lost", expect.stringMatching(reason), false]);
    expect((await agent.call(RUN, { command: "pwd", ...t })).data.stdout).toBe(`${w.a}\n`);
  }
  return { ...w, enter, expectLoss };
}

test("a saved policy and the policy tools leave terminals and dev servers alone, and a restarted server says so", async () => {
  const w = project();
  const config = { ...settings, gateway: { toolsets: ["directory", "policy"] } };
  const file = w.config(config);
  const agent = await w.stdio(file, { cwd: w.a, answer: () => ({ action: "accept", content: {} }) });
  const [kept, blocked] = [uniqueSeconds(), uniqueSeconds()];
  await w.enter(agent);
  for (const seconds of [kept, blocked]) await agent.call(RUN, { command: `sleep ${seconds}`, background: true });
  const policy = { sandbox: "off", tools: { deny: ["test_command"] } };
  fs.writeFileSync(file, JSON.stringify({ ...config, policy, workspace: { allowedPaths: [w.projects] } }));
  await expect.poll(() => agent.toolNames()).not.toContain("test_command");
  await agent.call("add_allowed_directory", { path: w.outside });
  await agent.call("add_blocked_command", { pattern: `sleep ${blocked}` });
  await expect.poll(() => [kept, blocked].map(sleepers)).toEqual([1, 0]);
  expect((await agent.call(RUN, { command: "pwd", ...t })).data.stdout).toBe(`${w.a}/sub\n`);

  fs.writeFileSync(file, JSON.stringify({ ...config, mcpServers: { developer: { ...developer, inheritEnv: ["A"] } } }));
  await expect.poll(() => sleepers(kept)).toBe(0);
  await w.expectLoss(agent, /server 'developer' was restarted/);
});

test("a move and close_terminal are silent", async () => {
  const w = project();
  const agent = await w.stdio({ ...settings, workspace: { allowedPaths: [w.projects] } }, { cwd: w.a });
  const pwd = async () => (await agent.call(RUN, { command: "pwd", ...t })).data.stdout;
  await w.enter(agent);
  await agent.call("developer__close_terminal", t);
  expect(await pwd()).toBe(`${w.a}\n`);
  for (const root of [w.b, w.a]) await agent.call("set_current_directory", { path: root });
  expect(await pwd()).toBe(`${w.a}\n`);
});

test("an idle session is told", async () => {
  const w = project();
  const { pinned } = await w.serve({ ...settings, limits: { idleSessionSeconds: 1 } });
  const agent = await pinned({ workingDir: w.a });
  const seconds = uniqueSeconds();
  await agent.call(RUN, { command: `cd sub; sleep ${seconds} &`, ...t });
  await expect.poll(() => sleepers(seconds)).toBe(1);
  await expect.poll(() => sleepers(seconds)).toBe(0);
  await w.expectLoss(agent, /idleSessionSeconds/);
});

test("sessions that outlive their gateway are told, once for each terminal", async () => {
  const w = project();
  const file = w.config(settings);
  const first = await w.serve(file);
  const pinned = await first.pinned({ workingDir: w.a });
  const options = [
    { modern: true, token: pinned.session.token },
    { modern: true, query: { dir: w.a, session: "named" } },
    { modern: true, query: { dir: w.a } },
  ];
  for (const each of options)
    for (const terminalId of ["t", "typed", "closed"]) await w.enter(await first.agent(each), { terminalId });
  await first.child.crash();
  const second = await w.serve(file);
  for (const each of options) {
    const agent = await second.agent(each);
    expect((await agent.call("developer__read_output", { id: "t" })).text).toMatch(/gone, because the gateway/);
    await w.expectLoss(agent, /the gateway that ran it has stopped/);
    expect((await agent.call("developer__send_input", { terminalId: "typed", input: "ls\n" })).code).toBe("state_lost");
    expect((await agent.call("developer__close_terminal", { terminalId: "closed" })).data.success).toBe(true);
    await w.enter(agent, { terminalId: "closed" });
  }
});

test("an unnamed session behind connect is told when its gateway has gone", async () => {
  const w = project();
  const file = w.config(settings);
  const agent = await w.connect(file, { cwd: w.a });
  await w.enter(agent);
  await w.run(["stop", "--config", file]);
  await w.expectLoss(agent, /the gateway that ran it has stopped/);
});

test.skipIf(lacks("bubblewrap"))(
  "a session's sandboxed server is ended only by a policy that forbids its sandbox",
  async () => {
    const w = world();
    const config = (policy) => ({
      mcpServers: { m: mirror({}, { scope: "session", sandbox: true }) },
      policy: { paths: { readable: [path.dirname(MIRROR), path.join(MIRROR, "../../support")] }, ...policy },
    });
    const file = w.config(config({}));
    const agent = await w.stdio(file, { cwd: w.a });
    const pid = async () => (await agent.call("m__inspect")).json.pid;
    const first = await pid();
    fs.writeFileSync(file, JSON.stringify(config({ tools: { deny: ["m__echo"] } })));
    await expect.poll(() => agent.toolNames()).not.toContain("m__echo");
    expect(await pid()).toBe(first);
    fs.writeFileSync(file, JSON.stringify(config({ readOnly: true })));
    await expect.poll(() => agent.child.log).toContain("policy.readOnly was turned on");
  },
);
