// Runs the targets in this folder in turns, each for an equal share of the time. A target exports `fuzzOnce(seed)`.
import { randomInt } from "node:crypto";
import fs from "node:fs";
import { inspect, parseArgs } from "node:util";

const known = fs
  .readdirSync(new URL(".", import.meta.url))
  .filter((file) => file.endsWith(".mjs") && file !== "run.mjs")
  .map((file) => file.slice(0, -".mjs".length));

function readOptions() {
  try {
    const text = { type: "string" };
    const { values } = parseArgs({ options: { seconds: text, target: text, seed: text } });
    const options = {
      seconds: Number(values.seconds ?? 60),
      firstSeed: Number(values.seed ?? randomInt(2 ** 30)),
      names: values.target === undefined ? known : [String(values.target)],
    };
    if (options.seconds >= 0 && Number.isInteger(options.firstSeed) && known.includes(options.names[0])) return options;
  } catch {}
  console.error(`Usage: npm run fuzz -- [--seconds N] [--target ${known.join("|")}] [--seed N]`);
  process.exit(2);
}

async function runOnce(target) {
  const [seed, began] = [firstSeed + target.runs++, performance.now()];
  try {
    await target.fuzzOnce(seed);
  } catch (error) {
    console.error(`${target.name} failed on seed ${seed}:\n\n${inspect(error)}\n`);
    console.error(`To see it again: npm run fuzz -- --target ${target.name} --seed ${seed} --seconds 0`);
    process.exit(1);
  }
  target.ms += performance.now() - began;
}

const { seconds, firstSeed, names } = readOptions();
const targets = [];
for (const name of names) targets.push({ name, fuzzOnce: (await import(`./${name}.mjs`)).fuzzOnce, runs: 0, ms: 0 });
console.log(`Fuzzing ${names.join(", ")} for ${seconds} s, from seed ${firstSeed}`);

const end = performance.now() + seconds * 1000;
for (const target of targets) await runOnce(target);
while (performance.now() < end) await runOnce(targets.reduce((least, each) => (each.ms < least.ms ? each : least)));
for (const { name, runs } of targets) console.log(`${name}: ${runs} seeds, nothing found`);
