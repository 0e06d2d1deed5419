// Runs mixed sessions while servers are killed, connections dropped, directories deleted and the configuration saved.
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { inspect, parseArgs } from "node:util";
import { KINDS, liveOnce, pick } from "./life.mjs";
import { IDLE_SECONDS, startSubject } from "./subject.mjs";

const KILL_EVERY_MS = 3000;
const SAVE_EVERY_MS = 4000;
const RESTART_REMOTE_EVERY_MS = 7000;
const REST_TIMEOUT_MS = 60_000;
/** Code that is compiled late, and the allocator's own habits, account for this much. */
const allowedHeap = (before) => 1.1 * before + 2;
const allowedResident = (before) => 1.25 * before + 32;

function readOptions() {
  try {
    const withDefault = (value) => ({ type: "string", default: value });
    const { values } = parseArgs({
      options: { seconds: withDefault("60"), sessions: withDefault("6"), "pause-ms": withDefault("50") },
    });
    const [seconds, sessions, pauseMs] = [values.seconds, values.sessions, values["pause-ms"]].map(Number);
    if ([seconds, sessions, pauseMs + 1].every((value) => Number.isInteger(value) && value > 0))
      return { seconds, sessions, pauseMs };
  } catch {}
  console.error("Usage: npm run soak -- [--seconds N] [--sessions N] [--pause-ms N]");
  process.exit(2);
}

function fail(fault) {
  console.error(`The soak failed. ${typeof fault === "string" ? fault : inspect(fault)}`);
  process.exit(1);
}

async function churn(forSeconds) {
  const end = Date.now() + forSeconds * 1000;
  const isOver = () => Date.now() >= end;
  const timers = [
    setInterval(() => void killServer(), KILL_EVERY_MS),
    setInterval(subject.save, SAVE_EVERY_MS),
    setInterval(() => subject.remote.restart(), RESTART_REMOTE_EVERY_MS),
  ];
  const lane = async () => {
    while (!isOver()) await liveOnce(subject, pick(KINDS), { pauseMs, count, isOver });
  };
  await Promise.all(Array.from({ length: sessions }, lane));
  timers.forEach(clearInterval);
}

async function killServer() {
  const servers = await subject.servers();
  if (servers.length === 0) return;
  try {
    process.kill(pick(servers).pid, "SIGKILL");
    count("servers killed");
  } catch {
    // It has just ended by itself.
  }
}

/** Waits for abandoned sessions and idle servers to be freed, and then measures. */
async function atRest() {
  await sleep(2 * IDLE_SECONDS * 1000);
  const end = Date.now() + REST_TIMEOUT_MS;
  for (let left; (left = await subject.processes()).length > 0; await sleep(500))
    assert.ok(Date.now() < end, `Processes are left: ${inspect(left)}`);
  for (; subject.remote.held() > 0; await sleep(500))
    assert.ok(Date.now() < end, "Sessions or connections are left at the remote server.");
  await sleep(1000);
  return subject.measure();
}

const { seconds, sessions, pauseMs } = readOptions();
const counts = {};
const count = (what) => (counts[what] = (counts[what] ?? 0) + 1);
for (const event of ["uncaughtException", "SIGINT", "SIGTERM"]) process.on(event, fail);
const subject = await startSubject(fail, count);
const warmUp = Math.max(10, Math.round(seconds / 10));
console.log(`Soaking with ${sessions} sessions at a time: ${warmUp} s to warm up, then ${seconds} s`);

for (const kind of KINDS) await liveOnce(subject, kind, { pauseMs, count, isOver: () => true, thorough: true });
await churn(warmUp);
const before = await atRest();
await churn(seconds);
const after = await atRest();
const statuses = await subject.stop();
console.table(Object.fromEntries(Object.entries(counts).sort(([one], [other]) => one.localeCompare(other))));

assert.ok(counts["calls: right answer"] > 0, "No call succeeded.");
assert.ok(counts["reloads, in either gateway"] > 0, "The configuration was never reloaded.");
for (const name of Object.keys(after)) {
  const [was, is] = [before[name], after[name]];
  console.table({ [`${name}, before`]: was, [`${name}, after`]: is });
  assert.ok(is.descriptors <= was.descriptors, "Descriptors were left open.");
  assert.ok(is.heapMiB <= allowedHeap(was.heapMiB), "The heap has grown.");
  assert.ok(is.residentMiB <= allowedResident(was.residentMiB), "Resident memory has grown.");
}
assert.deepEqual(statuses, [0, 0], "A gateway did not stop with status 0.");
console.log("Every call was answered once, in its own directory, and nothing was left behind.");
