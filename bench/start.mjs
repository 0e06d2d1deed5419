// How soon each way of starting answers.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { Client } from "./support/client.mjs";
import { dir, env, serverEntry, start, writeConfig } from "./support/contenders.mjs";
import { inTurns, milliseconds } from "./support/measuring.mjs";
import { MAIN, piped } from "./support/piped.mjs";

const SERVERS = 20;
const TOOLS_EACH = 15;

export default async function starts(report, peers) {
  const names = Object.fromEntries(["floor", ...peers, "workgate"].map((name) => [name, name]));
  await firstResult("workgate");
  const first = report.samples("From launch to the first result", "ms", await inTurns(5, names, firstResult), {
    charted: true,
  });
  if (peers.length > 0)
    report.bound(
      "From launch to the first result, against the best peer",
      first.workgate / Math.min(...peers.map((peer) => first[peer])),
      0.75,
    );

  const servers = Array.from({ length: SERVERS }, (_, index) => [
    `s${index}`,
    { ...serverEntry(TOOLS_EACH), scope: "directory", env: { INDEX: `${index}` } },
  ]);
  const config = writeConfig("twenty", Object.fromEntries(servers));
  const workgate = (command) => execFileSync(process.execPath, [MAIN, command, "--config", config], { env });
  workgate("check");
  const subjects = {
    "bare node": () => milliseconds(() => once(spawn(process.execPath, ["-e", ""], { env }), "exit")),
    "stdio, to tools/list": () => opening("stdio", config, true),
    "connect, to initialize": () => opening("connect", config, false),
  };
  try {
    await opening("connect", config, false);
    const time = report.samples(
      `From launch, with ${SERVERS} servers and a warm cache`,
      "ms",
      await inTurns(21, subjects, (measure) => measure()),
    );
    report.bound(
      "`stdio` from launch to `tools/list`, against a bare `node`",
      time["stdio, to tools/list"] / time["bare node"],
      3,
    );
    report.bound(
      "`connect` from launch to `initialize`, against a bare `node`",
      time["connect, to initialize"] / time["bare node"],
      2,
    );
  } finally {
    workgate("stop");
  }
}

async function firstResult(name) {
  const target = await start(name);
  const client = await new Client(target).open();
  await client.echo();
  await Promise.all([client.pool.destroy(), target.stop()]);
  return client.receivedAt - target.launchedAt;
}

async function opening(command, config, lists) {
  const began = performance.now();
  const { hello, request, close } = await piped([command, "--config", config], { cwd: dir, env });
  if (!hello.instructions.includes(dir)) throw new Error("The wrong directory.");
  if (lists && (await request("tools/list", {})).tools.length !== SERVERS * TOOLS_EACH)
    throw new Error("Tools are missing.");
  const time = performance.now() - began;
  await close();
  return time;
}
