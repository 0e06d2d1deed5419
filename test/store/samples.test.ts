// Each folder in samples is a state directory in that version of the formats. They must open in every release: add to them,
// and never edit them.
import fs from "node:fs";
import { expect, onTestFinished, test, vi } from "vitest";
import { LISTS } from "../../src/outbound/list-cache.js";
import { LOGINS } from "../../src/outbound/remote/oauth/logins.js";
import { storedCaller } from "../../src/session/announcements.js";
import { LAST_MOVES } from "../../src/session/notes.js";
import { usedProfiles } from "../../src/session/used-profiles.js";
import { FileStore } from "../../src/store/file-store.js";
import { readRecord } from "../../src/store/run-records.js";
import { mirror } from "../support/gateway.js";
import { hostWorld, inspect } from "../support/library.js";

const SECRET = "x".repeat(43);
const SESSION_TOKEN = `wg_220274936f0749ec647884557ca414f0_${SECRET}`;

function sample(version = "v1") {
  const place = hostWorld();
  fs.cpSync(new URL(`samples/${version}`, import.meta.url), place.stateDir, { recursive: true });
  vi.stubEnv("WORKGATE_TOKEN", undefined);
  vi.setSystemTime("2026-12-25T12:00:00Z");
  onTestFinished(() => void vi.useRealTimers());
  return place;
}

test("its sessions, projects, pins, audit and owner token work", async () => {
  const server = mirror({}, { pin: true, scope: "session", env: { KEY: "${session:KEY}" } });
  const gateway = await sample().open({ mcpServers: { m: server }, profiles: { reviewer: {} } });
  expect((await gateway.sessions.list()).sessions).toMatchObject([
    { id: "tree-7", pinned: true, root: "/usr", workingDir: "/usr/lib", expiresAt: "2026-12-26T09:52:13.928Z" },
    { id: "named", pinned: false, profile: "reviewer", workingDir: "/usr/share" },
  ]);
  const headers = { authorization: `Bearer wgo1_${SECRET}` };
  const audit = await gateway.fetch(new Request("http://localhost/v1/audit?session=tree-7", { headers }));
  expect((await audit.json()).entries).toMatchObject([{ decision: "allow" }, { code: "directory_not_allowed" }]);

  const session = await gateway.sessions.resume(SESSION_TOKEN);
  expect(await inspect(session)).toMatchObject({ directory: "/usr/lib", env: { KEY: "sample-value" } });
  const { structuredContent } = await session.callTool("get_current_directory");
  expect(structuredContent).toMatchObject({ projects: [{ name: "share", path: "/usr/share" }] });
  // The pin holds another definition of this tool.
  expect((await session.listTools()).map(({ name }) => name)).not.toContain("m__echo");
});

test("a child of version 2 has its parent's settings, and ends with it", async () => {
  const { sessions } = await sample("v2").open({ mcpServers: { m: mirror() } });
  expect(await sessions.get("team")).toMatchObject({ labels: { task: "7" }, servers: ["notes"] });
  const child = await sessions.open("helper");
  expect((await inspect(child)).params._meta).toMatchObject({
    "agent-working-dir": "/usr/lib",
    "example.com/user": "u1",
  });
  await expect(child.callTool("m__echo")).rejects.toMatchObject({ code: -32602 });
  await sessions.delete("team");
  expect((await sessions.list()).sessions).toEqual([]);
});

test("what Claude Code's hook announced is read", async () => {
  const store = new FileStore(sample("v2").stateDir, console);
  expect(await storedCaller(store, {}, "toolu_1")).toMatchObject({ directory: "/usr/lib", isSubagent: true });
});

test("its moves, lists, logins and records of running gateways are read", async () => {
  const { stateDir } = sample();
  const store = new FileStore(stateDir, console);
  const only = async (format) => store.get(format, (await store.keys(format))[0]);
  expect(await only(LAST_MOVES)).toMatchObject({ workingDir: "/usr/share" });
  expect(await usedProfiles(store)).toEqual(["reviewer"]);
  expect(await only(LISTS)).toMatchObject({ hello: { era: "legacy" }, tools: [{ name: "echo" }] });
  expect(await only(LOGINS)).toMatchObject({ tokens: { refresh: "sample-refresh" } });
  expect(readRecord(stateDir, "serve-30187")).toMatchObject({ url: "http://127.0.0.1:7733/mcp" });
});
