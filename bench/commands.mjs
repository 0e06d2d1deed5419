// What commands cost, through `workgate stdio`: memory under a flood of output, and the time that the sandbox adds.
// It needs Linux with bubblewrap, and a build. It exits with 1 if a figure misses its bound.
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { median, milliseconds } from "./support/measuring.mjs";
import { piped } from "./support/piped.mjs";

const ROUNDS = 200;
const WARM_UP = 20;
const MOST_MIB = 100;
const MOST_ADDED_MS = 10;

const base = fs.realpathSync(fs.mkdtempSync("/var/tmp/workgate-bench-"));
const gateways = [];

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

async function gateway(root, policy) {
  const config = path.join(base, `config${gateways.length}.json`);
  const workspace = { allowedPaths: [path.dirname(root)] };
  fs.writeFileSync(config, JSON.stringify({ mcpServers: { developer: { builtin: "developer" } }, workspace, policy }));
  const env = { ...process.env, WORKGATE_STATE_DIR: path.join(base, "state"), WORKGATE_LOG_LEVEL: "error" };
  const agent = await piped(["stdio", "--config", config, "--dir", root], { env });
  gateways.push(agent);
  const millisecondsFor = (command, ending) =>
    milliseconds(async () => {
      const { stdout } = await agent.call("execute_command", { command });
      if (!stdout.endsWith(ending)) throw new Error(`A wrong answer: ${stdout.slice(-200)}`);
    });
  return { millisecondsFor, mebibytes: agent.mebibytes };
}

function report(label, value, unit, most, detail) {
  if (value > most) process.exitCode = 1;
  console.log(`${label}: ${value.toFixed(1)} ${unit}${value > most ? `, OVER ${most}` : ""} (${detail})`);
}

async function flood(root, sandbox) {
  const { millisecondsFor, mebibytes } = await gateway(root, { sandbox });
  await millisecondsFor("echo ready", "ready\n");
  const before = mebibytes("VmRSS");
  const elapsed = await millisecondsFor("yes 'a line of output' | head -c 1000000000; echo end", "end\n");
  report(
    `1 GB of output, sandbox ${sandbox}`,
    mebibytes("VmHWM") - before,
    "MiB added",
    MOST_MIB,
    `${elapsed.toFixed(0)} ms`,
  );
}

async function overhead(label, root, exclude) {
  const pair = [
    await gateway(root, { sandbox: "off", exclude }),
    await gateway(root, { sandbox: "required", exclude }),
  ];
  const times = [[], []];
  for (let round = 0; round < WARM_UP + ROUNDS; round++) {
    for (const side of [0, 1]) times[side].push(await pair[side].millisecondsFor("echo hi", "hi\n"));
  }
  const [off, on] = times.map((list) => median(list.slice(WARM_UP)));
  const firsts = times.map((list) => list[0].toFixed(0)).join(" and ");
  report(
    label,
    on - off,
    "ms added",
    MOST_ADDED_MS,
    `medians ${off.toFixed(1)} and ${on.toFixed(1)} ms; first command ${firsts} ms`,
  );
}

try {
  console.log(`${os.availableParallelism()} cores of ${os.cpus()[0].model}, Node ${process.versions.node}`);
  const [small, large] = [repository("small", 20, 10), repository("large", 2500, 20)];
  const secrets = { secrets: ["*.key"] };
  for (const sandbox of ["off", "required"]) await flood(small, sandbox);
  await overhead("Sandbox, 200 files", small, {});
  await overhead("Sandbox, 200 files, exclude.secrets", small, secrets);
  await overhead("Sandbox, 50,000 files in 2,500 folders", large, {});
  await overhead("Sandbox, 50,000 files in 2,500 folders, exclude.secrets", large, secrets);
} finally {
  await Promise.all(gateways.map(({ close }) => close()));
  fs.rmSync(base, { recursive: true, force: true });
}
