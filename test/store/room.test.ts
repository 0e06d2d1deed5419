// Room under limits.sessions is made by dropping finished chats, and a long list of sessions is read once.
import fs from "node:fs";
import { expect, test, vi } from "vitest";
import { FileStore } from "../../dist/store/file-store.js";
import { addressOf } from "../../src/session/record.js";
import { mirror } from "../support/gateway.js";
import { inProcessWorld } from "../support/in-process.js";

const HOUR = 3600_000;

function store(w, id: string, hoursAgo: number, more = {}) {
  const usedAt = Date.now() - hoursAgo * HOUR;
  const record = { version: 1, id, createdAt: usedAt, usedAt, reported: w.a, ...more };
  w.write(`state/sessions/${addressOf(id)}.json`, JSON.stringify(record));
}

test("new sessions replace the longest unused chats, and never one that holds more or is in use", async () => {
  const w = inProcessWorld();
  const kept = {
    pinned: { host: { tokenHash: "0", root: w.a } },
    moved: { move: { workingDir: w.b, root: w.b, over: w.a } },
    blocking: { blockedCommands: ["rm"] },
    narrowed: { allowedDirectories: [] },
    terminal: { terminals: [{ name: "t", server: "developer", gateway: "g", owner: "o" }] },
  };
  for (const [id, more] of Object.entries(kept)) store(w, id, 100, more);
  for (const [id, hoursAgo] of Object.entries({ back: 50, oldest: 40, older: 30, old: 20, recent: 10 }))
    store(w, id, hoursAgo);
  const { api, agent } = await w.serve({ mcpServers: { m: mirror() }, limits: { sessions: 10 } });
  const caller = await agent({ modern: true });
  const call = async (session: string) => (await caller.call("m__inspect", {}, { session, dir: w.a })).code;
  const others = async () =>
    (await api("GET", "/v1/sessions")).body.sessions
      .map(({ id }) => id)
      .filter((id) => !(id in kept))
      .sort();

  expect([await call("back"), await call("a")]).toEqual(["ok", "ok"]);
  expect(await others()).toEqual(["a", "back", "old", "older", "recent"]);
  const create = async (id: string) => (await api("POST", "/v1/sessions", { workingDir: w.a, id })).status;
  expect(await Promise.all([call("b"), create("c")])).toEqual(["ok", 201]);
  expect(await others()).toEqual(["a", "b", "back", "c", "recent"]);
  expect([await call("d"), await call("e")]).toEqual(["ok", "busy"]);
  expect(fs.readdirSync(`${w.stateDir}/sessions`)).toHaveLength(10);
  for (const id of Object.keys(kept)) expect(w.has(`state/sessions/${addressOf(id)}.json`)).toBe(true);
});

test("paging reads the store's keys once, leaves out what is deleted meanwhile, and can repeat a page", async () => {
  const w = inProcessWorld();
  const ids = Array.from({ length: 25 }, (_, index) => `s${index}`).sort((a, b) =>
    addressOf(a) < addressOf(b) ? -1 : 1,
  );
  for (const id of ids) store(w, id, 1);
  const { api } = await w.serve({ mcpServers: {} });
  const keys = vi.spyOn(FileStore.prototype, "keys");
  const page = async (cursor = "") => (await api("GET", `/v1/sessions?limit=10&cursor=${cursor}`)).body;
  const first = await page();
  await api("DELETE", `/v1/sessions/${ids[10]}`);
  const second = await page(first.nextCursor);
  const third = await page(second.nextCursor);
  expect([first, second, third].flatMap(({ sessions }) => sessions.map(({ id }) => id))).toEqual(ids.toSpliced(10, 1));
  expect(keys).toHaveBeenCalledTimes(1);
  expect(await page(first.nextCursor)).toEqual(second);
  keys.mockRestore();
});
