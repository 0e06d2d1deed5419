// Whether many sessions, many tools and a long life cost anything.
import { once } from "node:events";
import { createInterface } from "node:readline";
import { cpuPerCall } from "./relay.mjs";
import { Client } from "./support/client.mjs";
import { start } from "./support/contenders.mjs";
import { inTurns, repeat } from "./support/measuring.mjs";

const SESSIONS = 10_000;
export const WATCHED = {
  nodeFlags: ["--expose-gc", "--import", new URL("support/memory-probe.mjs", import.meta.url).href],
};

export default async function scale(report) {
  await manySessionsAndTools(report);
  await longLife(report);
}

async function manySessionsAndTools(report) {
  const [one, crowded, stocked] = await Promise.all(
    [WATCHED, WATCHED, { ...WATCHED, tools: 5000 }].map(async (options) =>
      new Client(await start("workgate", options)).open(),
    ),
  );
  for (const client of [one, crowded, stocked]) await repeat(30_000, 32, () => client.echo());
  const before = await memoryOf(crowded.target);
  const sessions = [];
  await repeat(SESSIONS, 32, async () => sessions.push(await session(crowded, 1)));
  const after = await memoryOf(crowded.target);
  console.log(`\nMemory per idle session, at ${SESSIONS} sessions that have each made a call`);
  report.bound("KiB of heap", (after.heap - before.heap) / SESSIONS / 1024, 8);
  report.bound("KiB resident", (after.rss - before.rss) / SESSIONS / 1024, 8);

  // A forced collection changes how V8 sizes its heap and what it has optimised, so all three get the same.
  for (const { target } of [one, one, stocked, stocked]) await memoryOf(target);
  // The client's own work is the same for all three, since it changes how many calls the gateway finds waiting at once.
  const copies = (client) =>
    sessions.map(() => Object.assign(new Client(client.target, client), { headers: { ...client.headers } }));
  const subjects = {
    "one session, two tools": copies(one),
    "10,000 sessions": sessions,
    "5,000 tools": copies(stocked),
  };
  const measure = (clients) => cpuPerCall(clients[0].target, SESSIONS, (index) => clients[index].echo());
  await inTurns(2, subjects, measure);
  const cpu = report.samples("CPU per small call", "µs", await inTurns(9, subjects, measure));
  for (const name of ["10,000 sessions", "5,000 tools"])
    report.bound(`${name}, times one`, cpu[name] / cpu["one session, two tools"], 1.2);
  await Promise.all([one, crowded, stocked].flatMap(({ pool, target }) => [pool.destroy(), target.stop()]));
}

async function longLife(report) {
  const client = new Client(await start("workgate", WATCHED));
  const tenth = () => repeat(10_000, 32, async () => (await session(client, 10)).end());
  await tenth();
  const early = await memoryOf(client.target);
  for (let part = 1; part < 10; part++) await tenth();
  const late = await memoryOf(client.target);
  const mebibytes = (kind) =>
    `${(early[kind] / 2 ** 20).toFixed(1)} MiB, then ${(late[kind] / 2 ** 20).toFixed(1)} MiB`;
  console.log("\nMemory after a million calls and 100,000 sessions come and gone, against after the first tenth");
  report.bound(`heap (${mebibytes("heap")}), times`, late.heap / early.heap, 1.1);
  report.bound(`resident (${mebibytes("rss")}), times`, late.rss / early.rss, 1.1);
  await Promise.all([client.pool.destroy(), client.target.stop()]);
}

async function session({ target, pool }, calls) {
  const client = await new Client(target, { pool }).open();
  for (let call = 0; call < calls; call++) await client.echo();
  return client;
}

/** After a full garbage collection. */
export async function memoryOf({ child }) {
  const lines = createInterface({ input: child.stdout });
  child.kill("SIGUSR2");
  const { heapUsed, external, rss } = JSON.parse((await once(lines, "line"))[0]);
  lines.close();
  return { heap: heapUsed + external, rss };
}
