// Runs the official conformance suite against the built gateway. Arguments pick the runs whose titles contain them.
import { execFile, execFileSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { createRequire } from "node:module";
import { availableParallelism, tmpdir } from "node:os";
import path from "node:path";
import { fileURLToPath } from "node:url";
import PQueue from "p-queue";
import { parse } from "yaml";
import { startFixture } from "./fixture.mjs";
import { withWorkgate } from "./workgate.mjs";

const REVISIONS = ["2025-11-25", "2026-07-28"];
/** Not required by the suite, but they test what the gateway promises. */
const ALSO = {
  "2025-11-25": ["server-session-lifecycle"],
  "2026-07-28": ["http-header-validation", "http-custom-header-server-validation"],
};
/** It measures a delay to within 200 ms, so nothing runs beside it. */
const TIMED = "sse-retry";

const here = path.dirname(fileURLToPath(import.meta.url));
const suite = path.dirname(createRequire(import.meta.url).resolve("@modelcontextprotocol/conformance/package.json"));
const documented = readFileSync(path.join(here, "../../docs/conformance.md"), "utf8");
const scratch = mkdtempSync(path.join(tmpdir(), "workgate-conformance-"));
const node =
  Number.parseInt(process.versions.node, 10) >= 22
    ? process.execPath
    : execFileSync("npx", ["-y", "-p", "node@22", "-c", "node -p process.execPath"], { encoding: "utf8" }).trim();

function required(revision, leg) {
  return parse(readFileSync(path.join(suite, "requirements", `${revision}.yaml`), "utf8"))[leg];
}

function runSuite(...args) {
  const env = { ...process.env, NODE_COMPILE_CACHE: path.join(scratch, "compiled") };
  return new Promise((resolve) => {
    execFile(
      node,
      [path.join(suite, "dist/index.js"), ...args],
      { cwd: here, env, maxBuffer: 1 << 28 },
      (error, _, stderr) => resolve({ failed: error !== null, stderr }),
    );
  });
}

/** What went wrong in a scenario. A warning counts, and so does a scenario that checked nothing. */
function faultsIn(results, scenario) {
  const folder = readdirSync(results).find((name) => name.replace(/-\d{4}-[\d-]+T.*/, "") === `server-${scenario}`);
  const file = path.join(results, folder ?? "", "checks.json");
  const checks = existsSync(file) ? JSON.parse(readFileSync(file, "utf8")) : [];
  const faults = checks.filter(({ status }) => status === "FAILURE" || status === "WARNING");
  if (faults.length > 0)
    return faults.map(({ id, errorMessage, description }) => `${id}: ${errorMessage ?? description}`);
  return checks.some(({ status }) => status === "SUCCESS") ? [] : ["no check ran"];
}

async function asServer(revision, fixtureRevision) {
  const results = mkdtempSync(path.join(scratch, "results-"));
  const fixture = await startFixture(fixtureRevision);
  await withWorkgate({ url: fixture.url }, async (workgate) => {
    const { lines, exited } = workgate("serve", "--no-auth", "--port", "0");
    const [ready] = await Promise.race([once(lines, "line"), exited.then(() => [])]);
    if (ready === undefined) throw new Error("The gateway did not start.");
    await runSuite("server", "--url", ready.split(" ").at(-1), "--requirements", revision, "--output-dir", results);
  }).finally(fixture.close);
  const judge = (scenario) => ({ scenario, faults: faultsIn(results, scenario) });
  return { scored: required(revision, "server").map(judge), others: ALSO[revision].map(judge) };
}

/** One at a time for each core: given a whole revision, the suite would start every client at once. */
async function asClient(revision) {
  const judge = async (scenario) => {
    const command = `${JSON.stringify(process.execPath)} driver.mjs`;
    const selection = ["--scenario", scenario, "--spec-version", revision, "--force"];
    const { failed, stderr } = await runSuite("client", "--command", command, "--timeout", "60000", ...selection);
    return { scenario, faults: failed ? [stderr] : [] };
  };
  const scenarios = required(revision, "client");
  const timed = scenarios.includes(TIMED) ? [await judge(TIMED)] : [];
  const queue = new PQueue({ concurrency: availableParallelism() });
  const rest = scenarios.filter((scenario) => scenario !== TIMED).map((scenario) => queue.add(() => judge(scenario)));
  return { scored: [...timed, ...(await Promise.all(rest))], others: [] };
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
      const isExplained = isBridged && documented.includes(`| \`${scenario}\` |`);
      if (faults.length === 0) continue;
      console.log(`  ${isExplained ? "cannot be bridged" : "FAILED"}: ${scenario}`);
      for (const fault of faults) console.log(`    ${fault}`);
      if (!isExplained) process.exitCode = 1;
    }
  }
} finally {
  rmSync(scratch, { recursive: true, force: true });
}
