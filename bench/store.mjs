// Whether a store that holds many sessions slows listing them, or making one more.
import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
import fs from "node:fs";
import path from "node:path";
import { promisify } from "node:util";
import { base, dir, env, start, writeConfig } from "./support/contenders.mjs";
import { inTurns, milliseconds } from "./support/measuring.mjs";
import { MAIN } from "./support/piped.mjs";

/** A gateway whose store is full of finished chats. */
async function filledWith(count) {
  const own = { WORKGATE_STATE_DIR: path.join(base, `state-${count}`) };
  const folder = path.join(own.WORKGATE_STATE_DIR, "sessions");
  fs.mkdirSync(folder, { recursive: true });
  for (let index = 0; index < count; index++) {
    const [id, usedAt] = [`chat-${index}`, Date.now() - index * 1000];
    const address = createHash("sha256")
      .update(JSON.stringify([id]))
      .digest("hex")
      .slice(0, 32);
    const record = { version: 1, id, createdAt: usedAt, usedAt, reported: dir };
    fs.writeFileSync(path.join(folder, `${address}.json`), JSON.stringify(record));
  }
  const config = writeConfig(`store-${count}`, {}, { limits: { sessions: count } });
  return { count, config, own, ...(await start("workgate", { config, env: own })) };
}

async function list({ count, config, own }) {
  const options = { env: { ...env, ...own }, maxBuffer: Infinity };
  const { stdout } = await promisify(execFile)(process.execPath, [MAIN, "sessions", "--config", config], options);
  if (stdout.split("\n").length !== count + 2) throw new Error(`workgate sessions did not list ${count}.`);
}

async function create({ port, token }) {
  const response = await fetch(`http://127.0.0.1:${port}/v1/sessions`, {
    method: "POST",
    headers: { authorization: `Bearer ${token}`, "content-type": "application/json" },
    body: JSON.stringify({ workingDir: dir }),
  });
  if (response.status !== 201) throw new Error(`No room was made: ${await response.text()}`);
}

export default async function store(report) {
  const gateways = { "10,000 stored": await filledWith(10_000), "100,000 stored": await filledWith(100_000) };
  const samples = await inTurns(3, gateways, (gateway) => milliseconds(() => list(gateway)));
  const [few, many] = Object.values(report.samples("Time for `workgate sessions`", "ms", samples));
  report.bound("Time for `workgate sessions` at 100,000 stored, against 10,000", many / few, 12);
  const firstMs = await milliseconds(() => create(gateways["100,000 stored"]));
  report.bound("Time for the first new session in a full store of 100,000", firstMs, 2000, "ms");
  await Promise.all(Object.values(gateways).map(({ stop }) => stop()));
}
