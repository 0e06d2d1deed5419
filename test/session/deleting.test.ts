import { expect, onTestFinished, test, vi } from "vitest";
import { FileStore } from "../../dist/store/file-store.js";
import { isRunning, mirror } from "../support/gateway.js";
import { hostWorld, inspect } from "../support/library.js";

const slowToEnd = { mcpServers: { m: mirror({ stubborn: true }, { scope: "session" }) } };

/** Runs `look` once, between the next change to the store and its caller's hearing of it, as the periodic recheck may. */
function lookAfterNextChange(look: () => Promise<unknown>) {
  const spy = vi.spyOn(FileStore.prototype, "update").mockImplementationOnce(async function (...args) {
    spy.mockRestore();
    const stored = await this.update(...args);
    await look().catch(() => {});
    return stored;
  });
  onTestFinished(() => spy.mockRestore());
}

test.for(["parent", "child"])("deleting waits for a %s that something else began to free first", async (id) => {
  const { open, a } = hostWorld();
  const { sessions } = await open(slowToEnd);
  const parent = await sessions.create({ workingDir: a, id: "parent" });
  const child = await sessions.create({ workingDir: a, id: "child", parent: "parent" });
  const { pid } = await inspect({ parent, child }[id]);
  lookAfterNextChange(() => sessions.get(id));
  await sessions.delete("parent");
  expect(isRunning(pid)).toBe(false);
});

test("of two deletions at once, neither is answered while the session's processes run", async () => {
  const { open, a } = hostWorld();
  const { sessions } = await open(slowToEnd);
  const { pid } = await inspect(await sessions.create({ workingDir: a, id: "s" }));
  const outcome = () =>
    sessions.delete("s").then(
      () => `deleted, running: ${isRunning(pid)}`,
      ({ code }) => `${code}, running: ${isRunning(pid)}`,
    );
  expect((await Promise.all([outcome(), outcome()])).sort()).toEqual([
    "deleted, running: false",
    "not_found, running: false",
  ]);
});

test("deleting waits for an instance that new variables had begun to end", async () => {
  const { open, a } = hostWorld();
  const m = mirror({ stubborn: true }, { scope: "session", env: { KEY: "${session:KEY}" } });
  const { sessions } = await open({ mcpServers: { m } });
  const { pid } = await inspect(await sessions.create({ workingDir: a, id: "s", vars: { KEY: "old" } }));
  await sessions.update("s", { vars: { KEY: "new" } });
  await sessions.delete("s");
  expect(isRunning(pid)).toBe(false);
});

test("deleting waits for a server that was just taken from the session", async () => {
  const { open, a } = hostWorld();
  const { sessions } = await open({ mcpServers: {} });
  const { pid } = await inspect(await sessions.create({ workingDir: a, id: "s", ...slowToEnd }));
  await sessions.update("s", { mcpServers: {} });
  await sessions.delete("s");
  expect(isRunning(pid)).toBe(false);
});

test("deleting waits for the session's instance of a server that a new configuration dropped", async () => {
  const { open, a } = hostWorld();
  const gateway = await open(slowToEnd);
  const { pid } = await inspect(await gateway.sessions.create({ workingDir: a, id: "s" }));
  await gateway.configure({ mcpServers: {} });
  await gateway.sessions.delete("s");
  expect(isRunning(pid)).toBe(false);
});

test("deleting waits for what the session ran before it was moved", async () => {
  const { open, a, b } = hostWorld();
  const { sessions } = await open({ mcpServers: { developer: { builtin: "developer" } }, policy: { sandbox: "off" } });
  const session = await sessions.create({ workingDir: a, id: "s" });
  const started = await session.callTool("developer__execute_command", { command: "trap '' TERM; sleep 60 & echo $!" });
  const pid = Number(started.structuredContent.stdout);
  expect(isRunning(pid)).toBe(true);
  await sessions.update("s", { workingDir: b });
  await sessions.delete("s");
  expect(isRunning(pid)).toBe(false);
});
