// What a path check and the file tools cost: against a plain call, and against the official filesystem server.
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { createRequire } from "node:module";
import path from "node:path";
import { Client } from "./support/client.mjs";
import { base, dir, env, serverEntry, start, writeConfig } from "./support/contenders.mjs";
import { cpuMicroseconds, cpuPerCall, inTurns, median, milliseconds, repeat } from "./support/measuring.mjs";
import { piped } from "./support/piped.mjs";

const FILESYSTEM_SERVER = createRequire(import.meta.url).resolve(
  "@modelcontextprotocol/server-filesystem/dist/index.js",
);
const FILES = 200;
const CONTENT = Array.from(
  { length: 100 },
  (_, line) => `export const value${line} = compute(${line}, "some text");\n`,
).join("");
const LARGE_BYTES = 50_000_000;

/** Calls go round the files of 20 folders, so that no path is checked twice in a row. */
const fileOf = (index) => `src/part${index % 20}/file${index % FILES}.ts`;

export default async function paths(report) {
  // A developer's home, in which every check must look for links to credentials.
  for (const folder of [".ssh", ".config/git", ".config/gh", ".local/share", ".cargo", ".claude"])
    fs.mkdirSync(path.join(base, folder), { recursive: true });
  execFileSync("git", ["init", "-q", dir], { env });
  for (let index = 0; index < FILES; index++) {
    fs.mkdirSync(path.dirname(path.join(dir, fileOf(index))), { recursive: true });
    fs.writeFileSync(path.join(dir, fileOf(index)), CONTENT);
  }
  const developer = { builtin: "developer", toolsets: ["files"] };
  const config = writeConfig("paths", {
    b: serverEntry(),
    checked: { ...serverEntry(), pathArguments: ["path"] },
    developer,
  });
  const target = { ...(await start("workgate", { config })), prefix: "" };
  const client = await new Client(target).open();
  await cpu(report, client);
  await largeEdit(report, client, await client.another(0));
  await Promise.all([client.pool.destroy(), target.stop()]);
  await againstFilesystemServer(report);
}

async function cpu(report, client) {
  const expecting = (wanted, tool, input) => async (index) => {
    const answer = await client.call(tool, input(fileOf(index)));
    if (!answer.includes(wanted)) throw new Error(`A wrong answer: ${answer}`);
  };
  // The server does not say that its tool only reads, so the path gets the longer check, for writing.
  const calls = {
    "plain call": expecting(dir, "b__echo", (file) => ({ text: "call", path: file })),
    "one checked path": expecting(dir, "checked__echo", (file) => ({ text: "call", path: path.join(dir, file) })),
    read_file: expecting("value99", "developer__read_file", (file) => ({ path: file })),
  };
  await inTurns(1, calls, (call) => repeat(6000, 32, call));
  const samples = await inTurns(15, calls, (call) => cpuPerCall(client.target, 1500, call));
  const cost = report.samples("CPU per call of one gateway, 32 at a time", "µs", samples, { charted: true });
  report.bound(
    "CPU for a call with one checked path, against a plain one",
    cost["one checked path"] / cost["plain call"],
    1.5,
  );
  report.bound("CPU for `read_file` of 100 lines, against a plain call", cost.read_file / cost["plain call"], 4);

  // Calls that arrive together share one look at the disk. A call that comes alone pays for all of it.
  const alone = async (call) => {
    const before = cpuMicroseconds(client.target.child.pid);
    await repeat(400, 1, call);
    return (cpuMicroseconds(client.target.child.pid) - before) / 400;
  };
  const single = report.samples("CPU per call, one at a time", "µs", await inTurns(5, calls, alone));
  const ratio = single["one checked path"] / single["plain call"];
  report.bound("CPU for a call with one checked path, against a plain one, one call at a time", ratio, 1.5);
}

async function largeEdit(report, editor, other) {
  const file = path.join(dir, "large.ts");
  fs.writeFileSync(file, `${CONTENT.repeat(LARGE_BYTES / CONTENT.length)}version 0\n`);
  const waits = [];
  for (let round = 0; round < 5; round++) {
    const state = { isEditing: true, longest: 0 };
    const input = { path: "large.ts", search: `version ${round}`, replace: `version ${round + 1}` };
    const editing = editor.call("developer__replace_in_file", input).finally(() => (state.isEditing = false));
    while (state.isEditing)
      state.longest = Math.max(state.longest, await milliseconds(() => other.call("b__echo", { text: "" })));
    if (!(await editing).startsWith("Replaced 1")) throw new Error(`The edit failed: ${await editing}`);
    waits.push(state.longest);
  }
  fs.rmSync(file);
  report.samples("Longest wait during an edit of 50 MB", "ms", { "another session": waits });
  report.bound("Longest wait of another session while a 50 MB file is edited", median(waits), 100, "ms");
}

/** Both are on a pipe, with one call at a time, and work on the same files. */
async function againstFilesystemServer(report) {
  const ours = await piped(["stdio", "--dir", dir], { env });
  const theirs = await piped([dir], { env }, FILESYSTEM_SERVER);
  const direct = (name, input) => theirs.request("tools/call", { name, arguments: input });
  // The replacement still holds the text that is searched for, so that each file can be edited again and again.
  const [search, replace] = ["value50 =", "value50 = "];
  const jobs = {
    "`read_file`": [
      (file) => ours.call("read_file", { path: file }),
      (file) => direct("read_text_file", { path: file }),
    ],
    "`write_file`": [
      (file) => ours.call("write_file", { path: file, content: CONTENT }),
      (file) => direct("write_file", { path: file, content: CONTENT }),
    ],
    "an edit": [
      (file) => ours.call("replace_in_file", { path: file, search, replace }),
      (file) => direct("edit_file", { path: file, edits: [{ oldText: search, newText: replace }] }),
    ],
  };
  for (const [job, [workgate, official]] of Object.entries(jobs)) {
    const timeOf = async (call) => {
      const times = [];
      for (let index = 0; index < FILES; index++)
        times.push(await milliseconds(() => call(path.join(dir, fileOf(index)))));
      return 1000 * median(times);
    };
    const subjects = { workgate, "filesystem server": official };
    await inTurns(3, subjects, timeOf);
    const time = report.samples(`Time for ${job}`, "µs", await inTurns(7, subjects, timeOf));
    const measure = `Time for ${job} through the gateway, against the official filesystem server called directly`;
    report.bound(measure, time.workgate / time["filesystem server"], 1);
  }
  await Promise.all([ours.close(), theirs.close()]);
}
