import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { expect, test } from "vitest";
import { addressOf } from "../../src/session/record.js";
import { developer, isRunning, mirror } from "../support/gateway.js";
import { inProcessWorld } from "../support/in-process.js";
import { hostWorld, inspect } from "../support/library.js";
import { sandboxIfPossible } from "../support/needs.js";
import { sleepers, uniqueSeconds } from "../support/processes.js";

test.each([false, true])("no claim gets a pinned agent out of its root (modern: %s)", async (modern) => {
  const { serve, a, b, projects, link, dir } = inProcessWorld();
  const { pinned, agent } = await serve({
    mcpServers: { m: mirror() },
    workspace: { allowedPaths: [projects] },
    profiles: { few: { tools: { deny: ["m__echo"] } }, other: {} },
  });
  const query = { session: "two", profile: "other" };
  const one = await pinned({ workingDir: a, id: "one", profile: "few" }, { modern, query, roots: [b] });
  const { _meta } = (await one.call("m__inspect", {}, { session: "two", meta: { threadId: "two" } })).json.params;
  expect(_meta).toMatchObject({ "agent-working-dir": a, "agent-session-id": "one" });
  expect((await one.call("m__echo")).code).toBe(-32602);
  for (const path of [b, projects, `${a}/../b`, link("projects/a/door", b), dir("projects/a-too")]) {
    expect((await one.call("m__inspect", {}, { dir: path })).code).toBe("directory_not_allowed");
    expect((await one.call("set_current_directory", { path })).code).toBe("directory_not_allowed");
  }
  for (const owner of [await agent({ modern }), await agent({ modern, query: { profile: "other" } })])
    expect((await owner.call("m__inspect", {}, { session: "one", dir: b })).code).toBe("session_required");
  expect(await one.directory()).toBe(a);
});

test("a token is not stored, and opens only its own session", async () => {
  const { serve, a, b, stateDir } = inProcessWorld();
  const { pinned, agent } = await serve({ mcpServers: { m: mirror() } });
  const [one, two] = [(await pinned({ workingDir: a })).session.token, (await pinned({ workingDir: b })).session.token];
  const secret = one.slice(-43);
  for (const token of [two.slice(0, -43) + secret, one.slice(0, -1), `${one}A`])
    expect((await (await agent({ modern: true, token })).call("m__inspect")).status).toBe(401);
  expect(() => execFileSync("grep", ["-rqF", "--", secret, stateDir])).toThrow(expect.objectContaining({ status: 1 }));
});

test("a call in flight keeps its directory when the host moves the session", async () => {
  const { open, a, b } = hostWorld();
  const { sessions, approvals } = await open({
    mcpServers: { m: mirror() },
    policy: { tools: { ask: ["m__inspect"] } },
  });
  const session = await sessions.create({ workingDir: a });
  const before = inspect(session);
  await expect.poll(approvals.list).toHaveLength(1);
  await sessions.update(session.id, { workingDir: b });
  const after = inspect(session);
  await expect.poll(approvals.list).toMatchObject([{ workingDir: a }, { workingDir: b }]);
  for (const { id } of await approvals.list()) await approvals.decide(id, true);
  expect([(await before).directory, (await after).directory]).toEqual([a, b]);
});

test("a root that is swapped for a link is refused until it is a directory again", async () => {
  const { open, a, b } = hostWorld();
  const session = await (await open({ mcpServers: { m: mirror() } })).sessions.create({ workingDir: a });
  fs.rmdirSync(a);
  fs.symlinkSync(b, a);
  expect((await session.callTool("m__inspect"))._meta["workgate/error"].code).toBe("directory_invalid");
  fs.unlinkSync(a);
  fs.mkdirSync(a);
  expect((await inspect(session)).directory).toBe(a);
});

test("calls that share a look at their directory each see a swap that came before them", async () => {
  const { open, a, b } = hostWorld();
  const session = await (await open({ mcpServers: { m: mirror({}, { scope: "shared" }) } })).sessions.create({
    workingDir: a,
  });
  const codes = async () =>
    (await Promise.all([1, 2, 3].map(() => session.callTool("m__inspect")))).map(
      (result) => result._meta?.["workgate/error"]?.code,
    );
  const held = session.callTool("m__hold");
  expect(await codes()).toEqual([undefined, undefined, undefined]);
  fs.rmdirSync(a);
  fs.symlinkSync(b, a);
  expect(await codes()).toEqual(["directory_invalid", "directory_invalid", "directory_invalid"]);
  fs.unlinkSync(a);
  fs.mkdirSync(a);
  await session.callTool("m__release");
  await held;
});

