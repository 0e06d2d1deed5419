// The gateway's peak memory while many large messages pass at once.
import fs from "node:fs";
import { Pool } from "undici";
import { Client } from "./support/client.mjs";
import { start } from "./support/contenders.mjs";

const CALLS = 40;
const LINE = 'export const answer = lookUp("forty-two"); // a line of it\n';
const text = LINE.repeat(8e6 / LINE.length);

export default async function memory(report) {
  const measured = await peak(async (client) => (await client.call("measure", { text })) === String(text.length));
  report.bound("Peak memory with 40 requests of 8 MB at once", measured, 400, "MiB");
  const echoed = await peak(async (client) => (await client.call("echo", { text })).startsWith(text));
  report.bound("Peak memory when each also has a result of 8 MB", echoed, 400, "MiB");
}

async function peak(isRight) {
  const target = await start("workgate", { tools: 3 });
  const client = await new Client(target, { pool: new Pool(`http://127.0.0.1:${target.port}`) }).open();
  const answers = await Promise.all(Array.from({ length: CALLS }, () => isRight(client)));
  if (answers.includes(false)) throw new Error("An answer is wrong.");
  const [, kibibytes] = /VmHWM:\s+(\d+)/.exec(fs.readFileSync(`/proc/${target.child.pid}/status`, "utf8"));
  await Promise.all([client.pool.destroy(), target.stop()]);
  return kibibytes / 1024;
}
