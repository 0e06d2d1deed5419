// The changes to project settings that a person has allowed, so that no running command is blamed for them.
import { LruMap } from "toad-cache";
import { stampOf } from "../platform/files.js";

const MAX_REMEMBERED_FILES = 1000;
const UNDER_WAY = "under way";
const approved = new LruMap<string>(MAX_REMEMBERED_FILES);

/** Runs `change`, and remembers what it made of these files. */
export async function asApproved<T>(files: readonly string[], change: () => Promise<T>): Promise<T> {
  for (const file of files) approved.set(file, UNDER_WAY);
  try {
    const result = await change();
    for (const file of files) approved.set(file, stampOf(file));
    return result;
  } catch (error) {
    // The files hold what someone else put there, which nobody has approved.
    approved.deleteMany([...files]);
    throw error;
  }
}

export function isApproved(file: string): boolean {
  const stamp = approved.get(file);
  return stamp === UNDER_WAY || stamp === stampOf(file);
}
