import { expect, test } from "vitest";
import { isRunning, MIRROR, mirror, world } from "../support/gateway.js";
import { inProcessWorld } from "../support/in-process.js";
import { sleepers, uniqueSeconds } from "../support/processes.js";
import { arrived, inspect, tuneIn } from "../support/relay.js";

/** A mirror server behind a shell line. */
const after = (line: string, entry = {}, settings = {}) => ({
  command: "sh",
  args: ["-c", `${line}\n"$@"`, "sh", process.execPath, MIRROR, JSON.stringify(settings)],
  scope: "shared",
  ...entry,
});

test("a missing, a silent and a noisy server each fail only their own calls, and say why", async () => {
  const seconds = uniqueSeconds();
  const mcpServers = {
    missing: { command: "no-such-program", scope: "shared" },
    silent: after(`sleep ${seconds}`, { startTimeoutSeconds: 0.3 }),
    m: after(`echo 'Listening…'; echo '{"id":1,"level":"info"}'; yes noise | head -n 200000 >&2`),
  };
  const agent = await inProcessWorld().stdio({ mcpServers });
  expect(await agent.toolNames()).toContain("m__echo");
  for (const [server, cause] of Object.entries({
    missing: "'no-such-program' was not found",
    silent: "startTimeoutSeconds",
  })) {
    const { code, text, data } = await agent.call(`${server}__echo`);
    expect([code, text, data]).toEqual(["server_unavailable", expect.stringContaining(cause), undefined]);
  }
  expect((await agent.call("m__echo", { text: "fine" })).text).toBe("fine");
  expect(agent.child.log.split("\n").length).toBeLessThan(2000);
  await expect.poll(() => sleepers(seconds)).toBe(0);
});

test("a server that fails to start is tried with growing delay, and calls get its command and stderr", async () => {
  const w = inProcessWorld();
  const line = `echo >> ${w.at("starts")}; [ -e ${w.at("mended")} ] || { echo "no licence" >&2; exit 3; }`;
  const agent = await w.stdio({ mcpServers: { m: after(line, { protocol: "legacy" }) } }, { modern: true });
  const began = Date.now();
  const failing = async () => {
    const { code, text } = await agent.call("m__echo");
    expect([code, text]).toEqual([
      "server_unavailable",
      expect.stringMatching(/status 3.*Command: sh -c.*stderr:\nno licence$/s),
    ]);
    return w.read("starts").length;
  };
  while ((await failing()) < 4);
  expect(Date.now() - began).toBeGreaterThanOrEqual(250 + 500 + 1000);
  expect(agent.child.log).toMatch(/"stream":"stderr".*no licence/);
  w.write("mended", "");
  await expect.poll(async () => (await agent.call("m__inspect")).code).toBe("ok");
});

test("a crash fails the calls in flight, none is sent again, and the next call gets a new process", async () => {
  const w = inProcessWorld();
  const agent = await w.stdio({ mcpServers: { m: mirror({ journal: w.journal }) } });
  const held = agent.call("m__hold");
  await arrived(w, "tools/call");
  for (const { code, text } of [await agent.call("m__exit", { last: "out of cheese" }), await held])
    expect([code, text]).toEqual([
      "server_unavailable",
      expect.stringMatching(/status 7.*may or may not.*out of cheese/s),
    ]);
  await inspect(agent);
  expect(w.received("tools/call").map(({ params }) => params.name)).toEqual(["hold", "exit", "inspect"]);
});

test("silence times out and is cancelled downstream; progress defers that, up to callSeconds", async () => {
  const w = inProcessWorld();
  const mcpServers = { m: mirror({ journal: w.journal }, { timeoutSeconds: 1 }) };
  const agent = await w.stdio({ mcpServers, limits: { callSeconds: 2.5 } });
  await expect.poll(async () => (await agent.call("m__inspect")).code).toBe("ok");
  const reporting = { method: "notifications/progress", times: 1000, everyMs: 50 };
  const [silent, busy] = await Promise.all([
    agent.call("m__hold"),
    agent.call("m__notify", reporting, { meta: { progressToken: "p" } }),
  ]);
  expect([silent.code, silent.text]).toEqual(["timeout", expect.stringContaining("timeoutSeconds")]);
  expect([busy.code, busy.text]).toEqual(["timeout", expect.stringContaining("callSeconds")]);
  await arrived(w, "notifications/cancelled", 2);
});

