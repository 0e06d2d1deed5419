// Changes several files so that all of the changes happen, or none does.
import { accessSync, constants, type Stats } from "node:fs";
import { link, rename, rmdir, unlink } from "node:fs/promises";
import path from "node:path";
import { Failure, messageOf } from "../../errors.js";
import { entryAt, foldersAbove } from "../../platform/real-path.js";
import { atEntry, inDirectory, makeDirectory } from "./open.js";
import { type Attributes, createFile, draftName, requireUnchanged } from "./write.js";

export interface FileChange {
  readonly real: string;
  /** What was there when it was read. */
  readonly previous: Stats | undefined;
  /** Absent if the file goes. */
  readonly next: (Attributes & { readonly bytes: Buffer }) | undefined;
}

/**
 * Every new content is written out before any name changes, and the old files are kept until the last has, so undoing
 * needs no free space. `check` runs right before each file's turn.
 */
export async function changeAll(changes: readonly FileChange[], check: (real: string) => void): Promise<void> {
  const drafts = new Map<string, string>();
  const leftovers = new Set<string>();
  const undo: (() => Promise<void>)[] = [];
  try {
    for (const { real, previous, next } of changes) {
      if (!next) continue;
      if (previous?.isFile()) await atEntry(real, (entry) => accessSync(entry(), constants.W_OK));
      const folder = [...foldersAbove(real)].find((above) => entryAt(above)?.isDirectory()) ?? "";
      const draft = path.join(folder, draftName());
      await inDirectory(folder, (held) => createFile(held, path.basename(draft), next.bytes, next), real);
      drafts.set(real, draft);
      leftovers.add(draft);
    }
    // Removals come first, since a folder may take a removed file's name.
    for (const { real, previous } of changes.toSorted(
      (a, b) => Number(drafts.has(a.real)) - Number(drafts.has(b.real)),
    )) {
      const draft = drafts.get(real);
      check(real);
      for (const folder of [...foldersAbove(real)].filter((above) => !entryAt(above)).reverse())
        if (await makeDirectory(folder)) undo.push(() => atEntry(folder, (entry) => rmdir(entry())));
      await atEntry(real, (entry) => requireUnchanged(real, entry(), previous));
      if (previous) {
        const kept = path.join(path.dirname(real), draftName());
        // With a second link the name never goes missing. Some disks have no links.
        await (draft
          ? between(link, real, kept).catch(() => between(rename, real, kept))
          : between(rename, real, kept));
        leftovers.add(kept);
        undo.push(() =>
          between(rename, kept, real).catch((error: unknown) => {
            leftovers.delete(kept);
            throw new Error(`the old content of ${real} is in ${kept} (${messageOf(error)})`);
          }),
        );
      }
      if (draft === undefined) continue;
      await between(rename, draft, real);
      leftovers.delete(draft);
      if (!previous) undo.push(() => atEntry(real, (entry) => unlink(entry())));
    }
  } catch (error) {
    const problems: string[] = [];
    for (const step of undo.reverse()) await step().catch((failure: unknown) => problems.push(messageOf(failure)));
    if (problems.length === 0) throw error;
    throw new Failure("io_error", `${messageOf(error)} Not all of the change could be undone: ${problems.join("; ")}.`);
  } finally {
    for (const file of leftovers) await atEntry(file, (entry) => unlink(entry())).catch(() => {});
  }
}

function between(act: (from: string, to: string) => Promise<void>, source: string, target: string): Promise<void> {
  return atEntry(source, (from) => atEntry(target, (to) => act(from(), to())));
}
