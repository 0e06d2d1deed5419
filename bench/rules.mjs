// What an argument rule and a middleware add to a call. Only the library takes a middleware, so it serves all three.
import { Client } from "./support/client.mjs";
import { serverEntry, start, writeConfig } from "./support/contenders.mjs";
import { cpuPerCall, inTurns, repeat } from "./support/measuring.mjs";

const RULE = { tools: ["b__*"], argument: "text", allow: ["call *"], deny: ["*secret*"] };

export default async function rules(report) {
  const servers = { b: serverEntry() };
  const plain = writeConfig("plain", servers);
  const ruled = writeConfig("ruled", servers, { policy: { tools: { allow: ["b__*"] }, arguments: [RULE] } });
  const open = async (options) => new Client(await start("library", options)).open();
  const clients = {
    "plain call": await open({ config: plain }),
    "an argument rule": await open({ config: ruled }),
    "a middleware": await open({ config: plain, middleware: true }),
  };
  const refusal = await clients["an argument rule"].call("echo", { text: "other" });
  if (!refusal.includes("policy.arguments")) throw new Error(`The rule is not in force: ${refusal}`);

  await inTurns(1, clients, (client) => repeat(12_000, 32, () => client.echo()));
  const samples = await inTurns(15, clients, (client) => cpuPerCall(client.target, 1500, () => client.echo()));
  const cpu = report.samples("CPU per call through the library, 32 at a time", "µs", samples);
  for (const name of ["an argument rule", "a middleware"])
    report.bound(`CPU for a call with ${name}, against a plain one`, cpu[name] / cpu["plain call"], 1.3);
  await Promise.all(Object.values(clients).flatMap(({ pool, target }) => [pool.destroy(), target.stop()]));
}
