import { randomBytes } from "node:crypto";
import { chmodSync, renameSync, statSync } from "node:fs";
import path from "node:path";
import { errnoOf } from "../errors.js";
import { inFolderOf } from "../platform/files.js";
import { isInside } from "../platform/paths.js";
import { printable } from "../telemetry/printable.js";

/**
 * Renames an entry where it is, so that no program looks at it, and returns its new path. It is never deleted, since the
 * user may have written it while the command ran. A link is renamed, not followed. Its folder's path must be real.
 */
export function setAside(file: string): string {
  const suffix = asideSuffix();
  inFolderOf(file, (entry) => {
    try {
      renameSync(entry, entry + suffix);
    } catch (error) {
      if (errnoOf(error) !== "EACCES") throw error;
      // The command may have locked the folder behind it.
      chmodSync(path.dirname(entry), statSync(path.dirname(file)).mode | 0o700);
      renameSync(entry, entry + suffix);
    }
  });
  return file + suffix;
}

/** A path as a command's result names it. */
export function shownIn(root: string, file: string): string {
  return printable(isInside(root, file) ? path.relative(root, file) : file);
}

export function asideSuffix(): string {
  return `.set-aside-${randomBytes(4).toString("hex")}`;
}
