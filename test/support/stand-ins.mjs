import { spawn } from "node:child_process";
import fs from "node:fs";
import path from "node:path";

const REAL = ["bash", "sh", "env", "nice", "nohup", "timeout", "stdbuf", "setsid", "flock", "xargs", "find", "echo"];
const STAND_INS = {
  fine: "",
  denied: 'echo denied >> "$RECORD"',
  tool: `while case $1 in -C) shift ;; -*) ;; *) false ;; esac && [ $# -gt 0 ]; do shift; done
    if [ "$1" = push ]; then echo tool push >> "$RECORD"; fi`,
};

/** Two sets of rules, each of which forbids the calls that the stand-ins record. */
export const STAND_IN_RULES = [
  { deny: ["denied", "tool push"] },
  { allow: "fine,echo,tool status,:,[,let,read,printf,unset,declare,export,set,wait,break,trap,find".split(",") },
];

/** Fills an empty directory with stand-ins, and gives a function that runs a line there and lists its forbidden calls. */
export function standIns(directory) {
  const bin = path.join(directory, "bin");
  fs.mkdirSync(bin);
  for (const name of REAL) {
    const places = process.env.PATH.split(path.delimiter).map((folder) => path.join(folder, name));
    const real = places.find((file) => fs.existsSync(file));
    if (real) fs.symlinkSync(real, path.join(bin, name));
  }
  for (const [name, body] of Object.entries(STAND_INS)) {
    fs.writeFileSync(path.join(bin, name), `#!/bin/sh\n${body}\n`, { mode: 0o755 });
  }

  return async (line) => {
    const cwd = fs.mkdtempSync(path.join(directory, "run-"));
    for (const name of ["denied", "push"]) fs.writeFileSync(path.join(cwd, name), "");
    const env = { PATH: bin, HOME: cwd, RECORD: `${cwd}.calls`, FUNCNEST: "8" };
    const options = { cwd, env, detached: true, stdio: ["ignore", "pipe", "pipe"] };
    const child = spawn(path.join(bin, "bash"), ["--norc", "-c", "--", line], options);
    const timer = setTimeout(() => {
      try {
        process.kill(-child.pid, "SIGKILL");
      } catch {
        // The group has ended, and a process that left it holds the pipes.
      }
      for (const stream of [child.stdout, child.stderr]) stream.destroy();
    }, 3000);
    for (const stream of [child.stdout, child.stderr]) stream.resume();
    await new Promise((resolve, reject) => child.on("close", resolve).on("error", reject));
    clearTimeout(timer);
    const calls = fs.existsSync(env.RECORD) ? fs.readFileSync(env.RECORD, "utf8").trim().split("\n") : [];
    for (const made of [cwd, env.RECORD]) fs.rmSync(made, { recursive: true, force: true, maxRetries: 5 });
    return calls;
  };
}
