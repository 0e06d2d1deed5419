// What a call costs in a cluster against a lone gateway, and what a session costs Redis and a node. It needs redis-server.
import { spawn } from "node:child_process";
import { once } from "node:events";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { createClient } from "redis";
import { Client } from "./support/client.mjs";
import { base, dir, freePort, serverEntry, start, writeConfig } from "./support/contenders.mjs";
import { cpuMicroseconds, inTurns, repeat } from "./support/measuring.mjs";
import { memoryOf, WATCHED } from "./support/memory.mjs";

const [CALLS, ROUNDS, SESSIONS] = [1500, 5, 3000];

const port = await freePort();
// The measured calls write nothing, so they would cost the same with the append-only file on.
const flags = `--bind 127.0.0.1 --port ${port} --appendonly no --dir`.split(" ");
const server = spawn("redis-server", [...flags, base], { stdio: "ignore" });
process.prependListener("exit", () => server.kill("SIGKILL"));
await once(server, "spawn");
const redisUrl = `redis://127.0.0.1:${port}`;
const redis = await createClient({ url: redisUrl })
  .on("error", () => {})
  .connect();
const statistic = async (name) => Number(new RegExp(`^${name}:(\\d+)`, "m").exec(await redis.info())[1]);

const config = writeConfig("cluster", { b: serverEntry() }, { cluster: { redisUrl } });
const node = (name) => start("workgate", { ...WATCHED, config, env: { WORKGATE_STATE_DIR: path.join(base, name) } });
const [lone, owner, other] = await Promise.all([start("workgate"), node("owner"), node("other")]);
const pools = new Map([lone, owner, other].map((target) => [target, new Client(target).pool]));

/** A pinned session, which has made its first call at `target` and so is owned there. */
async function pinned(target) {
  const pool = pools.get(target);
  const { headers } = new Client(target, { pool });
  const created = await pool.request({
    path: "/v1/sessions",
    method: "POST",
    headers,
    body: JSON.stringify({ workingDir: dir }),
  });
  const { token } = await created.body.json();
  const client = await new Client({ ...target, token }, { pool, modern: true }).open();
  await client.echo();
  return client;
}

const through = (client, target) =>
  Object.assign(new Client(client.target, { modern: client.modern, pool: pools.get(target) }), {
    headers: client.headers,
  });

async function measure({ clients, targets }, name, redisCosts) {
  const spent = () => targets.reduce((sum, { child }) => sum + cpuMicroseconds(child.pid), 0);
  const ofRedis = async () => [await statistic("total_commands_processed"), cpuMicroseconds(server.pid)];
  const [redisBefore, before] = [await ofRedis(), spent()];
  await repeat(CALLS, 32, (index) => clients[index % clients.length].echo());
  const cpu = (spent() - before) / CALLS;
  const redisAfter = await ofRedis();
  for (const [index, costs] of redisCosts.entries())
    if (name !== "lone") (costs[name] ??= []).push((redisAfter[index] - redisBefore[index]) / CALLS);
  return cpu;
}

const KINDS = {
  "a modern agent's pinned session": pinned,
  "a legacy connection's own session": (target) => new Client(target, { pool: pools.get(target) }).open(),
};
export default async function cluster(report) {
  for (const [kind, open] of Object.entries(KINDS)) {
    const sessionsAt = (target) => Promise.all(Array.from({ length: 32 }, () => open(target)));
    const [alone, owned] = [await sessionsAt(lone), await sessionsAt(owner)];
    const subjects = {
      lone: { clients: alone, targets: [lone] },
      owned: { clients: owned, targets: [owner] },
      forwarded: { clients: owned.map((client) => through(client, other)), targets: [owner, other] },
    };
    // A lone gateway reads a session's file afresh for its first two seconds.
    await Promise.all([sleep(2500), inTurns(3, subjects, (subject, name) => measure(subject, name, []))]);
    const [commands, redisCpu] = [{}, {}];
    const samples = await inTurns(ROUNDS, subjects, (subject, name) => measure(subject, name, [commands, redisCpu]));
    const cpu = report.samples(`CPU per call of ${kind}, in a cluster`, "µs", samples);
    report.bound(`CPU per call of ${kind} on its own node, against a lone gateway`, cpu.owned / cpu.lone, 2);
    report.bound(
      `CPU of both nodes for a forwarded call of ${kind}, against a lone gateway`,
      cpu.forwarded / cpu.lone,
      3,
    );
    report.samples(`Redis commands for ${kind}`, "per call", commands);
    report.samples(`Redis's own CPU per call of ${kind}`, "µs", redisCpu);
  }

  const footprint = async () => ({
    Redis: await statistic("used_memory"),
    "the owner's heap": (await memoryOf(owner)).heap,
  });
  const before = await footprint();
  await repeat(SESSIONS, 32, () => pinned(owner));
  const after = await footprint();
  const bytes = Object.keys(after).map((name) => [name, [(after[name] - before[name]) / SESSIONS]]);
  report.samples("Memory for each pinned session of a cluster", "bytes", Object.fromEntries(bytes));

  await Promise.all([...pools].flatMap(([target, pool]) => [pool.destroy(), target.stop()]));
  redis.destroy();
  server.kill();
}
