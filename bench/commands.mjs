// What commands cost, through `workgate stdio`: the time of a sandboxed one, and memory under a flood of output.
import { execFileSync, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import fs from "node:fs";
import path from "node:path";
import { base, env, writeConfig } from "./support/contenders.mjs";
import { inTurns, milliseconds } from "./support/measuring.mjs";
import { piped } from "./support/piped.mjs";

const ROUNDS = 200;
const WARM_UP = 100;
const SPAWN = "spawning bash from Node";

function repository(name, folders, filesEach) {
  const root = path.join(base, "src", name);
  for (let folder = 0; folder < folders; folder++) {
    const directory = path.join(root, `package${folder % 50}`, `module${folder}`);
    fs.mkdirSync(directory, { recursive: true });
    for (let file = 0; file < filesEach; file++) fs.writeFileSync(path.join(directory, `file${file}.js`), "");
  }
  fs.writeFileSync(path.join(root, "deploy.key"), "secret");
  execFileSync("git", ["init", "-q", root]);
  return root;
}

function gateway(root, policy) {
  const config = writeConfig(randomUUID(), { developer: { builtin: "developer" } }, { policy });
  return piped(["stdio", "--config", config, "--dir", root], { env });
}

export default async function commands(report) {
  const [small, large] = [repository("small", 20, 10), repository("large", 2500, 20)];
  const gateways = {
    "no sandbox": await gateway(small, { sandbox: "off" }),
    "200 files": await gateway(small, { sandbox: "required" }),
    "50,000 files with secrets": await gateway(large, { sandbox: "required", exclude: { secrets: ["*.key"] } }),
  };
  const subjects = { [SPAWN]: () => once(spawn("bash", ["--norc", "-c", "true"], { env }), "close") };
  for (const [name, { call }] of Object.entries(gateways))
    subjects[name] = () => call("execute_command", { command: "true" });
  report.samples("The first command", "ms", await inTurns(1, subjects, milliseconds));
  await inTurns(WARM_UP, subjects, milliseconds);
  const times = report.samples("Time for `true`", "ms", await inTurns(ROUNDS, subjects, milliseconds));
  report.bound(`Time for a sandboxed \`true\`, against ${SPAWN}`, times["200 files"] / times[SPAWN], 2);
  const added = times["50,000 files with secrets"] - times["no sandbox"];
  report.bound("Time that the sandbox adds to a command, among 50,000 files with secrets", added, 10, "ms");

  for (const [name, where] of [
    ["no sandbox", "without"],
    ["200 files", "in"],
  ]) {
    const { call, mebibytes } = gateways[name];
    const before = mebibytes("VmRSS");
    const { stdout } = await call("execute_command", {
      command: "yes 'a line of output' | head -c 1000000000; echo end",
    });
    if (!stdout.endsWith("end\n")) throw new Error(`A wrong answer: ${stdout.slice(-200)}`);
    report.bound(`Memory added by 1 GB of output ${where} a sandbox`, mebibytes("VmHWM") - before, 100, "MiB");
  }
  await Promise.all(Object.values(gateways).map(({ close }) => close()));
}
