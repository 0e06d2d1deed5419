import fs from "node:fs";
import { expect, test } from "vitest";
import { Audit, type AuditEntry } from "../../src/telemetry/audit.js";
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
  for (let index = 0; index < 41; index++) audit.write(entry(`tool ${index}`, { command }));
  expect(fs.readdirSync(at("audit"))).toHaveLength(16);
  expect((await audit.read(4)).map(({ tool }) => tool)).toEqual(["tool 37", "tool 38", "tool 39", "tool 40"]);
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
