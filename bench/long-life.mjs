// Whether sessions that have come and gone leave anything behind.
import { Client } from "./support/client.mjs";
import { start } from "./support/contenders.mjs";
import { repeat } from "./support/measuring.mjs";
import { memoryOf, WATCHED } from "./support/memory.mjs";

export default async function longLife(report) {
  const client = new Client(await start("workgate", WATCHED));
  const tenth = () => repeat(10_000, 32, async () => (await client.another(10)).end());
  await tenth();
  const early = await memoryOf(client.target);
  for (let part = 1; part < 10; part++) await tenth();
  const late = await memoryOf(client.target);
  const after = "after a million calls in 100,000 ended sessions, against after the first tenth";
  report.bound(`Heap ${after}`, late.heap / early.heap, 1.1);
  report.bound(`Resident memory ${after}`, late.rss / early.rss, 1.1);
  await Promise.all([client.pool.destroy(), client.target.stop()]);
}
