import { existsSync, lstatSync } from "node:fs";
import os from "node:os";
import path from "node:path";
import { Failure, messageOf } from "../../errors.js";
import { stateHome } from "../../platform/paths.js";
import { SYSTEM } from "../../platform/traits.js";
import { ensurePrivateDirectory } from "../../store/files.js";

/**
 * Where the locks of edited files are kept. All of a user's gateways must agree on it, so its first choice depends on no
 * setting or variable. The others serve where /tmp is read-only, or another user has taken the name.
 */
export function lockDirectory(): string {
  const uid = process.getuid?.();
  const name = `workgate-locks-${uid ?? "user"}`;
  const problems: string[] = [];
  for (const parent of parents()) {
    const directory = path.join(parent, name);
    try {
      if (!existsSync(directory)) ensurePrivateDirectory(directory);
      const stats = lstatSync(directory);
      if (stats.isDirectory() && stats.uid === (uid ?? stats.uid)) return directory;
      problems.push(`${directory} is a link or another user's`);
    } catch (error) {
      problems.push(messageOf(error));
    }
  }
  throw new Failure(
    "io_error",
    `Nothing was changed, since there is no place for the lock by which gateways take turns (${problems.join("; ")}). The user should make /tmp or TMPDIR writable.`,
  );
}

function* parents(): Generator<string> {
  if (SYSTEM.hasSharedTmp) yield "/tmp";
  yield os.tmpdir();
  yield stateHome();
}
