// Usage: npm run bench [-- PART…] [--chart]. It needs Linux, and exits with 1 if a figure misses its bound.
import { spawnSync } from "node:child_process";
import fs from "node:fs";
import os from "node:os";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { installPeers, PEERS } from "./support/contenders.mjs";
import { Report } from "./support/report.mjs";

const SIDE_BY_SIDE = ["relay", "start", "scale"];
/** These are programs of their own. */
const ALONE = ["files", "commands", "counting", "cluster"];
const { values, positionals } = parseArgs({
  options: { chart: { type: "boolean" }, "no-peers": { type: "boolean" } },
  allowPositionals: true,
});
const parts = positionals.length > 0 ? positionals : [...SIDE_BY_SIDE, ...ALONE];
const unknown = parts.find((part) => ![...SIDE_BY_SIDE, ...ALONE].includes(part));
if (unknown) throw new Error(`There is no part '${unknown}'. Choose from ${[...SIDE_BY_SIDE, ...ALONE].join(", ")}.`);

const node = (args, wrapper = []) => {
  const [command, ...rest] = [...wrapper, process.execPath, ...args];
  if (spawnSync(command, rest, { stdio: "inherit" }).status !== 0) process.exitCode = 1;
};
const onlyLoopback = Object.values(os.networkInterfaces()).every((addresses) =>
  addresses.every(({ internal }) => internal),
);
const compared = parts.filter((part) => SIDE_BY_SIDE.includes(part));
const peers = values["no-peers"] ? [] : Object.keys(PEERS);
if (compared.length > 0 && peers.length > 0) installPeers();

if (compared.length > 0 && peers.length > 0 && !onlyLoopback) {
  // supergateway listens on every interface, so the comparison moves into a network namespace that has only loopback.
  const namespace = "bwrap --dev-bind / / --unshare-net --die-with-parent".split(" ");
  if (spawnSync(namespace[0], [...namespace.slice(1), "true"]).status !== 0)
    throw new Error("The peers need bubblewrap for a network namespace. Install it, or give --no-peers.");
  node([fileURLToPath(import.meta.url), ...compared, ...(values.chart ? ["--chart"] : [])], namespace);
} else if (compared.length > 0) {
  console.log(
    `${os.availableParallelism()} cores of ${os.cpus()[0]?.model}, Linux ${os.release()}, Node ${process.versions.node}`,
  );
  const report = new Report();
  for (const part of compared) await (await import(`./${part}.mjs`)).default(report, peers);
  if (values.chart) fs.writeFileSync(new URL("../docs/performance.svg", import.meta.url), report.chart());
}

for (const part of parts.filter((each) => ALONE.includes(each))) {
  console.log(`\n${part}`);
  node([fileURLToPath(new URL(`${part}.mjs`, import.meta.url))]);
}
