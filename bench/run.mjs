// Usage: npm run bench [-- PART…] [--docs] [--no-peers]. It needs Linux, and exits with 1 if a figure misses its bound.
// A part is a file in this folder whose default export takes a `Report`. Each runs in a process of its own.
import { spawnSync } from "node:child_process";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { base, installPeers, PEERS } from "./support/contenders.mjs";
import { publishChart, publishTables } from "./support/publish.mjs";

const here = (name) => fileURLToPath(new URL(name, import.meta.url));
const WITH_PEERS = ["relay", "start"];
const CHARTED = [...WITH_PEERS, "paths"];
/** This takes long and needs gigabytes of memory, so it runs only when it is named. */
const LONG = ["thousand"];
const files = fs.readdirSync(here(".")).filter((name) => name.endsWith(".mjs") && name !== "run.mjs");
const PARTS = [...new Set([...CHARTED, ...files.map((name) => path.parse(name).name)])];

const { values, positionals } = parseArgs({
  options: { docs: { type: "boolean" }, "no-peers": { type: "boolean" } },
  allowPositionals: true,
});
const unknown = positionals.find((part) => !PARTS.includes(part));
if (unknown) throw new Error(`There is no part '${unknown}'. Choose from ${PARTS.join(", ")}.`);

/** supergateway listens on every interface, so the peers run in a network namespace that has only loopback. */
function loopbackOnly() {
  const namespace = "bwrap --dev-bind / / --unshare-net --die-with-parent".split(" ");
  if (spawnSync(namespace[0], [...namespace.slice(1), "true"]).status !== 0)
    throw new Error("The peers need bubblewrap for a network namespace. Install it, or give --no-peers.");
  return namespace;
}

const machine = `${os.availableParallelism()} cores of ${os.cpus()[0]?.model}, Linux and Node ${process.versions.node}`;
const results = {};
console.log(machine);
for (const part of positionals.length > 0 ? positionals : PARTS.filter((each) => !LONG.includes(each))) {
  const peers = WITH_PEERS.includes(part) && !values["no-peers"] ? Object.keys(PEERS) : [];
  if (peers.length > 0) installPeers();
  const [file, began] = [path.join(base, `${part}.json`), performance.now()];
  const [command, ...args] = [...(peers.length > 0 ? loopbackOnly() : []), process.execPath];
  console.log(`\n== ${part}`);
  if (spawnSync(command, [...args, here("support/part.mjs"), part, file, ...peers], { stdio: "inherit" }).status !== 0)
    process.exitCode = 1;
  if (fs.existsSync(file)) results[part] = JSON.parse(fs.readFileSync(file, "utf8"));
  if (values.docs && results[part]) publishTables(part, results[part], machine);
  console.log(
    `\n${part} ${results[part] ? "took" : "FAILED after"} ${Math.round((performance.now() - began) / 1000)} s.`,
  );
}
if (values.docs && CHARTED.every((part) => results[part])) publishChart(CHARTED.map((part) => results[part]));

for (const [part, { rows }] of Object.entries(results))
  for (const { measure, holds } of rows) if (!holds) console.log(`Missed in ${part}: ${measure}`);
