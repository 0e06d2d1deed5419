import fs from "node:fs";
import { expect, test } from "vitest";
import { Audit } from "../../src/store/audit.js";
import type { AuditEntry } from "../../src/telemetry/audit-entry.js";
import { createLog } from "../../src/telemetry/log.js";
import { scratch } from "../support/scratch.js";

const log = createLog({ level: "silent" });
const entry = (tool: string, rest: Partial<AuditEntry> = {}): AuditEntry => ({
  version: 1,
  time: "2026-01-01T00:00:00.000Z",
  session: "s",
  sessionStart: 1,
  workingDir: null,
  tool,
  decision: "allow",
  code: null,
  durationMs: 1,
  ...rest,
});

test("files are rotated and the oldest go, and reading crosses them", async () => {
  const { base, at } = scratch();
  const audit = new Audit(base, log);
  const command = "x".repeat(4.1 * 2 ** 20);
  for (let index = 0; index < 41; index++) {
    audit.write(entry(`tool ${index}`, { command }));
    await audit.written;
  }
  expect(fs.readdirSync(at("audit"))).toHaveLength(16);
  expect((await audit.read(4)).map(({ tool }) => tool)).toEqual(["tool 37", "tool 38", "tool 39", "tool 40"]);
});

test("each line is in the file before its call can be answered, also when two gateways rotate it", async () => {
  const { base, at } = scratch();
  const gateways = [new Audit(base, log), new Audit(base, log)];
  const lines = () =>
    fs.readdirSync(at("audit")).flatMap((name) => fs.readFileSync(at(`audit/${name}`), "utf8").match(/\n/g) ?? []);
  for (let index = 0; index < 8; index++) {
    gateways[index % 2]?.write(entry("tool", { command: "x".repeat(3 * 2 ** 20) }));
    await gateways[index % 2]?.written;
    expect(lines()).toHaveLength(index + 1);
  }
  expect(fs.readdirSync(at("audit")).length).toBeGreaterThan(1);
});

test("a busy gateway notices that its file was moved away, and goes on in a new one", async () => {
  const { base, at } = scratch();
  const audit = new Audit(base, log);
  let count = 0;
  const writeOne = () => {
    audit.write(entry(`tool ${count++}`));
    return audit.written;
  };
  await writeOne();
  fs.renameSync(at("audit/current.jsonl"), at("audit/1.jsonl"));
  const hasNewFile = () => writeOne().then(() => fs.existsSync(at("audit/current.jsonl")));
  await expect.poll(hasNewFile, { interval: 1 }).toBe(true);
  expect(await audit.read(Infinity)).toHaveLength(count);
});

test("a line that was cut short costs only itself", async () => {
  const { base, write } = scratch();
  write("audit/current.jsonl", `${JSON.stringify(entry("whole"))}\n{"version":1,"ti`);
  const audit = new Audit(base, log);
  audit.write(entry("next"));
  expect((await audit.read(10)).map(({ tool }) => tool)).toEqual(["whole", "next"]);
});

test("a session reads neither another's lines nor those of an earlier one with its id", async () => {
  const audit = new Audit(scratch().base, log);
  const forged = '"session":"s","sessionStart":2,';
  for (const each of [
    entry("earlier"),
    entry("mine", { sessionStart: 2 }),
    entry("other", { session: "t", command: forged }),
  ])
    audit.write(each);
  expect((await audit.read(10, { session: "s", sessionStart: 2 })).map(({ tool }) => tool)).toEqual(["mine"]);
});
