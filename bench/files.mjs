// Measures the file tools through `workgate stdio`: the memory that a page of a 1 GB file adds, and search against
// bare ripgrep. Run `node bench/files.mjs` after a build. It exits with 1 if a figure misses its target.
import { spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { rgPath } from "@vscode/ripgrep";
import { median } from "./support/measuring.mjs";
import { piped } from "./support/piped.mjs";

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
    await withGateway(async (call, mebibytes) => {
      await call("read_file", { path: "small.log" });
      const before = mebibytes("VmRSS");
      const { time, value } = await timed(() => call("read_file", { path: "large.log", startLine }));
      if (value.content !== LINE.repeat(500)) throw new Error(`The ${name} page is wrong.`);
      const added = mebibytes("VmHWM") - before;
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
  const homes = { XDG_CONFIG_HOME: path.join(base, "config"), WORKGATE_STATE_DIR: path.join(base, "state") };
  const { call, mebibytes, close } = await piped(["stdio", "--dir", root], {
    env: { PATH: process.env.PATH, ...homes },
  });
  await work(call, mebibytes).finally(close);
}

async function timed(work) {
  const start = performance.now();
  const value = await work();
  return { value, time: performance.now() - start };
}

function report(line, isMet) {
  console.log(isMet ? line : `${line}: MISSES ITS TARGET`);
  if (!isMet) process.exitCode = 1;
}
