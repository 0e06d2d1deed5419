// Whether a sandboxed session costs more among many, and whether the removal of its files holds up others.
import { execFile } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { env } from "./support/contenders.mjs";
import { host, worktrees } from "./support/hosting.mjs";
import { cpuMicroseconds, inTurns, milliseconds, repeat } from "./support/measuring.mjs";

const [FEW, MANY] = [50, 500];
const ROUNDS = 15;
const FILES = 200_000;

export default async function sandboxes(report) {
  await removal(report);
  await crowding(report);
}

async function crowding(report) {
  const gateways = {};
  for (const count of [FEW, MANY]) {
    const gateway = await host(`crowd${count}`);
    const trees = worktrees(`crowd${count}`, count + ROUNDS);
    await repeat(count, 4, async (index) => (await gateway.pin(trees[index])).run("true"));
    gateways[`${count} sessions`] = { ...gateway, spare: trees.slice(count) };
  }
  // The new sessions' timers have to run out.
  await sleep(2000);
  const costs = await inTurns(ROUNDS, gateways, async ({ pin, pid, spare }) => {
    const cpuOf = async (work) => {
      const before = cpuMicroseconds(pid);
      await work();
      return (cpuMicroseconds(pid) - before) / 1000;
    };
    let session;
    return {
      start: await cpuOf(async () => (session = await pin(spare.pop())).run("true")),
      "time out a command of": await cpuOf(async () => {
        const { code } = await session.call("execute_command", { command: "sleep 30", timeoutMs: 50 });
        if (code !== "timeout") throw new Error(`A command ended with ${code}.`);
      }),
      end: await cpuOf(() => session.end()),
    };
  });
  for (const step of Object.keys(costs[`${FEW} sessions`][0])) {
    const samples = Object.entries(costs).map(([name, rounds]) => [name, rounds.map((round) => round[step])]);
    const cpu = report.samples(`CPU to ${step} a sandboxed session`, "ms", Object.fromEntries(samples));
    const ratio = cpu[`${MANY} sessions`] / cpu[`${FEW} sessions`];
    report.bound(`CPU to ${step} a sandboxed session, at ${MANY} sessions against ${FEW}`, ratio, 1.3);
  }
  await Promise.all(Object.values(gateways).map(({ stop }) => stop()));
}

async function removal(report) {
  const gateway = await host("removal");
  const [leaving, staying, coming] = await Promise.all(worktrees("removal", 3).map(gateway.pin));
  const read = () => staying.call("read_file", { path: "src/file0.js" });
  async function whileRemoving(what, folder) {
    let longest = 0;
    while (fs.existsSync(folder)) longest = Math.max(longest, await milliseconds(read));
    if (longest === 0) throw new Error(`The ${what} were gone before a wait could be measured.`);
    report.bound(`Longest wait of another session while one's 200,000 ${what} are removed`, longest, 100, "ms");
  }

  const temporary = (await leaving.run('printf %s "$TMPDIR"')).trim();
  await fill(temporary);
  await repeat(200, 1, read);
  await Promise.all([leaving.end(), whileRemoving("temporary files", temporary)]);

  // A first command sweeps up the caches of roots that have gone, once a day.
  const caches = path.join(env.WORKGATE_STATE_DIR, "caches/v1");
  const abandoned = path.join(caches, "abandoned");
  await fill(abandoned);
  fs.utimesSync(abandoned, 0, 0);
  fs.rmSync(path.join(caches, "swept"));
  await coming.run("true");
  await whileRemoving("cached files", abandoned);
  await gateway.stop();
}

/** Half of the files lie in one folder, and half in a thousand. */
function fill(folder) {
  fs.mkdirSync(folder, { recursive: true });
  const script = `seq ${FILES / 2} | xargs touch; seq -f d%g 1000 | xargs mkdir
    for name in d*; do printf "$name/%s\\n" {1..${FILES / 2000}}; done | xargs touch`;
  return promisify(execFile)("bash", ["-c", script], { cwd: folder });
}
