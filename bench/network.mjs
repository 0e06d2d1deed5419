// What a session's own network costs, through `workgate stdio`: a first command, and a download through the proxy.
// It needs bubblewrap, curl and openssl.
import { execFileSync } from "node:child_process";
import { randomBytes, randomUUID } from "node:crypto";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import https from "node:https";
import path from "node:path";
import { pipeline } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { readProcessTable, withDescendants } from "../dist/platform/process-table.js";
import { dir as root, env, writeConfig } from "./support/contenders.mjs";
import { inTurns, milliseconds } from "./support/measuring.mjs";
import { piped } from "./support/piped.mjs";

const SERVER = "127.0.0.2";
const [SHARED, OWN] = ["the machine's network", "a network of its own"];
const SESSIONS = 21;
const DOWNLOADS = 9;
const DOWNLOAD_MIB = 512;

const gateways = {};

function gateway(network) {
  const policy = { sandbox: "required", network };
  const config = writeConfig(randomUUID(), { developer: { builtin: "developer" } }, { policy });
  return piped(["stdio", "--config", config, "--dir", root], { env });
}

const processCount = async () => withDescendants(await readProcessTable(), ({ pid }) => pid === process.pid).length;

async function firstCommands(report) {
  const added = { [SHARED]: [], [OWN]: [] };
  const times = await inTurns(SESSIONS, gateways, async ({ request }, name) => {
    const call = { name: "developer__execute_command", arguments: { command: "true" } };
    const before = await processCount();
    const elapsed = await milliseconds(() =>
      request("tools/call", { ...call, _meta: { "agent-session-id": randomUUID() } }),
    );
    await sleep(200);
    added[name].push((await processCount()) - before);
    return elapsed;
  });
  const first = report.samples("A new session's first command", "ms", times);
  report.bound(
    "Time that a network of its own adds to a session's first command",
    first[OWN] - first[SHARED],
    100,
    "ms",
  );
  const kept = report.samples("What the session then keeps", "processes", added);
  report.bound(
    "Processes that an unused network of its own adds to a session",
    kept[OWN] - kept[SHARED],
    0,
    "processes",
  );
}

async function download(report, scheme, create, options) {
  const mebibyte = randomBytes(1 << 20);
  const server = create(options, (_request, response) => {
    response.setHeader("content-length", DOWNLOAD_MIB << 20);
    pipeline(Array(DOWNLOAD_MIB).fill(mebibyte), response, () => {});
  });
  await once(server.listen(0, SERVER), "listening");
  const url = `${scheme}://${SERVER}:${server.address().port}`;
  const command = `curl -fsS --cacert cert.pem -o download -w '%{time_total}' ${url} && rm download`;
  const times = await inTurns(
    DOWNLOADS,
    gateways,
    async ({ call }) => 1000 * (await call("execute_command", { command })).stdout,
  );
  const medians = report.samples(`curl saves ${DOWNLOAD_MIB} MiB from ${scheme} on loopback`, "ms", times);
  report.bound(
    `Time for a download over ${scheme.toUpperCase()} through a session's proxy, against a direct one`,
    medians[OWN] / medians[SHARED],
    1.3,
  );
  server.close();
}

export default async function network(report) {
  const making = `req -x509 -newkey rsa:2048 -nodes -subj /CN=bench -addext subjectAltName=IP:${SERVER} -keyout key.pem -out cert.pem`;
  execFileSync("openssl", making.split(" "), { cwd: root, stdio: "pipe" });
  const [key, cert] = ["key.pem", "cert.pem"].map((name) => fs.readFileSync(path.join(root, name)));
  gateways[SHARED] = await gateway(true);
  gateways[OWN] = await gateway({ allow: [SERVER] });
  await firstCommands(report);
  await download(report, "https", https.createServer, { key, cert });
  await download(report, "http", http.createServer, {});
  await Promise.all(Object.values(gateways).map(({ close }) => close()));
}
