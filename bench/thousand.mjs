// What each of 1,000 pinned sessions holds, when each has run commands in a worktree of its own. SESSIONS sets another number.
import fs from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { readProcessesBelow } from "../dist/platform/process-table.js";
import { host, worktrees } from "./support/hosting.mjs";
import { milliseconds, repeat } from "./support/measuring.mjs";

const SESSIONS = Number(process.env.SESSIONS ?? 1000);
const COMMIT = "git -c user.name=n -c user.email=n@example.com commit -qam";

/** Memory that several processes share is split among them. The kernel's own is that of the whole machine. */
async function holdings(gateway) {
  // The helpers that opened the sessions' networks are still ending.
  await sleep(2000);
  const kibibytes = (file, names) =>
    [...fs.readFileSync(file, "utf8").matchAll(new RegExp(`^(?:${names}):\\s+(\\d+)`, "gm"))].reduce(
      (sum, [, size]) => sum + Number(size),
      0,
    );
  const memoryOf = (pid) => kibibytes(`/proc/${pid}/smaps_rollup`, "Pss");
  const others = (await readProcessesBelow([gateway])).filter(({ pid }) => pid !== gateway);
  return {
    "Memory in the gateway": [memoryOf(gateway), 1024, "KiB"],
    "Memory in its own processes": [others.reduce((sum, { pid }) => sum + memoryOf(pid), 0), 2048, "KiB"],
    "Memory in the kernel": [kibibytes("/proc/meminfo", "SUnreclaim|KernelStack|PageTables|Percpu"), 4096, "KiB"],
    "Descriptors in the gateway": [fs.readdirSync(`/proc/${gateway}/fd`).length, 8, "descriptors"],
    Processes: [others.length, 2, "processes"],
  };
}

export default async function thousand(report) {
  const [first, ...trees] = worktrees("thousand", SESSIONS + 1);
  const gateway = await host("thousand");
  // What is loaded once is no session's cost.
  await (await gateway.pin(first)).run("git status");
  const before = await holdings(gateway.pid);
  const sessions = [];
  const times = { "first command": [], "git commit": [], "git log": [] };
  const timed = (name, work) =>
    repeat(SESSIONS, 2, async (index) => times[name].push(await milliseconds(() => work(index))));
  await timed("first command", async (index) => {
    sessions[index] = await gateway.pin(trees[index]);
    await sessions[index].run(`echo ${index} > src/file0.js`);
  });
  await timed("git commit", (index) => sessions[index].run(`${COMMIT} 'Session ${index}'`));
  await timed("git log", async (index) => {
    const said = await sessions[index].run("git log -1 --format=%s; cat src/file0.js");
    if (said !== `Session ${index}\n${index}\n`) throw new Error(`Session ${index} saw another's work: ${said}`);
  });
  const count = SESSIONS.toLocaleString("en");
  report.samples(`Commands of ${count} pinned sessions, two at a time`, "ms", times);
  for (const [name, [value, most, unit]] of Object.entries(await holdings(gateway.pid)))
    report.bound(`${name}, for each of ${count} sandboxed sessions`, (value - before[name][0]) / SESSIONS, most, unit);
  await repeat(SESSIONS, 4, (index) => sessions[index].end());
  await gateway.stop();
}
