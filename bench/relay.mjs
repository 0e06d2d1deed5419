// What a call costs: CPU, latency and a large result, against the floor and the peers.
import { Client } from "./support/client.mjs";
import { start } from "./support/contenders.mjs";
import { cpuPerCall, inTurns, percentile, repeat } from "./support/measuring.mjs";

const OURS = ["workgate, legacy agent", "workgate, modern agent", "workgate, pinned session"];
const worst = (medians) => Math.max(...OURS.map((name) => medians[name]));

export default async function relay(report, peers) {
  const clients = {};
  for (const name of ["floor", ...peers]) clients[name] = await new Client(await start(name)).open();
  for (const name of OURS) clients[name] = await agentOn(await start("workgate"), name);
  // The peers make fewer calls a round, to keep the run short. Everybody is warm first.
  const share = (name) => (peers.includes(name) ? 0.15 : 1);
  await inTurns(1, clients, (client, name) => repeat(15_000 * share(name), 32, () => client.echo()));

  const cpuSamples = await inTurns(15, clients, (client, name) =>
    cpuPerCall(client.target, 2000 * share(name), () => client.echo()),
  );
  const cpu = report.samples("CPU per plain call, 32 at a time", "µs", cpuSamples, { charted: true });
  for (const name of OURS)
    report.bound(`CPU per plain call of a ${name.split(", ")[1]}, against the floor`, cpu[name] / cpu.floor, 1.4);
  if (peers.length > 0)
    report.bound(
      "CPU per plain call, against the best peer",
      worst(cpu) / Math.min(...peers.map((peer) => cpu[peer])),
      0.4,
    );

  // A call that comes alone takes other branches, and compiling those would make up the whole of the slowest hundredth.
  const oneByOne = (client) => latencies(500, client, () => client.echo());
  await inTurns(5, clients, oneByOne);
  const rounds = await inTurns(11, clients, oneByOne);
  for (const [title, place] of Object.entries({ median: 0.5, "99th percentile": 0.99 })) {
    const samples = Object.fromEntries(
      Object.entries(rounds).map(([name, all]) => [name, all.map((times) => 1000 * percentile(times, place))]),
    );
    const latency = report.samples(`Latency of one call at a time, ${title}`, "µs", samples, {
      charted: place === 0.5,
    });
    report.bound(`Latency, ${title}, against the floor`, worst(latency) / latency.floor, 2);
  }

  await large(report, clients);
  await Promise.all(Object.values(clients).flatMap(({ pool, target }) => [pool.destroy(), target.stop()]));
}

/** A pinned session costs a hash of its token, and a look at its file, on every call. */
async function agentOn(target, name) {
  if (!name.includes("pinned")) return new Client(target, { modern: name.includes("modern") }).open();
  const request = {
    method: "POST",
    headers: { authorization: `Bearer ${target.token}`, "content-type": "application/json" },
    body: JSON.stringify({ workingDir: target.dir }),
  };
  const { token } = await (await fetch(`http://127.0.0.1:${target.port}/v1/sessions`, request)).json();
  return new Client({ ...target, token }, { modern: true });
}

/** Each ends when the last byte has come, so the client's own parsing is not counted. */
async function latencies(count, client, call) {
  const times = [];
  for (let index = 0; index < count; index++) {
    const began = performance.now();
    await call();
    times.push(client.receivedAt - began);
  }
  return times;
}

async function large(report, clients) {
  const fetchLarge = async (client) => {
    const text = await client.call("large", {});
    if (text.length !== 10_000_000 || !text.startsWith("export const answer")) throw new Error("The result is wrong.");
  };
  const able = {};
  for (const [name, client] of Object.entries(clients)) {
    const works = await fetchLarge(client).then(
      () => true,
      () => false,
    );
    if (works) able[name] = client;
    else if (name === "floor" || OURS.includes(name)) throw new Error(`${name} lost a 10 MB result.`);
    else console.log(`\n${name} does not deliver a 10 MB result.`);
  }
  const samples = await inTurns(5, able, async (client) => (await latencies(1, client, () => fetchLarge(client)))[0]);
  const time = report.samples("Time for a 10 MB result", "ms", samples, { charted: true });
  report.bound("Time for a 10 MB result, against the floor", worst(time) / time.floor, 1);
}
