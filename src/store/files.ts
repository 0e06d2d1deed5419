// `workgate connect` loads this file on every start, so it does without `node:crypto` and `node:fs/promises`.
import fs from "node:fs";
import path from "node:path";
import { errnoOf, messageOf, UsageError } from "../errors.js";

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
    if (errnoOf(error) === "ENOSPC") return;
    throw new UsageError(
      `The state directory ${stateDir} cannot be used (${messageOf(error)}). Set WORKGATE_STATE_DIR or stateDir to another.`,
    );
  }
}

/** A reader sees the old text or the new, whenever the writer dies. */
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
    await rename(draft, file);
  } catch (error) {
    await rm(draft, { force: true });
    throw error;
  }
}

export function readIfPresent(file: string): string | undefined {
  try {
    return fs.readFileSync(file, "utf8");
  } catch (error) {
    if (errnoOf(error) === "ENOENT") return undefined;
    throw error;
  }
}

export function namesIn(directory: string): string[] {
  try {
    return fs.readdirSync(directory);
  } catch (error) {
    if (errnoOf(error) === "ENOENT") return [];
    throw error;
  }
}
