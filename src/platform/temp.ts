import { createHash, randomBytes } from "node:crypto";
import fs from "node:fs";
import { chmod, lstat, readdir, rm } from "node:fs/promises";
import os from "node:os";
import path from "node:path";
import { Failure } from "../errors.js";
import { isAlive } from "./alive.js";
import { isInside } from "./paths.js";

/** Programs make sockets in TMPDIR, and a socket's whole path must fit in 104 bytes. */
const LONGEST_HOME = 32;
const GATEWAY_FOLDER = /^wg-([0-9a-f]{4})-(\d+)-[0-9a-f]{8}$/;
const salt = randomBytes(16);
let ours: string | undefined;
let hasSwept = false;

/** The folder that holds this process's temporary directories. */
export function tempBase(): string {
  ours ??= path.join(tempHome(), `wg-${pidSpace()}-${process.pid}-${randomBytes(4).toString("hex")}`);
  return ours;
}

/** A short real path, private to this user and this process, that cannot be worked out from `name`. Nothing is made. */
export function tempDirFor(name: string): string {
  return `${tempBase()}${path.sep}${digest(salt, name).slice(0, 12)}`;
}

/** The folder of some gateway's temporary directories that holds a real path, if one does. */
export function gatewayFolderOf(real: string): string | undefined {
  const home = path.dirname(tempBase());
  const [name = ""] = isInside(home, real) ? path.relative(home, real).split(path.sep) : [];
  return GATEWAY_FOLDER.test(name) ? path.join(home, name) : undefined;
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
  try {
    // Synchronous, so that it cannot come between the two steps of `ensureTempDir`.
    if (path.dirname(directory) === ours) fs.rmdirSync(ours);
  } catch {
    // Another session still uses it.
  }
}

/** Removes what it can of a tree, read-only folders such as Go's module cache included. */
export async function removeTree(directory: string): Promise<void> {
  const remove = (): Promise<void> => rm(directory, { recursive: true, force: true, maxRetries: 2 });
  await remove()
    .catch(() => unlock(directory).then(remove))
    .catch(() => {});
}

async function unlock(directory: string): Promise<void> {
  if (!(await lstat(directory)).isDirectory()) return;
  await chmod(directory, 0o700);
  for (const entry of await readdir(directory, { withFileTypes: true })) {
    if (entry.isDirectory()) await unlock(path.join(directory, entry.name));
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
  const usable = [os.tmpdir(), ...(process.platform === "win32" ? [] : ["/tmp"])].flatMap((candidate) => {
    try {
      fs.accessSync(candidate, fs.constants.W_OK);
      return fs.realpathSync.native(candidate);
    } catch {
      return [];
    }
  });
  return usable.find((candidate) => candidate.length <= LONGEST_HOME) ?? usable[0] ?? os.tmpdir();
}

/** Containers may share /tmp, and a process id means nothing outside its own. */
function pidSpace(): string {
  const link = "/proc/self/ns/pid";
  return digest(fs.existsSync(link) ? fs.readlinkSync(link) : "").slice(0, 4);
}

function digest(...parts: (string | Buffer)[]): string {
  return parts.reduce((hash, part) => hash.update(part), createHash("sha256")).digest("hex");
}

function isOurDirectory(stats: fs.Stats): boolean {
  return stats.isDirectory() && stats.uid === (process.getuid?.() ?? stats.uid);
}
