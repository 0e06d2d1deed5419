import fs from "node:fs";

/** Microseconds that all of a process's threads have spent on a CPU. It needs Linux. */
export function cpuMicroseconds(pid) {
  const threads = fs.readdirSync(`/proc/${pid}/task`);
  return (
    threads.reduce(
      (sum, thread) => sum + Number.parseInt(fs.readFileSync(`/proc/${pid}/task/${thread}/schedstat`, "utf8"), 10),
      0,
    ) / 1000
  );
}

/** Makes `calls` calls, 32 at a time, and gives the microseconds of CPU that each cost the process. */
export async function cpuPerCall({ child }, calls, call) {
  const before = cpuMicroseconds(child.pid);
  await repeat(calls, 32, call);
  return (cpuMicroseconds(child.pid) - before) / calls;
}

export function percentile(values, share) {
  return values.toSorted((a, b) => a - b)[Math.min(values.length - 1, Math.floor(values.length * share))];
}

export const median = (values) => percentile(values, 0.5);

export async function milliseconds(work) {
  const began = performance.now();
  await work();
  return performance.now() - began;
}

/** Runs `work(index)` `count` times, `lanes` at a time. */
export async function repeat(count, lanes, work) {
  let next = 0;
  const lane = async () => {
    while (next < count) await work(next++);
  };
  await Promise.all(Array.from({ length: lanes }, lane));
}

/** Measures each of `subjects` once a round, a different one first each time, and gives their samples under the same keys. */
export async function inTurns(rounds, subjects, measure) {
  const names = Object.keys(subjects);
  const samples = Object.fromEntries(names.map((name) => [name, []]));
  for (let round = 0; round < rounds; round++) {
    for (let turn = 0; turn < names.length; turn++) {
      const name = names[(round + turn) % names.length];
      samples[name].push(await measure(subjects[name], name));
    }
  }
  return samples;
}