test("deleting a session ends its calls, commands and instances, and no other's", async () => {
  const { open, a } = hostWorld();
  const { sessions } = await open({
    mcpServers: { developer, m: mirror({}, { scope: "session" }) },
    policy: sandboxIfPossible(),
  });
  const [one, two] = [await sessions.create({ workingDir: a }), await sessions.create({ workingDir: a })];
  const [ours, theirs, seconds] = [await inspect(one), await inspect(two), uniqueSeconds()];
  const running = one.callTool("developer__execute_command", { command: `sleep ${seconds}` });
  await expect.poll(() => sleepers(seconds)).toBe(1);
  await sessions.delete(one.id);
  expect([isRunning(ours.pid), sleepers(seconds), (await inspect(two)).pid]).toEqual([false, 0, theirs.pid]);
  expect((await running)._meta["workgate/error"].code).toBe("session_required");
});

test("variables reach the session's own instance as they are, and a new value retires it", async () => {
  const { open, a } = hostWorld();
  const { sessions } = await open({
    mcpServers: { m: mirror({}, { scope: "session", env: { KEY: "x-${session:KEY}" } }) },
  });
  const literal = "${HOME} ${session:KEY} $& \n";
  const [one, two] = await Promise.all(
    [literal, "other"].map((KEY) => sessions.create({ workingDir: a, vars: { KEY } })),
  );
  const [first, other] = [await inspect(one), await inspect(two)];
  expect([first.env.KEY, other.env.KEY]).toEqual([`x-${literal}`, "x-other"]);

  await sessions.update(one.id, { vars: { KEY: literal, UNUSED: "1" } });
  await sessions.update(one.id, { ttlSeconds: 600 });
  expect((await inspect(one)).pid).toBe(first.pid);
  await sessions.update(one.id, { vars: { KEY: "new" } });
  await expect.poll(() => isRunning(first.pid)).toBe(false);
  expect([(await inspect(one)).env.KEY, (await inspect(two)).pid]).toEqual(["x-new", other.pid]);

  await sessions.update(one.id, { vars: {} });
  expect((await one.listTools()).filter(({ name }) => name.startsWith("m__"))).toEqual([]);
  await expect(one.callTool("m__inspect")).rejects.toMatchObject({ code: -32602 });
});

test("a variable that its server prints as it dies is not shown or logged", async () => {
  const { serve, a } = inProcessWorld();
  const { pinned, api, child } = await serve({
    mcpServers: { m: mirror({}, { scope: "session", env: { KEY: "${session:KEY}" } }) },
  });
  const agent = await pinned({ workingDir: a, vars: { KEY: "s3cret-value" } });
  const { wire } = await agent.call("m__exit", { last: "rejected s3cret-value" });
  await expect.poll(() => child.log).toContain("rejected");
  const shown = await Promise.all(
    ["servers", "sessions", "audit"].map(async (name) => (await api("GET", `/v1/${name}`)).text),
  );
  expect([wire, child.log, ...shown].join()).not.toContain("s3cret");
});

test("a change or a deletion by one process holds in another", async () => {
  const { serve, a, b } = inProcessWorld();
  const settings = { mcpServers: { m: mirror({}, { scope: "session" }) } };
  const [first, second] = await Promise.all([serve(settings), serve(settings)]);
  const agent = await first.pinned({ workingDir: a, id: "s" }, { modern: false });
  expect(await agent.directory()).toBe(a);
  await second.api("PATCH", "/v1/sessions/s", { workingDir: b });
  expect(await agent.directory()).toBe(b);
  const { pid } = (await agent.call("m__inspect")).json;
  await second.api("DELETE", "/v1/sessions/s");
  await expect.poll(() => isRunning(pid)).toBe(false);
  expect((await agent.call("m__inspect")).status).toBe(401);
});

test("a report that races the host's move does not take the session back to its old root", async () => {
  const w = inProcessWorld();
  const { api, pinned } = await w.serve({ mcpServers: { m: mirror() } });
  const agent = await pinned({ id: "s", workingDir: w.a });
  // While the session's file is locked, the host's change and then the report wait for it, in that order.
  const lock = w.write(`state/sessions/${addressOf("s")}.json.lock`, String(process.pid));
  const patched = api("PATCH", "/v1/sessions/s", { workingDir: w.b });
  await api("GET", "/v1/sessions/s");
  const sub = w.dir("projects/a/sub");
  const raced = agent.directory({ dir: sub });
  await expect.poll(async () => (await api("GET", "/v1/sessions/s")).body.workingDir).toBe(sub);
  fs.rmSync(lock);
  expect([(await patched).status, await raced, await agent.directory()]).toEqual([200, sub, w.b]);
});
