import fs from "node:fs";
import { expect, onTestFinished, test, vi } from "vitest";
import { resolveConfig } from "../../src/config/load.js";
import { Gateway } from "../../src/gateway.js";
import { sweepStores } from "../../src/maintenance.js";
import { Hosting } from "../../src/session/hosting.js";
import { addProject, noteMove } from "../../src/session/notes.js";
import { addressOf } from "../../src/session/record.js";
import { isRunning, mirror, world } from "../support/gateway.js";
import { inProcessWorld } from "../support/in-process.js";
import { hostWorld, inspect } from "../support/library.js";

const DAY_MS = 86_400_000;
const own = { mcpServers: { m: mirror({}, { scope: "session" }) } };

/** Gives a function that puts this process's clock forward. Timers run as usual. */
function clock() {
  const now = Date.now.bind(Date);
  let ahead = 0;
  const spy = vi.spyOn(Date, "now").mockImplementation(() => now() + ahead);
  onTestFinished(() => spy.mockRestore());
  return (ms: number) => (ahead += ms);
}

test("at the end of its time a session goes by itself, with its instance and its file", async () => {
  const { open, a, at } = hostWorld();
  const skip = clock();
  const { sessions } = await open(own);
  const session = await sessions.create({ workingDir: a, id: "s", ttlSeconds: 20, vars: { KEY: "s3cret" } });
  const { pid } = await inspect(session);
  await sessions.update("s", { ttlSeconds: 40 });
  skip(20_000);
  expect((await inspect(session)).pid).toBe(pid);
  skip(20_000);
  await expect.poll(() => [isRunning(pid), fs.readdirSync(at("state/sessions"))]).toEqual([false, []]);
  await expect(session.listTools()).rejects.toMatchObject({ code: "session_required" });
  await expect(sessions.update("s", { ttlSeconds: 300 })).rejects.toMatchObject({ code: "not_found" });
  expect((await sessions.create({ workingDir: a, id: "s" })).expiresAt).toBeNull();
});

test("30 days are counted from the last use", async () => {
  const { open, a, write, has } = hostWorld();
  const skip = clock();
  const { sessions } = await open(own);
  const used = await sessions.create({ workingDir: a });
  const unused = await sessions.create({ workingDir: a, ttlSeconds: 365 * 86_400 });
  write("state/sessions/aa.json.1.tmp", "");
  skip(29 * DAY_MS);
  // The jump brings on a sweep, to which even the draft of a write under way would look 29 days old.
  await expect.poll(() => has("state/sessions/aa.json.1.tmp")).toBe(false);
  await used.callTool("get_current_directory");
  expect((await sessions.list()).sessions).toHaveLength(2);
  skip(2 * DAY_MS);
  await expect(unused.listTools()).rejects.toMatchObject({ code: "session_required" });
  expect((await sessions.list()).sessions).toMatchObject([{ id: used.id }]);
});

test("the sweep deletes what has had its time, and keeps projects that still exist", async () => {
  const { a, b, base, at, write } = hostWorld();
  const skip = clock();
  const gateway = new Gateway(resolveConfig({ mcpServers: {} }, { baseDir: base }));
  onTestFinished(() => gateway.close());
  const counts = () =>
    ["sessions", "moves", "projects", "logins"].map((collection) => fs.readdirSync(at(`state/${collection}`)).length);
  for (const name of ["aa.json", "bb.json.damaged"]) write(`state/logins/${name}`, '{"version":1}');
  for (const ttlSeconds of [60, undefined])
    await new Hosting(gateway.services.sessions, () => gateway.services.config, gateway.services.events).create({
      workingDir: a,
      ttlSeconds,
    });
  await noteMove(gateway.services.sessions.store, a, b);
  await addProject(gateway.services.sessions.store, a, { name: "kept", path: a });
  await addProject(gateway.services.sessions.store, b, { name: "gone", path: `${b}/gone` });
  for (const [days, expected] of [
    [0, [2, 1, 2, 2]],
    [1, [1, 1, 2, 2]],
    [30, [0, 0, 1, 1]],
  ] as const) {
    skip(days * DAY_MS);
    await sweepStores(gateway.services, gateway.services.sessions.store);
    expect(counts()).toEqual(expected);
  }
});

