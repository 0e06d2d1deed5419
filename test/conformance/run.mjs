// Runs the official conformance suite against the built gateway. Arguments pick the runs whose titles contain them.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { createRequire } from "node:module";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import path from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { Worker } from "node:worker_threads";
import PQueue from "p-queue";
import { parse } from "yaml";
import { configure } from "./configuration.mjs";
import { startFixture } from "./fixture.mjs";

const REVISIONS = ["2025-11-25", "2026-07-28"];
/** Not required by the suite, but they test what the gateway promises. */
const ALSO = {
  "2025-11-25": ["server-session-lifecycle"],
  "2026-07-28": ["http-header-validation", "http-custom-header-server-validation"],
};
/** In these the right end is a failed call. In every other client scenario, the calls must succeed. */
const REFUSALS =
  /^auth\/(scope-retry-limit|resource-mismatch|metadata-issuer-mismatch|iss-(?!supported$|not-advertised$))/;
/** It measures a delay to within 200 ms, so it runs last, when the machine is quiet. */
const TIMED = "sse-retry";

const here = path.dirname(fileURLToPath(import.meta.url));
const suite = path.dirname(createRequire(import.meta.url).resolve("@modelcontextprotocol/conformance/package.json"));
const documented = readFileSync(path.join(here, "../../docs/reference/conformance.md"), "utf8");
const scratch = mkdtempSync(path.join(tmpdir(), "workgate-conformance-"));
const node =
  Number.parseInt(process.versions.node, 10) >= 22
    ? process.execPath
    : execFileSync("npx", ["-y", "-p", "node@22", "-c", "node -p process.execPath"], { encoding: "utf8" }).trim();

const env = { ...process.env, WORKGATE_STATE_DIR: "", WORKGATE_LOG_LEVEL: "error", BROWSER: "true" };

function required(revision, leg) {
  return parse(readFileSync(path.join(suite, "requirements", `${revision}.yaml`), "utf8"))[leg];
}

/** Gives the directory of the results. */
async function runSuite(revision, ...args) {
  const results = mkdtempSync(path.join(scratch, "results-"));
  const command = [path.join(suite, "dist/index.js"), ...args, "--requirements", revision, "--output-dir", results];
  await once(spawn(node, command, { cwd: here, stdio: "ignore" }), "exit");
  return results;
}

/** What went wrong in a scenario. A warning counts, and so does a scenario that checked nothing. */
function faultsIn(results, name) {
  const isIts = (entry) => entry.replace(/-\d{4}-[\d-]+T[\d-]+Z$/, "") === path.normalize(name);
  const file = path.join(results, readdirSync(results, { recursive: true }).find(isIts) ?? "", "checks.json");
  const checks = existsSync(file) ? JSON.parse(readFileSync(file, "utf8")) : [];
  const faults = checks.filter(({ status }) => status === "FAILURE" || status === "WARNING");
  if (faults.length > 0)
    return faults.map(({ id, errorMessage, description }) => `${id}: ${errorMessage ?? description}`);
  return checks.some(({ status }) => status === "SUCCESS") ? [] : ["no check ran"];
}

async function asServer(revision, fixtureRevision) {
  const fixture = await startFixture(fixtureRevision);
  const args = ["serve", "--no-auth", "--port", "0", "--config", configure(scratch, { url: fixture.url })];
  const main = path.join(here, "../../dist/cli/main.js");
  const gateway = spawn(process.execPath, [main, ...args], { env, stdio: ["ignore", "pipe", "inherit"] });
  const exited = once(gateway, "exit");
  try {
    const [ready] = await Promise.race([once(createInterface({ input: gateway.stdout }), "line"), exited]);
    if (typeof ready !== "string") throw new Error("The gateway did not start.");
    const results = await runSuite(revision, "server", "--url", ready.split(" ").at(-1));
    const judge = (scenario) => ({ scenario, faults: faultsIn(results, `server-${scenario}`) });
    return { scored: required(revision, "server").map(judge), others: ALSO[revision].map(judge) };
  } finally {
    gateway.kill();
    await exited;
    fixture.close();
  }
}

async function asClient(revision) {
  const scenarios = required(revision, "client");
  const driver = new Worker(path.join(here, "driver.mjs"), {
    env,
    stdout: true,
    stderr: true,
    workerData: { scratch },
  });
  // The suite's authorization servers ask nothing, so following the redirects is all that a user would do.
  createInterface({ input: driver.stdout }).on(
    "line",
    (line) => line.startsWith("http") && fetch(line).catch(() => {}),
  );
  let said = "";
  driver.stderr.on("data", (chunk) => (said += chunk));
  const failures = new Map();
  const queue = new PQueue({ concurrency: 1 });
  const drive = async (job) => {
    if (!scenarios.includes(job.scenario)) return;
    if (job.scenario === TIMED) await sleep(500).then(() => queue.onIdle());
    await queue.add(async () => {
      said = "";
      driver.postMessage(job);
      const [failure] = await once(driver, "message");
      if (failure !== undefined) failures.set(job.scenario, `${failure} ${said}`);
    });
  };
  const desk = createServer({ allowHalfOpen: true }, (socket) => {
    let job = "";
    socket.on("data", (chunk) => (job += chunk));
    socket.on("end", () => void drive(JSON.parse(job)).then(() => socket.end()));
  });
  await once(desk.listen(0, "127.0.0.1"), "listening");
  const command = `exec ${JSON.stringify(process.execPath)} hand-over.mjs ${desk.address().port}`;
  const results = await runSuite(revision, "client", "--command", command, "--timeout", "120000");
  desk.close();
  await driver.terminate();
  const judge = (scenario) => {
    const failure = failures.get(scenario);
    const isAsExpected = REFUSALS.test(scenario) === (failure !== undefined);
    return {
      scenario,
      faults: [...faultsIn(results, scenario), ...(isAsExpected ? [] : [failure ?? "the call succeeded"])],
    };
  };
  return { scored: scenarios.map(judge), others: [] };
}

const runs = REVISIONS.flatMap((revision) => [
  ...REVISIONS.map((behind) => ({
    title: `server ${revision}, ${behind === revision ? "same era" : "other era"} behind`,
    isBridged: behind !== revision,
    run: () => asServer(revision, behind),
  })),
  { title: `client ${revision}`, isBridged: false, run: () => asClient(revision) },
]).filter(({ title }) => process.argv.slice(2).every((word) => title.includes(word)));

try {
  if (runs.length === 0) throw new Error("No run has such a title.");
  for (const { title, isBridged, run } of runs) {
    const { scored, others } = await run();
    const passed = (results) => `${results.filter(({ faults }) => faults.length === 0).length} of ${results.length}`;
    console.log(`${title}: ${passed(scored)} required${others.length > 0 ? `, ${passed(others)} others` : ""}`);
    for (const { scenario, faults } of [...scored, ...others]) {
      const isExplained = isBridged && faults.every((fault) => documented.includes(`\`${fault.split(":")[0]}\``));
      if (faults.length === 0) continue;
      console.log(`  ${isExplained ? "cannot be bridged" : "FAILED"}: ${scenario}`);
      for (const fault of faults) console.log(`    ${fault}`);
      if (!isExplained) process.exitCode = 1;
    }
  }
} finally {
  rmSync(scratch, { recursive: true, force: true });
}
