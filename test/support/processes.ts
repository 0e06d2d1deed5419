import { execFileSync } from "node:child_process";
import { randomInt } from "node:crypto";

/** A duration for `sleep` by which a test knows its own processes. */
export function uniqueSeconds() {
  return `300.${randomInt(1e8, 1e9)}`;
}

/** How many processes run `sleep` for this duration. */
export function sleepers(seconds: string) {
  const commands = execFileSync("ps", ["-A", "-ww", "-o", "command="], { encoding: "utf8", maxBuffer: 64 << 20 });
  return commands.split("\n").filter((line) => line.trim() === `sleep ${seconds}`).length;
}

/** A shell line that leaves four sleepers: a plain one, an orphan, a daemon, and one with no group or environment. */
export function scatter(seconds: string, node = process.execPath) {
  const detach = (options: string, rest: string) =>
    `"${node}" -e 'require("child_process").spawn("sleep", ["${seconds}"], { detached: true, stdio: "ignore", ${options} })${rest}'`;
  const bare = detach("env: { PATH: process.env.PATH }", "");
  return `trap '' TERM; (env -i sleep ${seconds} &); ${detach("", ".unref()")}; ${bare} & sleep ${seconds}`;
}
