import { expect, test } from "vitest";
import { scratch } from "../../support/scratch.js";
import { shellLine } from "../../support/shell-lines.mjs";
import { STAND_IN_RULES, standIns } from "../../support/stand-ins.mjs";
import { judging } from "./judge.js";

const LINES = Array.from({ length: 900 }, (_, seed) => shellLine(seed));

async function compare(commands: object) {
  const { decide } = judging({ commands });
  const forbiddenCalls = standIns(scratch().base);
  const passed = [];
  const refused = [];
  for (const line of LINES) ((await decide(line)).verdict === "allow" ? passed : refused).push(line);
  const offending = async (lines: string[]) => {
    const found = [];
    for (const line of lines) if ((await forbiddenCalls(line)).length > 0) found.push(line);
    return found;
  };
  expect(await offending(passed)).toEqual([]);
  // The stand-ins do record, so the silence above means something.
  expect((await offending(refused.slice(0, 100))).length).toBeGreaterThan(10);
  return passed.length / LINES.length;
}

test("a line that a deny list passes calls nothing denied in real bash, and a third of the lines pass", async () => {
  expect(await compare(STAND_IN_RULES[0])).toBeGreaterThan(1 / 3);
});

test("a line that an allow list passes calls nothing unlisted in real bash", async () => {
  expect(await compare(STAND_IN_RULES[1])).toBeGreaterThan(1 / 6);
});
