import { z } from "zod";
import { Failure } from "../../../errors.js";
import type { TextFile } from "../../disk/encoding.js";
import { chunksOf, type OpenFile, versionOf, withFile } from "../../disk/open.js";
import { readText } from "../../disk/text-file.js";
import { inTurn } from "../../disk/turns.js";
import { backUp, replaceFile } from "../../disk/write.js";
import type { CallContext } from "../../server.js";
import type { Answer } from "../../tool.js";
import { Locator } from "./locate.js";
import { applySplices, type Splice } from "./splices.js";

/** What every changing tool takes. */
export const safeguardInput = {
  versionToken: z.string().optional().describe("From a read; fails if the file has changed since"),
  createBackup: z.boolean().optional(),
};

export interface Safeguards {
  readonly versionToken?: string | undefined;
  readonly createBackup?: boolean | undefined;
}

export interface Plan {
  readonly splices: readonly Splice[];
  /** What was done, such as "Deleted lines 3-4", and the same as particulars. */
  readonly summary: string;
  readonly data: Answer["data"];
}

/** Throws `version_mismatch` unless the file, which may be missing, is the version that the caller expects. */
export async function requireVersion(
  file: OpenFile | undefined,
  expectedToken: string | undefined,
  signal: AbortSignal,
): Promise<void> {
  if (expectedToken === undefined) return;
  const currentToken = file ? await versionOf(chunksOf(file, signal)) : null;
  if (currentToken === expectedToken) return;
  const now = file ? `is now ${currentToken}. Read it again` : "does not exist. Leave the token out to create it";
  throw new Failure("version_mismatch", `Nothing was changed: the file is not version ${expectedToken}; it ${now}.`, {
    expectedToken,
    currentToken,
  });
}

/** The answer to a change, with the file's new version and its backup. */
export function changed(
  locator: Locator,
  text: string,
  data: Answer["data"] & { versionToken?: string | undefined },
  backup: string | undefined,
): Answer {
  const backupPath = backup && locator.shown(backup);
  const notes = [data.versionToken && `versionToken: ${data.versionToken}`, backupPath && `Backup: ${backupPath}`];
  return { text: [text, ...notes.filter(Boolean)].join("\n"), data: { ...data, ...(backupPath && { backupPath }) } };
}

/** Changes part of a text file, in its turn, and keeps every other byte. */
export function editFile(
  input: Safeguards & { readonly path: string },
  context: CallContext,
  plan: (file: TextFile) => Plan | Promise<Plan>,
): Promise<Answer> {
  const { signal } = context;
  const locator = new Locator(context);
  const real = locator.resolve(input.path, "write");
  return inTurn([real], signal, async () => {
    // The file is closed before it is replaced, as Windows requires.
    const { summary, data, bytes, backup, stats } = await withFile(real, async (file) => {
      await requireVersion(file, input.versionToken, signal);
      const text = await readText(file);
      const { splices, ...report } = await plan(text);
      const bytes = applySplices(text, splices);
      return {
        ...report,
        bytes,
        stats: file.stats,
        backup: input.createBackup ? await backUp(file, signal) : undefined,
      };
    });
    signal.throwIfAborted();
    await replaceFile(real, bytes, stats);
    const path = locator.shown(real);
    return changed(
      locator,
      `${summary} in ${path}.`,
      { path, ...data, versionToken: await versionOf([bytes]) },
      backup,
    );
  });
}
