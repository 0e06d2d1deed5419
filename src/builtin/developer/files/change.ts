// What the changing tools share: version tokens, backups, and the answer.
import type { Stats } from "node:fs";
import { z } from "zod";
import { Failure } from "../../../errors.js";
import { type OpenFile, versionOfChunks, withFile } from "../../disk/open.js";
import { readWhole } from "../../disk/text-file.js";
import { backUp, hardLinkNote, replaceFile } from "../../disk/write.js";
import type { Answer, InputOf } from "../../tool.js";
import type { FileAccess } from "./access.js";
import type { Edit, Edited } from "./edit-job.js";
import { runEdits } from "./edit-runner.js";
import { guardedChange } from "./guarded-change.js";
import { keepingWatches } from "./watched.js";

export const safeguardInput = {
  versionToken: z.string().optional().describe("From a read; fails if the file has changed since"),
  createBackup: z.boolean().optional(),
};

export const encodingInput = z.string().max(40).optional().describe("Such as windows-1252, if the file is not UTF-8");

export const editInput = { encoding: encodingInput, ...safeguardInput };

export type Safeguards = InputOf<typeof safeguardInput>;

/** Throws `version_mismatch` unless the file, which may be missing, is the version that the caller expects. */
export async function requireVersion(file: OpenFile | undefined, expectedToken: string | undefined): Promise<void> {
  if (expectedToken === undefined) return;
  const currentToken = file ? await versionOfChunks(file.chunks()) : null;
  if (currentToken === expectedToken) return;
  const now = file ? `is now ${currentToken}. Read it again` : "does not exist. Leave the token out to create it";
  throw new Failure("version_mismatch", `Nothing was changed: the file is not version ${expectedToken}; it ${now}.`, {
    expectedToken,
    currentToken,
  });
}

/** Checks the version, runs `prepare`, and then makes the backup. It closes the file, since Windows cannot replace an open one. */
export function withSafeguards<T>(
  { call }: FileAccess,
  real: string,
  asked: Safeguards,
  prepare: (file: OpenFile) => Promise<T>,
): Promise<T & { stats: Stats; backup: string | undefined }> {
  return withFile(
    real,
    async (file) => {
      await requireVersion(file, asked.versionToken);
      return {
        ...(await prepare(file)),
        stats: file.stats,
        backup: asked.createBackup ? await backUp(file) : undefined,
      };
    },
    call,
  );
}

export function replaceContent({ call }: FileAccess, real: string, bytes: Buffer, previous: Stats): Promise<void> {
  return keepingWatches(call, [{ real, previous, next: { bytes } }], () => replaceFile(real, bytes, previous));
}

/** The answer to a change, with the file's new version and its backup. */
export function changeAnswer(
  access: FileAccess,
  text: string,
  data: Answer["data"] & { versionToken?: string | undefined },
  backup: string | undefined,
): Answer {
  const backupPath = backup && access.shown(backup);
  const notes = [data.versionToken && `versionToken: ${data.versionToken}`, backupPath && `Backup: ${backupPath}`];
  return { text: [text, ...notes.filter(Boolean)].join("\n"), data: { ...data, ...(backupPath && { backupPath }) } };
}

/** Changes part of a text file while it is locked, and keeps every other byte. `report` says what was done. */
export function editFile(
  access: FileAccess,
  input: InputOf<typeof editInput> & { readonly path: string },
  edits: readonly Edit[],
  report: (edited: Edited) => Answer,
): Promise<Answer> {
  const real = access.resolve(input.path, "write");
  return guardedChange(access, [real], async (guard) => {
    const edited = await withSafeguards(access, real, input, async (file) => {
      const result = await runEdits(access.call, real, await readWhole(file), { edits, encoding: input.encoding });
      await guard([{ real, given: input.path, content: () => result.bytes }]);
      return result;
    });
    const { bytes, stats, note, versionToken, backup } = edited;
    access.call.signal.throwIfAborted();
    await replaceContent(access, real, bytes, stats);
    const { text, data } = report(edited);
    const path = access.shown(real);
    return changeAnswer(
      access,
      `${text} in ${path}.${note}${hardLinkNote(stats)}`,
      { path, ...data, versionToken },
      backup,
    );
  });
}
