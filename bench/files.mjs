// The file tools through `workgate stdio`: the memory that a page of a 1 GB file adds, and finding against bare ripgrep.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import path from "node:path";
import { rgPath } from "@vscode/ripgrep";
import { dir, env } from "./support/contenders.mjs";
import { inTurns, milliseconds } from "./support/measuring.mjs";
import { piped } from "./support/piped.mjs";

const SEARCHED_FILES = 50_000;
const NAMED_FILES = 300_000;
const LINE = `${"a line of an ordinary log ".repeat(4).slice(0, 99)}\n`;
const LOG_LINES = 10_000_000;
/** Each query, with how many files there are for each that holds it. */
const QUERIES = { absent: Number.POSITIVE_INFINITY, rare: 1000, frequent: 100, everywhere: 1 };
const IGNORED =
  "node_modules dist/ /build coverage *.log *.tsbuildinfo .cache .DS_Store *.py[cod] .vscode/* !.vscode/tasks.json";

export default async function files(report) {
  await pages(report);
  execFileSync("git", ["init", "-q", dir], { env });
  fs.writeFileSync(path.join(dir, ".gitignore"), IGNORED.replaceAll(" ", "\n"));
  await search(report);
  await findByName(report);
}

async function pages(report) {
  const log = path.join(dir, "large.log");
  const block = Buffer.from(LINE.repeat(LOG_LINES / 100));
  for (let written = 0; written < 100; written++) fs.appendFileSync(log, block);
  fs.writeFileSync(path.join(dir, "small.log"), LINE);
  for (const [name, startLine] of Object.entries({ first: 1, last: LOG_LINES - 499 })) {
    await withGateway(async ({ call, mebibytes }) => {
      await call("read_file", { path: "small.log" });
      const before = mebibytes("VmRSS");
      const time = await milliseconds(async () => {
        const { content } = await call("read_file", { path: "large.log", startLine });
        if (content !== LINE.repeat(500)) throw new Error(`The ${name} page is wrong.`);
      });
      report.samples(`Time for the ${name} page of a 1 GB file`, "ms", { read_file: [time] });
      report.bound(`Memory that the ${name} page of a 1 GB file adds`, mebibytes("VmHWM") - before, 100, "MiB");
    });
  }
  for (const name of ["large.log", "small.log"]) fs.rmSync(path.join(dir, name));
}

/** The path of a file in a tree with 25 files in each folder. */
function fileOf(index) {
  const folder = path.join(dir, `package${Math.floor(index / 2500)}`, `module${Math.floor(index / 25)}`);
  if (index % 25 === 0) fs.mkdirSync(folder, { recursive: true });
  return path.join(folder, `file${index}.ts`);
}

async function search(report) {
  for (let index = 0; index < SEARCHED_FILES; index++) {
    const comments = Object.entries(QUERIES).map(([query, every]) =>
      (index + 1) % every === 0 ? `// ${query}\n` : "",
    );
    fs.writeFileSync(fileOf(index), `export const value${index} = compute(${index});\n`.repeat(50) + comments.join(""));
  }
  await withGateway(async ({ call }) => {
    for (const [query, every] of Object.entries(QUERIES)) {
      const matching = Math.floor(SEARCHED_FILES / every);
      const ours = async () => {
        const { matches } = await call("search_files", { query });
        if (matches.length !== Math.min(matching, 500)) throw new Error(`The matches for ${query} are wrong.`);
      };
      const measure = `Time for a search that matches ${matching.toLocaleString("en")} of 50,000 files`;
      await compare(report, measure, "ripgrep", ours, [
        "--fixed-strings",
        "--ignore-case",
        "--line-number",
        query,
        ".",
      ]);
    }
  });
}

async function findByName(report) {
  // Only the names matter, and links are quicker to make than files.
  for (let index = SEARCHED_FILES; index < NAMED_FILES; index++) fs.linkSync(fileOf(index % 100), fileOf(index));
  await withGateway(async ({ call }) => {
    // The first fills its page early, and the second must look in every folder.
    for (const [pattern, count] of Object.entries({ "**/*.ts": 500, "**/file299999.*": 1 })) {
      const ours = async () => {
        const { entries } = await call("list_directory", { pattern });
        if (entries.length !== count) throw new Error(`The entries for ${pattern} are wrong.`);
      };
      await compare(report, `Time to find \`${pattern}\` in 300,000 files`, "`rg --files`", ours, ["--files"]);
    }
  });
}

async function compare(report, measure, against, ours, args) {
  const ripgrep = () => {
    const child = spawn(rgPath, ["--no-config", ...args], { cwd: dir, env, stdio: ["ignore", "pipe", "inherit"] });
    child.stdout.resume();
    return once(child, "close");
  };
  const time = report.samples(measure, "ms", await inTurns(7, { workgate: ours, ripgrep }, milliseconds));
  report.bound(`${measure}, against ${against}`, time.workgate / time.ripgrep, 1.5);
}

async function withGateway(work) {
  const gateway = await piped(["stdio", "--dir", dir], { env });
  await work(gateway).finally(gateway.close);
}
