import { execFileSync, spawn } from "node:child_process";
import path from "node:path";
import { text } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { readFromPs } from "../../src/platform/process-table.js";
import { startProcess } from "../../src/platform/processes.js";
import { holdWatchdog, releaseWatchdog } from "../../src/platform/watchdog.js";
import { scatter, sleepers, uniqueSeconds } from "../support/processes.js";

function start(command: string, args: string[], env = process.env) {
  const running = startProcess({ command, args, cwd: "/", env });
  onTestFinished(() => running.end(0));
  return running;
}

function host(script: string) {
  const module = JSON.stringify(path.resolve("dist/platform/processes.js"));
  const child = spawn(process.execPath, ["--input-type=module"], { stdio: ["pipe", "inherit", "inherit"] });
  child.stdin.end(`import { startProcess } from ${module}; ${script}`);
  onTestFinished(() => void child.kill("SIGKILL"));
  return child;
}

test("passes arguments, input, output and the exit code without a shell", async () => {
  const running = start("sh", ["-c", 'cat; echo "$1" >&2; exit 3', "sh", "$HOME; *"]);
  running.stdin.end("in");
  const seen = await Promise.all([text(running.stdout), text(running.stderr), running.exited]);
  expect(seen).toEqual(["in", "$HOME; *\n", { code: 3, signal: null }]);
});

test.each(["no-such-program", "nul\0byte"])("reports that %j cannot start", async (command) => {
  const running = start(command, []);
  running.stdin.write("dropped");
  expect((await running.exited).error).toBeInstanceOf(Error);
});

test("ends children that ignore SIGTERM or left the group, and no others", async () => {
  const [seconds, other] = [uniqueSeconds(), uniqueSeconds()];
  const running = start("sh", ["-c", scatter(seconds)]);
  start("sleep", [other]);
  await expect.poll(() => sleepers(seconds)).toBe(4);
  await running.end(50);
  expect([sleepers(seconds), sleepers(other)]).toEqual([0, 1]);
});

test("gives a process time to end by itself", async () => {
  const running = start("sh", ["-c", "trap 'sleep 0.1; exit 7' TERM; echo ready; while :; do sleep 0.05; done"]);
  await new Promise((resolve) => running.stdout.once("data", resolve));
  await running.end(10_000);
  expect((await running.exited).code).toBe(7);
});

test("ends what a wrapper left behind, and then keeps no child of its own", async () => {
  const seconds = uniqueSeconds();
  const running = start("sh", ["-c", `sleep ${seconds} &`]);
  await running.exited;
  await expect.poll(() => sleepers(seconds)).toBe(1);
  await running.end();
  const table = execFileSync("ps", ["-A", "-o", "ppid=,command="], { encoding: "utf8" });
  expect(sleepers(seconds)).toBe(0);
  expect(table).not.toMatch(new RegExp(`^ *${process.pid} .*watchdog`, "m"));
});

test("leaves nothing after SIGKILL", async () => {
  const seconds = uniqueSeconds();
  const child = host(
    `startProcess({ command: "sh", args: ["-c", ${JSON.stringify(scatter(seconds))}], env: process.env })`,
  );
  await expect.poll(() => sleepers(seconds)).toBe(4);
  child.kill("SIGKILL");
  await expect.poll(() => sleepers(seconds)).toBe(0);
});

test("the watchdog does not keep Node alive", async () => {
  const seconds = uniqueSeconds();
  const child = host(
    `startProcess({ command: "sh", args: ["-c", "sleep ${seconds} >&- 2>&- <&- &"], env: process.env })`,
  );
  await expect.poll(() => child.exitCode).toBe(0);
  await expect.poll(() => sleepers(seconds)).toBe(0);
});

test("a release waits for a watchdog that an earlier one has begun to end", async () => {
  const holder = {};
  holdWatchdog(holder);
  void releaseWatchdog(holder);
  await releaseWatchdog(holder);
  const table = execFileSync("ps", ["-A", "-o", "ppid=,command="], { encoding: "utf8" });
  expect(table).not.toMatch(new RegExp(`^ *${process.pid} .*(watchdog|defunct)`, "m"));
});

test("a watchdog whose gateway died before it named its tag signals nothing", () => {
  const harmless = 'kill() { echo "$*"; }; sleep() { :; }; . src/platform/watchdog.sh';
  expect(execFileSync("/bin/sh", ["-c", harmless], { input: "", encoding: "utf8" })).toBe("");
});

test("ps gives the process table where there is no /proc", async () => {
  const { pid } = start("sleep", [uniqueSeconds()], { PATH: process.env.PATH, MARK: "here" });
  const entry = (await readFromPs()).find((candidate) => candidate.pid === pid);
  expect(entry).toMatchObject({ parent: process.pid, group: pid, environment: expect.stringContaining("MARK=here") });
});