test("an idle instance stops with its whole process tree, and a busy one does not", async () => {
  const w = world();
  const seconds = uniqueSeconds();
  const entry = after(
    `trap '' TERM; sleep ${seconds} &`,
    { idleSeconds: 0.2, scope: "directory" },
    { journal: w.journal },
  );
  const agent = await w.stdio({ mcpServers: { m: entry } }, { modern: true });
  const held = agent.call("m__hold", {}, { dir: w.b });
  await arrived(w, "tools/call");
  const { pid } = await inspect(agent, { dir: w.a });
  await expect.poll(() => [isRunning(pid), sleepers(seconds)]).toEqual([false, 1]);
  await agent.call("m__release", {}, { dir: w.b });
  expect((await held).text).toBe("released");
  expect((await inspect(agent, { dir: w.a })).pid).not.toBe(pid);
  await agent.child.crash();
  await expect.poll(() => sleepers(seconds)).toBe(0);
});

test("past maxInstances the longest idle instance stops, and a call waits while all are busy", async () => {
  const w = inProcessWorld();
  const mcpServers = { m: mirror({ journal: w.journal }, { scope: "directory", maxInstances: 2 }) };
  const agent = await w.stdio({ mcpServers }, { modern: true });
  const pidIn = async (dir: string) => (await inspect(agent, { dir })).pid;
  const [a, b] = [await pidIn(w.a), await pidIn(w.b), await pidIn(w.a), await pidIn(w.outside)];
  expect([isRunning(a), isRunning(b)]).toEqual([true, false]);

  for (const dir of [w.a, w.outside]) void agent.call("m__hold", {}, { dir });
  await arrived(w, "tools/call", 6);
  const waiting = pidIn(w.b);
  expect(await pidIn(w.a)).toBe(a);
  await agent.call("m__release", {}, { dir: w.a });
  expect([isRunning(await waiting), isRunning(a)]).toEqual([true, false]);
});

test("an instance with subscribers is the last to make room", async () => {
  const w = inProcessWorld();
  const agent = await w.stdio({ mcpServers: { m: mirror({}, { scope: "directory", maxInstances: 2 }) } }, { cwd: w.a });
  await tuneIn(agent, ["note:today"]);
  for (const dir of [w.b, w.outside]) await inspect(agent, { dir, session: dir });
  await agent.call("m__touch");
  expect(agent.heardOf("notifications/resources/updated")).toHaveLength(1);
});

test("past an instance's concurrency, sessions take turns", async () => {
  const w = inProcessWorld();
  const agent = await w.stdio({ mcpServers: { m: mirror({ journal: w.journal }, { concurrency: 1 }) } });
  for (const session of ["eager", "calm"]) await inspect(agent, { session });
  void agent.call("m__hold", {}, { id: "first" });
  await arrived(w, "tools/call", 3);
  const queued = ["eager", "eager", "eager", "calm"].map((session) => inspect(agent, { session }));
  await agent.call("get_current_directory", {}, { session: "calm" });
  await agent.notify("notifications/cancelled", { requestId: "first" });
  await Promise.all(queued);
  const order = w.received("tools/call").map(({ params }) => params._meta["agent-session-id"]);
  expect(order.slice(3, 5)).toContain("calm");
});

test("a session's own instance ends with its connection", async () => {
  const w = inProcessWorld();
  const agent = await (await w.serve({ mcpServers: { m: mirror({}, { scope: "session" }) } })).agent({
    query: { dir: w.a },
  });
  const { pid } = await inspect(agent);
  await agent.exchange("DELETE");
  await expect.poll(() => isRunning(pid)).toBe(false);
});
