// Whether many sessions and many tools cost anything.
import { Client } from "./support/client.mjs";
import { start } from "./support/contenders.mjs";
import { cpuPerCall, inTurns, repeat } from "./support/measuring.mjs";
import { memoryOf, WATCHED } from "./support/memory.mjs";

const SESSIONS = 10_000;

export default async function scale(report) {
  const [one, crowded, stocked] = await Promise.all(
    [WATCHED, WATCHED, { ...WATCHED, tools: 5000 }].map(async (options) =>
      new Client(await start("workgate", options)).open(),
    ),
  );
  for (const client of [one, crowded, stocked]) await repeat(15_000, 32, () => client.echo());
  const before = await memoryOf(crowded.target);
  const sessions = [];
  await repeat(SESSIONS, 32, async () => sessions.push(await crowded.another(1)));
  const after = await memoryOf(crowded.target);
  report.bound("Heap for each idle session, at 10,000", (after.heap - before.heap) / SESSIONS / 1024, 8, "KiB");
  report.bound(
    "Resident memory for each idle session, at 10,000",
    (after.rss - before.rss) / SESSIONS / 1024,
    8,
    "KiB",
  );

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
  let turn = 0;
  const measure = (clients) =>
    cpuPerCall(clients[0].target, SESSIONS / 4, () => clients[(turn += 7) % SESSIONS].echo());
  await inTurns(2, subjects, measure);
  const cpu = report.samples("CPU per plain call, at scale", "µs", await inTurns(9, subjects, measure));
  for (const name of ["10,000 sessions", "5,000 tools"])
    report.bound(
      `CPU per call with ${name}, against one session and two tools`,
      cpu[name] / cpu["one session, two tools"],
      1.2,
    );
  await Promise.all([one, crowded, stocked].flatMap(({ pool, target }) => [pool.destroy(), target.stop()]));
}