test("an idle stored session is freed, and comes back where it was", async () => {
  const { serve, a, b, dir } = inProcessWorld();
  const { pinned, agent } = await serve({ ...own, limits: { idleSessionSeconds: 0.3 } });
  const agents = [await pinned({ workingDir: a }), await agent({ modern: true, query: { session: "named", dir: b } })];
  for (const [index, each] of agents.entries()) {
    const path = dir(`${[a, b][index]}/sub`);
    await each.call("set_current_directory", { path });
    const { pid } = (await each.call("m__inspect")).json;
    await expect.poll(() => isRunning(pid)).toBe(false);
    expect((await each.call("m__inspect")).json.cwd).toBe(path);
  }
});

test("a session that is still being written counts, though the store is counted again meanwhile", async () => {
  const { a, base, write } = hostWorld();
  const gateway = new Gateway(resolveConfig({ mcpServers: {}, limits: { sessions: 1 } }, { baseDir: base }));
  onTestFinished(() => gateway.close());
  const lock = write(`state/sessions/${addressOf("slow")}.json.lock`, String(process.ppid));
  const updates = vi.spyOn(gateway.services.sessions.store, "update");
  const slow = new Hosting(gateway.services.sessions, () => gateway.services.config, gateway.services.events).create({
    workingDir: a,
    id: "slow",
  });
  await expect.poll(() => updates).toHaveBeenCalled();
  await expect(
    new Hosting(gateway.services.sessions, () => gateway.services.config, gateway.services.events).create({
      workingDir: a,
    }),
  ).rejects.toMatchObject({ code: "busy" });
  fs.rmSync(lock);
  expect((await slow).record.id).toBe("slow");
});

test("limits.sessions holds for every kind, under a race and after a restart, and frees room", async () => {
  const { serve, a } = world();
  const settings = { mcpServers: { m: mirror() }, limits: { sessions: 3 } };
  const first = await serve(settings);
  const made = await Promise.all(
    Array.from({ length: 10 }, () => first.api("POST", "/v1/sessions", { workingDir: a })),
  );
  const [one, two, three, ...more] = made.filter(({ status }) => status === 201).map(({ body }) => body);
  expect([more, made.filter(({ status, body }) => status === 429 && body.error.code === "busy").length]).toEqual([
    [],
    7,
  ]);
  await first.child.crash();

  const { api, agent } = await serve(settings);
  const create = async () => (await api("POST", "/v1/sessions", { workingDir: a })).status;
  const owner = await agent({ modern: true });
  const refused = [
    await owner.call("m__inspect", {}, { session: "named" }),
    await owner.call("m__inspect", {}, { dir: a }),
  ];
  expect([await create(), ...refused.map(({ status }) => status)]).toEqual([429, 429, 429]);
  expect(await (await agent({ token: three.token })).directory()).toBe(a);

  await api("DELETE", `/v1/sessions/${one.id}`);
  expect([await owner.directory({ session: "named", dir: a }), await create()]).toEqual([a, 429]);
  await api("PATCH", `/v1/sessions/${two.id}`, { ttlSeconds: 0.05 });
  await expect.poll(create).toBe(201);
  expect(await create()).toBe(429);
});

test("an unnamed session starts afresh, and is told where the last one of its root had moved to", async () => {
  const { stdio, a, b, dir } = world();
  const path = dir("projects/a/sub");
  const first = await stdio(own, { args: ["--dir", a] });
  await first.call("set_current_directory", { path });
  await first.child.crash();
  const [next, other] = await Promise.all([a, b].map((root) => stdio(own, { args: ["--dir", root] })));
  expect(next.hello.result.instructions).toContain(`moved to ${path}`);
  expect((await next.call("get_current_directory")).data).toMatchObject({ workingDir: a, lastMovedTo: path });
  expect((await other.call("get_current_directory")).wire).not.toContain(path);
});
