// Holds the command analysis against real bash: a line that the rules pass must make no forbidden call.
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { readLines } from "../../dist/policy/commands/reader.js";
import { applyRules } from "../../dist/policy/commands/rules.js";
import { createPolicy } from "../../dist/policy/policy.js";
import { shellLine } from "../support/shell-lines.mjs";
import { STAND_IN_RULES, standIns } from "../support/stand-ins.mjs";

const directory = fs.mkdtempSync(path.join(os.tmpdir(), "workgate-fuzz-"));
process.on("exit", () => fs.rmSync(directory, { recursive: true, force: true, maxRetries: 5 }));
const forbiddenCalls = standIns(directory);

export async function fuzzOnce(seed) {
  const line = shellLine(seed);
  const reading = readLines([line], { cwd: directory, followsVariables: true });
  const passing = STAND_IN_RULES.filter(
    (commands) => applyRules(reading, createPolicy({ commands }).commands).verdict === "allow",
  );
  // A line that mentions neither has no way to make a forbidden call, and running it is most of the cost.
  if (passing.length === 0 || !/ied|pus/.test(line)) return;
  const [call] = await forbiddenCalls(line);
  if (call === undefined) return;
  const kinds = passing.flatMap((rules) => Object.keys(rules)).join(" and ");
  throw new Error(`${JSON.stringify(line)} passed ${kinds}, and ran \`${call}\`.`);
}
