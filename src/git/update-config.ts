import fs from "node:fs";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { errnoOf } from "../errors.js";
import { contentAtRealPath, inFolderOf } from "../platform/files.js";
import { runGit } from "./run.js";
import type { Change } from "./settings.js";

const LOCK_TIMEOUT_MS = 5000;
const LOCK_RETRY_MS = 15;

/**
 * Rewrites a configuration under git's own lock. It writes in place, since a sandbox's read-only mount would fall off a
 * file that was replaced.
 */
export async function updateConfig(real: string, edit: (content: Buffer) => Buffer | Promise<Buffer>): Promise<void> {
  await lock(`${real}.lock`);
  try {
    const old = contentAtRealPath(real) ?? (fs.existsSync(real) ? undefined : Buffer.alloc(0));
    if (old === undefined) throw new Error(`${real} cannot be read`);
    const content = await edit(old);
    const flags = fs.constants.O_WRONLY | fs.constants.O_CREAT | fs.constants.O_NOFOLLOW | fs.constants.O_NONBLOCK;
    const descriptor = inFolderOf(real, (entry) => fs.openSync(entry, flags));
    try {
      // The padding keeps a reader from seeing the end of a longer, older text.
      fs.writeFileSync(
        descriptor,
        Buffer.concat([content, Buffer.alloc(Math.max(0, old.length - content.length), "\n")]),
      );
      fs.ftruncateSync(descriptor, content.length);
    } catch (error) {
      // A full disk still has room for what was there.
      fs.writeSync(descriptor, old, 0, old.length, 0);
      fs.ftruncateSync(descriptor, old.length);
      throw error;
    } finally {
      fs.closeSync(descriptor);
    }
  } finally {
    inFolderOf(`${real}.lock`, (entry) => fs.rmSync(entry, { force: true }));
  }
}

/** `content` with these changes made by git, which keeps comments and layout. `scratch` is a folder of the gateway's own. */
export async function withChanges(content: Buffer, changes: readonly Change[], scratch: string): Promise<Buffer> {
  const file = path.join(scratch, "config");
  fs.writeFileSync(file, content);
  for (const { key, to } of changes) {
    const config = (action: string, ...value: string[]): Promise<unknown> =>
      runGit("config", ["--file", file, action, "--", key, ...value]);
    if (to.length === 0) await config("--unset-all");
    for (const [index, value] of to.entries()) {
      if (!(await config(index === 0 ? "--replace-all" : "--add", value))) throw new Error(`git could not set ${key}`);
    }
  }
  return fs.readFileSync(file);
}

async function lock(file: string): Promise<void> {
  for (const deadline = Date.now() + LOCK_TIMEOUT_MS; ; await sleep(LOCK_RETRY_MS)) {
    try {
      return inFolderOf(file, (entry) => fs.writeFileSync(entry, "", { flag: "wx" }));
    } catch (error) {
      if (errnoOf(error) !== "EEXIST") throw error;
      if (Date.now() > deadline) throw new Error(`${file} exists. If no git is running, remove it`, { cause: error });
    }
  }
}
