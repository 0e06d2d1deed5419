// `workgate connect` loads this file on every start, so it does without `node:crypto` and `node:fs/promises`.
import fs from "node:fs";
import path from "node:path";
import { errnoOf, messageOf, UsageError } from "../errors.js";
import { SYSTEM } from "../platform/traits.js";

/** Makes the state directory, or a folder in it, for its owner alone. */
export function ensurePrivateDirectory(directory: string): void {
  fs.mkdirSync(directory, { recursive: true, mode: 0o700 });
}

export function prepareStateDirectory(stateDir: string): void {
  try {
    ensurePrivateDirectory(stateDir);
    const { mode, uid } = fs.statSync(stateDir);
    // A sticky directory such as /tmp is everybody's, and must stay so.
    if ((mode & 0o077) !== 0 && (mode & 0o1000) === 0 && uid === process.getuid?.()) fs.chmodSync(stateDir, 0o700);
  } catch (error) {
    if (isDiskFull(error)) return;
    throw new UsageError(
      `The state directory ${stateDir} cannot be used (${messageOf(error)}). Set WORKGATE_STATE_DIR or stateDir to another.`,
    );
  }
}

/** A reader sees the old text or the new, whenever the writer dies. Once it resolves, a power failure does not undo it. */
export async function writePrivateFile(file: string, text: string): Promise<void> {
  ensurePrivateDirectory(path.dirname(file));
  const draft = `${file}.${Math.random().toString(16).slice(2)}.tmp`;
  const { open, rename, rm } = fs.promises;
  try {
    const handle = await open(draft, "wx", 0o600);
    try {
      await handle.writeFile(text);
      await handle.datasync();
    } finally {
      await handle.close();
    }
    await durably(path.dirname(file), () => rename(draft, file));
  } catch (error) {
    await rm(draft, { force: true });
    throw namingFile(error, file);
  }
}

/** Like `writeFileSync`, whose error does not say which file it was that did not fit. */
export function writeText(file: string, text: string, mode?: number): void {
  try {
    fs.writeFileSync(file, text, { mode });
  } catch (error) {
    throw namingFile(error, file);
  }
}

function namingFile(error: unknown, file: string): unknown {
  if (!(error instanceof Error) || "path" in error) return error;
  return Object.assign(error, { message: `${error.message} '${file}'`, path: file });
}

/** Once it resolves, a power failure does not bring the file back. */
export function removeFile(file: string): Promise<void> {
  return durably(path.dirname(file), () => fs.promises.rm(file, { force: true }));
}

/** A file's name is part of its directory, which must be synced too. It is opened first, so that a failure changes nothing. */
async function durably(directory: string, change: () => Promise<void>): Promise<void> {
  if (!SYSTEM.canSyncDirectories) return change();
  const handle = await fs.promises.open(directory, "r");
  try {
    await change();
    await handle.sync().catch((error: unknown) => {
      // Some network disks cannot sync a directory.
      if (errnoOf(error) !== "EINVAL" && errnoOf(error) !== "ENOTSUP") throw error;
    });
  } finally {
    await handle.close();
  }
}

export function readIfPresent(file: string): string | undefined {
  return unlessMissing(() => fs.readFileSync(file, "utf8"));
}

export function namesIn(directory: string): string[] {
  return unlessMissing(() => fs.readdirSync(directory)) ?? [];
}

function unlessMissing<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if (errnoOf(error) === "ENOENT") return undefined;
    throw error;
  }
}

export function isDiskFull(error: unknown): boolean {
  return errnoOf(error) === "ENOSPC" || errnoOf(error) === "EDQUOT";
}
