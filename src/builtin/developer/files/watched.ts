// On Linux `node --watch` follows a file and not its name, so it misses every edit after one that replaces the file.
import fs from "node:fs";
import { rename, unlink } from "node:fs/promises";
import path from "node:path";
import { attempt } from "../../../platform/files.js";
import { SYSTEM } from "../../../platform/traits.js";
import { atEntry, MAX_INLINE_BYTES, type OpenFile, withFile } from "../../disk/open.js";
import { draftName, overwrite, requireUnchanged } from "../../disk/write.js";
import type { FileChange } from "../../disk/transaction.js";
import type { ToolCall } from "../../server.js";
import { mayHaveProcesses } from "../processes/session-processes.js";

/** Programs read these in one go. A shell reads its script bit by bit, and must go on seeing the old one. */
const NODE_MODULE = /\.(?:[cm]?[jt]s|[jt]sx|json)$/;

/**
 * Runs `replace`, which makes these changes. Each old file that may be watched then gets the new content too, and takes
 * its name back. The name holds whole content throughout, and keeps the replacement if that last step fails.
 */
export async function keepingWatches(
  { context }: ToolCall,
  changes: readonly FileChange[],
  replace: () => Promise<void>,
): Promise<void> {
  // Writing a file twice takes milliseconds, so it is done only while a watcher may be running.
  if (!SYSTEM.watchesFollowFiles || !mayHaveProcesses(context.leaseId)) return replace();
  const kept = changes.filter(mayBeWatched).map((change) => ({ change, name: draftName() }));
  try {
    for (const { change, name } of kept)
      await atEntry(change.real, (entry, parent) => attempt(() => fs.linkSync(entry(), parent.at(name))));
    await replace();
    for (const { change, name } of kept) await giveNameBack(change, name).catch(() => {});
  } finally {
    for (const { change, name } of kept)
      await atEntry(change.real, (_entry, parent) => unlink(parent.at(name))).catch(() => {});
  }
}

function mayBeWatched({ real, previous, next }: FileChange): boolean {
  return NODE_MODULE.test(real) && previous?.nlink === 1 && (next?.bytes.length ?? Infinity) <= MAX_INLINE_BYTES;
}

function giveNameBack({ real, previous, next }: FileChange, name: string): Promise<void> {
  return withFile(real, async ({ whole, stats: placed }) => {
    const refill = async (old: OpenFile): Promise<void> => {
      const { ino, nlink, mode } = old.stats;
      if (!next || !whole?.equals(next.bytes) || ino !== previous?.ino || nlink !== 1 || mode !== placed.mode) return;
      await overwrite(old, next.bytes);
      await atEntry(real, (entry, parent) => {
        requireUnchanged(real, entry(), placed);
        return rename(parent.at(name), entry());
      });
    };
    await withFile(path.join(path.dirname(real), name), refill, undefined, fs.constants.O_WRONLY);
  });
}
