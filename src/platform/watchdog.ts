import { type ChildProcess, spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import type { Socket } from "node:net";
import { fileURLToPath } from "node:url";

/** The start of the tag in the environment of everything that this process starts. */
export const OUR_TAG = `${randomBytes(6).toString("hex")}.`;

const groups = new Set<number>();
const holders = new Set<object>();
let watchdog: ChildProcess | undefined;
/** Settles once those that were let go have ended. Every release waits for it, whichever let them go. */
let ended: Promise<void> = Promise.resolve();

/** Keeps a watchdog running until `releaseWatchdog`. Should this process die, it ends all that was started. */
export function holdWatchdog(holder: object): void {
  holders.add(holder);
  if (watchdog !== undefined || process.platform === "win32") return;
  const child = spawn("/bin/sh", [fileURLToPath(new URL("watchdog.sh", import.meta.url))], {
    cwd: "/",
    detached: true,
    env: { PATH: `/usr/bin:/bin:${process.env.PATH ?? ""}`, LC_ALL: "C" },
    stdio: ["pipe", "ignore", "ignore"],
  });
  const forget = (): void => {
    if (watchdog === child) watchdog = undefined;
  };
  child.on("error", forget).on("exit", forget).unref();
  if (child.pid === undefined) return;
  watchdog = child;
  (child.stdin as Socket).on("error", forget).unref();
  child.stdin.write(`${OUR_TAG}\n${[...groups].map((group) => `+ ${group}\n`).join("")}`);
}

export async function releaseWatchdog(holder: object): Promise<void> {
  holders.delete(holder);
  const child = watchdog;
  if (holders.size === 0 && child !== undefined) {
    watchdog = undefined;
    child.ref();
    const closed = new Promise<void>((resolve) => child.once("close", () => resolve()).kill("SIGKILL"));
    ended = ended.then(() => closed);
  }
  await ended;
}

export function watchGroup(group: number): void {
  groups.add(group);
  watchdog?.stdin?.write(`+ ${group}\n`);
}

export function unwatchGroup(group: number): void {
  if (groups.delete(group)) watchdog?.stdin?.write(`- ${group}\n`);
}
