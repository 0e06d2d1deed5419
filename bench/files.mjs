// Measures the file tools through `workgate stdio`: the memory that a page of a 1 GB file adds, and search against
// bare ripgrep. Run `node bench/files.mjs` after a build. It exits with 1 if a figure misses its target.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { rgPath } from "@vscode/ripgrep";

const MAX_ADDED_MIB = 100;
const MAX_SEARCH_RATIO = 1.5;
const FILES = 50_000;
const ROUNDS = 11;
const LINE = `${"a line of an ordinary log ".repeat(4).slice(0, 99)}\n`;
const LOG_LINES = 10_000_000;
/** Each query, with how many files there are for each that holds it. */
const QUERIES = { absent: Number.POSITIVE_INFINITY, rare: 1000, frequent: 100, everywhere: 1 };

const base = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), "workgate-bench-")));
const root = path.join(base, "root");
fs.mkdirSync(root);
try {
  console.log(`${os.cpus().length} x ${os.cpus()[0]?.model}, Node ${process.versions.node}`);
  await measurePages();
  await measureSearch();
} finally {
  fs.rmSync(base, { recursive: true, force: true });
}

async function measurePages() {
  const log = path.join(root, "large.log");
  const block = Buffer.from(LINE.repeat(LOG_LINES / 100));
  for (let written = 0; written < 100; written++) fs.appendFileSync(log, block);
  fs.writeFileSync(path.join(root, "small.log"), LINE);
  for (const [name, startLine] of Object.entries({ first: 1, last: LOG_LINES - 499 })) {
    await withGateway(async (call, pid) => {
      await call("read_file", { path: "small.log" });
      const before = residentMib(pid, "VmRSS");
      const { time, value } = await timed(() => call("read_file", { path: "large.log", startLine }));
      if (value.content !== LINE.repeat(500)) throw new Error(`The ${name} page is wrong.`);
      const added = residentMib(pid, "VmHWM") - before;
      report(`${name} page of a 1 GB file: ${time.toFixed(0)} ms, adds ${added.toFixed(1)} MiB`, added < MAX_ADDED_MIB);
    });
  }
  for (const name of ["large.log", "small.log"]) fs.rmSync(path.join(root, name));
}

async function measureSearch() {
  const holds = (index, every) => (index + 1) % every === 0;
  for (let index = 0; index < FILES; index++) {
    const folder = path.join(root, `package${Math.floor(index / 2500)}`, `module${Math.floor(index / 25)}`);
    if (index % 25 === 0) fs.mkdirSync(folder, { recursive: true });
    const comments = Object.entries(QUERIES).map(([query, every]) => (holds(index, every) ? `// ${query}\n` : ""));
    const code = `export const value${index} = compute(${index});\n`.repeat(50);
    fs.writeFileSync(path.join(folder, `file${index}.ts`), code + comments.join(""));
  }
  await withGateway(async (call) => {
    for (const [query, every] of Object.entries(QUERIES)) {
      const matching = Math.floor(FILES / every);
      const [bare, ours] = [[], []];
      for (let round = 0; round < ROUNDS; round++) {
        bare.push((await timed(() => bareRipgrep(query))).time);
        const { time, value } = await timed(() => call("search_files", { query }));
        if (value.matches.length !== Math.min(matching, 500)) throw new Error(`The matches for ${query} are wrong.`);
        ours.push(time);
      }
      const ratio = median(ours) / median(bare);
      const times = `${median(ours).toFixed(0)} ms against ripgrep's ${median(bare).toFixed(0)} ms`;
      report(
        `search, ${matching} of ${FILES} files match: ${times}, ${ratio.toFixed(2)} times`,
        ratio <= MAX_SEARCH_RATIO,
      );
    }
  });
}

function bareRipgrep(query) {
  const args = ["--no-config", "--fixed-strings", "--ignore-case", "--line-number", query, "."];
  const child = spawn(rgPath, args, { cwd: root, stdio: ["ignore", "pipe", "inherit"] });
  child.stdout.resume();
  return once(child, "close");
}

async function withGateway(work) {
  const main = fileURLToPath(new URL("../dist/cli/main.js", import.meta.url));
  const homes = { XDG_CONFIG_HOME: path.join(base, "config"), WORKGATE_STATE_DIR: path.join(base, "state") };
  const gateway = spawn(process.execPath, [main, "stdio", "--dir", root], {
    env: { PATH: process.env.PATH, WORKGATE_LOG_LEVEL: "error", ...homes },
    stdio: ["pipe", "pipe", "inherit"],
  });
  const closed = once(gateway, "close");
  const replies = createInterface({ input: gateway.stdout })[Symbol.asyncIterator]();
  const send = (message) => gateway.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
  let id = 0;
  const request = async (method, params) => {
    send({ id: ++id, method, params });
    for (;;) {
      const reply = JSON.parse((await replies.next()).value);
      if (reply.error || reply.result?.isError) throw new Error(JSON.stringify(reply));
      if (reply.id === id) return reply.result;
    }
  };
  const call = async (tool, input) =>
    (await request("tools/call", { name: `developer__${tool}`, arguments: input })).structuredContent;
  try {
    await request("initialize", {
      protocolVersion: "2025-11-25",
      capabilities: {},
      clientInfo: { name: "bench", version: "1" },
    });
    send({ method: "notifications/initialized" });
    await work(call, gateway.pid);
  } finally {
    gateway.stdin.end();
    await closed;
  }
}

/** Linux keeps the peak, as `VmHWM`. Elsewhere there is only the present size. */
function residentMib(pid, field) {
  if (process.platform !== "linux") return Number(execFileSync("ps", ["-o", "rss=", "-p", `${pid}`])) / 1024;
  return Number(fs.readFileSync(`/proc/${pid}/status`, "utf8").match(`${field}:\\s+(\\d+)`)[1]) / 1024;
}

async function timed(work) {
  const start = performance.now();
  const value = await work();
  return { value, time: performance.now() - start };
}

function median(values) {
  return values.toSorted((a, b) => a - b)[values.length >> 1];
}

function report(line, isMet) {
  console.log(isMet ? line : `${line}: MISSES ITS TARGET`);
  if (!isMet) process.exitCode = 1;
}
