// Tells whether input for a terminal's running command may be read by a shell, and so be run as commands.
import { setTimeout as sleep } from "node:timers/promises";
import { commandLineOf } from "../../../platform/process-table.js";
import { directoryOfReader } from "../../../platform/working-directory.js";
import type { Terminal } from "./terminal.js";

const SHELL = "(?:r?bash|(?:d?a|m?k|t?c|z|fi)?sh)";
/** Such a command may start a shell later, or on another machine. The `shell` of Django and Flask is Python. */
const NAMES_A_SHELL = new RegExp(
  String.raw`\b(?:${SHELL}|(?<!(?:\.py|django-admin|flask) +)shell|ssh|su|sudo|eval)\b|/dev/stdin`,
  "i",
);
const SHELL_READS = /(?<![\w./-])(?:read|select|mapfile|readarray)(?![\w./-])/;
const SHELL_PROCESS = new RegExp(String.raw`^-?(?:\S*/)?${SHELL}(?: |$)`);
/** Version managers start a program through a script, so a shell that runs only briefly does not count. */
const LAUNCHER_MS = 3000;
const CHECK_INTERVAL_MS = 100;

export function namesAShell({ lastCommand = "" }: Terminal): boolean {
  return NAMES_A_SHELL.test(lastCommand);
}

/** Also looks at what is running, since any script or program can start a shell. */
export async function shellMayRead(terminal: Terminal): Promise<boolean> {
  if (namesAShell(terminal) || SHELL_READS.test(terminal.lastCommand ?? "")) return true;
  const { running } = terminal;
  while (await hasShellOnInput(terminal)) {
    if (Date.now() - (running?.startedAt ?? 0) > LAUNCHER_MS || terminal.running !== running) return true;
    await sleep(CHECK_INTERVAL_MS);
  }
  return false;
}

/** A shell that was given its code with `-c`, as the terminal's own was, reads nothing while it waits for a child. */
async function hasShellOnInput({ tree }: Terminal): Promise<boolean> {
  const members = await tree.members();
  const checks = members.map(async (entry) => {
    const line = await commandLineOf(entry.pid);
    const isWaiting = /^\S+(?: --\w+)* -[a-z]*c /.test(line) && members.some(({ parent }) => parent === entry.pid);
    return SHELL_PROCESS.test(line) && !isWaiting && (await directoryOfReader([entry])) !== undefined;
  });
  // With no process in sight, nothing can be ruled out.
  return members.length === 0 || (await Promise.all(checks)).includes(true);
}
