import fs from "node:fs";
import { describe, expect, it, onTestFinished } from "vitest";
import { z } from "zod";
import { Redis } from "../../src/cluster/redis.js";
import { RedisStore } from "../../src/cluster/redis-store.js";
import { Secrets } from "../../src/cluster/secrets.js";
import { newRecord, SESSIONS } from "../../src/session/record.js";
import { FileStore } from "../../src/store/file-store.js";
import { type Format, NewerFormat } from "../../src/store/store.js";
import { createLog } from "../../src/telemetry/log.js";
import { startRedis } from "../support/cluster.js";
import { lacks } from "../support/needs.js";
import { scratch } from "../support/scratch.js";

const COUNTS: Format<{ version: 1; count: number }> = {
  collection: "counts",
  version: 1,
  schema: z.object({ version: z.literal(1), count: z.number() }),
};
const counted = (count: number) => ({ version: 1 as const, count });
const log = createLog({ level: "silent" });
const noRedis = lacks("redis");

/** Two stores on the same documents, and a way to them that goes through neither. */
const KINDS = {
  async files() {
    const files = scratch();
    return {
      stores: [new FileStore(files.base, log), new FileStore(files.base, log)],
      plant: (key: string, bytes: Buffer) => void files.write(`counts/${key}.json`, bytes),
      raw: (key: string, aside = false) =>
        fs.readFileSync(files.at(`counts/${key}.json${aside ? ".damaged" : ""}`), "utf8"),
    };
  },
  async redis() {
    const server = await startRedis(scratch().base);
    const secrets = new Secrets("a token");
    const connections = [0, 1].map(() => new Redis(server.url, secrets.fingerprint, log));
    onTestFinished(() => connections.forEach((redis) => redis.close()));
    await Promise.all(connections.map((redis) => redis.open()));
    return {
      stores: connections.map((redis) => new RedisStore(redis, secrets, log, async () => true)),
      plant: (key: string, bytes: Buffer) =>
        void server.command(
          "EVAL",
          `redis.call('SET', KEYS[1], string.char(${[...bytes].join()}))`,
          "1",
          `workgate:1:counts:${key}`,
        ),
      raw: (key: string, aside = false) => server.command("GET", `workgate:1:counts:${key}${aside ? ":damaged" : ""}`),
    };
  },
};

for (const [kind, open] of Object.entries(KINDS)) {
  describe.skipIf(kind === "redis" && noRedis)(`a store on ${kind}`, () => {
    it("shows each acknowledged change to another, whatever that one knew", async () => {
      const [one, other] = (await open()).stores;
      expect([await one.ready(), await other.get(COUNTS, "aa")]).toEqual([true, undefined]);
      await one.update(COUNTS, "aa", () => counted(1));
      const known = await other.get(COUNTS, "aa");
      await one.update(COUNTS, "aa", () => counted(2));
      expect([known, await other.get(COUNTS, "aa", known)]).toEqual([counted(1), counted(2)]);
      await one.update(COUNTS, "aa", () => undefined);
      expect([await other.get(COUNTS, "aa", known), await other.keys(COUNTS)]).toEqual([undefined, []]);
    });

    it("loses none of many changes made at once, and keeps one store's in order", async () => {
      const { stores } = await open();
      const add = (index: number) => stores[index % 2].update(COUNTS, "aa", (now) => counted((now?.count ?? 0) + 1));
      await Promise.all(Array.from({ length: 60 }, (_, index) => add(index)));
      await Promise.all(
        [1, 2, 3].map((digit) => stores[0].update(COUNTS, "aa", (now) => counted(now.count * 10 + digit))),
      );
      expect(await stores[1].get(COUNTS, "aa")).toEqual(counted(60_123));
    });

    it("changes nothing when a change throws, and lists each shelf's keys in order", async () => {
      const [store] = (await open()).stores;
      for (const key of ["c0", "0a", "b1"]) await store.update(COUNTS, key, () => counted(1));
      await expect(store.update(COUNTS, "0a", () => JSON.parse("{"))).rejects.toThrow(SyntaxError);
      expect(await store.get(COUNTS, "0a")).toEqual(counted(1));
      expect([await store.keys(COUNTS), await store.keys(SESSIONS)]).toEqual([["0a", "b1", "c0"], []]);
    });

    it("gives a session back with its variables", async () => {
      const [one, other] = (await open()).stores;
      const record = { ...newRecord("s", undefined), host: { tokenHash: "0", root: "/é", vars: { KEY: 'a "☃"' } } };
      await one.update(SESSIONS, "aa", () => record);
      expect(await other.get(SESSIONS, "aa")).toEqual(record);
    });

    it("sets a damaged document aside, and leaves a newer one alone", async () => {
      const { stores, plant, raw } = await open();
      for (const damage of ['{"version":1,"cou', '{"version":1,"count":"x"}', "\xff\xfe", ""]) {
        plant("aa", Buffer.from(damage, "latin1"));
        expect(await stores[0].get(COUNTS, "aa")).toBeUndefined();
        expect(raw("aa", true)).toBe(Buffer.from(damage, "latin1").toString());
      }
      plant("bb", Buffer.from('{"version":2}'));
      await expect(stores[0].get(COUNTS, "bb")).rejects.toThrow(NewerFormat);
      await expect(stores[0].update(COUNTS, "bb", () => undefined)).rejects.toThrow(NewerFormat);
      expect(raw("bb")).toBe('{"version":2}');
    });
  });
}
