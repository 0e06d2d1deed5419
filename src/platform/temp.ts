import { randomBytes, randomUUID } from "node:crypto";
import fs from "node:fs";
import { chmod, lstat, opendir, readdir, rmdir, unlink } from "node:fs/promises";
import os from "node:os";
import path from "node:path";
import { sha256 } from "../digest.js";
import { Failure } from "../errors.js";
import { isAlive } from "./alive.js";
import { attempt, succeeds } from "./files.js";

/** Programs make sockets in TMPDIR, and a socket's whole path must fit in 104 bytes. */
const MAX_HOME_LENGTH = 32;
const GATEWAY_FOLDER = /^wg-([0-9a-f]{4})-(\d+)-[0-9a-f]{8}$/;
const CONCURRENT_REMOVALS = 8;
const REMOVAL_PASSES = 2;
const salt = randomBytes(16).toString("hex");
let ours: string | undefined;
let hasSwept = false;

/** The folder that holds this process's temporary directories. */
export function tempBase(): string {
  ours ??= path.join(tempHome(), `wg-${pidSpace()}-${process.pid}-${randomBytes(4).toString("hex")}`);
  return ours;
}

/** A short real path, private to this user and this process, that cannot be worked out from `name`. Nothing is made. */
export function tempDirFor(name: string = randomUUID()): string {
  return `${tempBase()}${path.sep}${sha256(salt + name).slice(0, 12)}`;
}

/** The folder of some gateway's temporary directories that holds a real path, if one does. */
export function gatewayFolderOf(real: string): string | undefined {
  const base = tempBase();
  const home = base.slice(0, base.lastIndexOf(path.sep) + 1);
  const [name = ""] = real.startsWith(home) ? real.slice(home.length).split(path.sep, 1) : [];
  return GATEWAY_FOLDER.test(name) ? home + name : undefined;
}

/** Makes the directory and its parent for this user alone, and refuses one that somebody else has put there. */
export function ensureTempDir(directory: string): void {
  for (const level of [path.dirname(directory), directory]) {
    fs.mkdirSync(level, { recursive: true, mode: 0o700 });
    if (!isOurDirectory(fs.lstatSync(level))) {
      throw new Failure("io_error", `The temporary directory ${level} is a link or another user's. Remove it.`);
    }
  }
  if (hasSwept) return;
  hasSwept = true;
  sweepLeftovers().catch(() => {});
}

/** Never rejects: what cannot be removed now is swept up by a later gateway. */
export async function removeTempDir(directory: string): Promise<void> {
  await removeTree(directory);
  // This fails while another session uses it. It is synchronous, so that it cannot come between the steps of `ensureTempDir`.
  if (path.dirname(directory) === ours) attempt(() => fs.rmdirSync(tempBase()));
}

/** Removes what it can of a tree, read-only folders such as Go's module cache included. */
export function removeTree(directory: string): Promise<void> {
  return removeEntry(Buffer.from(directory)).catch(() => {});
}

/** Node's own `rm` starts on every entry at once, and all other work on files then waits behind it. Names are bytes. */
async function removeEntry(place: Buffer): Promise<void> {
  const stats = await lstat(place);
  if (!stats.isDirectory()) return unlink(place);
  if ((stats.mode & 0o700) !== 0o700) await chmod(place, 0o700);
  // Some disks skip entries of a folder that changes while it is read.
  for (let pass = 0; pass < REMOVAL_PASSES; pass++) {
    const removals: Promise<void>[] = [];
    for await (const entry of await opendir(place, { encoding: "latin1" })) {
      const below = Buffer.concat([place, Buffer.from(path.sep + entry.name, "latin1")]);
      removals.push((entry.isDirectory() ? removeEntry(below) : unlink(below)).catch(() => {}));
      if (entry.isDirectory() || removals.length === CONCURRENT_REMOVALS) await Promise.all(removals.splice(0));
    }
    await Promise.all(removals);
    if (
      await rmdir(place).then(
        () => true,
        () => false,
      )
    )
      return;
  }
}

/** Removes the folders of this user's gateways that were killed. */
async function sweepLeftovers(): Promise<void> {
  const home = path.dirname(tempBase());
  for (const name of await readdir(home)) {
    const [, space, pid] = GATEWAY_FOLDER.exec(name) ?? [];
    if (space === undefined || space !== pidSpace() || isAlive(Number(pid))) continue;
    const stats = await lstat(path.join(home, name)).catch(() => undefined);
    if (stats && isOurDirectory(stats)) await removeTree(path.join(home, name));
  }
}

function tempHome(): string {
  const usable = [os.tmpdir(), ...(process.platform === "win32" ? [] : ["/tmp"])]
    .filter((candidate) => succeeds(() => fs.accessSync(candidate, fs.constants.W_OK)))
    .map((candidate) => fs.realpathSync.native(candidate));
  return usable.find((candidate) => candidate.length <= MAX_HOME_LENGTH) ?? usable[0] ?? os.tmpdir();
}

/** Containers may share /tmp, and a process id means nothing outside its own. */
function pidSpace(): string {
  return sha256(attempt(() => fs.readlinkSync("/proc/self/ns/pid")) ?? "").slice(0, 4);
}

function isOurDirectory(stats: fs.Stats): boolean {
  return stats.isDirectory() && stats.uid === (process.getuid?.() ?? stats.uid);
}
