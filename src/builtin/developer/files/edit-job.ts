// Works out a file's bytes after edits. It touches no disk, so it runs in a worker thread as well as in the main one.
import { Failure } from "../../../errors.js";
import { asBuffer, decodeFile, encodingNamed, mixedEncodingNote } from "../../disk/encoding.js";
import { versionOf } from "../../disk/open.js";
import { unifiedDiff } from "./diff.js";
import { asPatchSeesIt, hunkSplices } from "./patch/hunks.js";
import type { Hunk } from "./patch/parse.js";
import { linesOf, type Replacement, replacements } from "./replacement.js";
import { applySplices, insertion, lineReplacement } from "./splices.js";

const MAX_NOTES = 3;

export type Edit =
  | Replacement
  | { readonly hunks: readonly Hunk[] }
  | { readonly afterLine: number; readonly content: string }
  | { readonly startLine: number; readonly endLine: number; readonly content: string };

export interface EditRequest {
  /** Each counts in the file as it was read. */
  readonly edits: readonly Edit[];
  readonly encoding: string | undefined;
  /** Asks for a diff under this name. A failure then says which edit it is about. */
  readonly diffName?: string;
}

export interface Edited {
  readonly bytes: Buffer;
  readonly versionToken: string;
  /** How many places were changed, and the first of their lines. */
  readonly count: number;
  readonly lines: number[];
  readonly note: string;
  readonly diff: string | undefined;
}

export async function applyEdits(real: string, before: Uint8Array, request: EditRequest): Promise<Edited> {
  const { edits, encoding, diffName } = request;
  const decoded = decodeFile(real, asBuffer(before), await encodingNamed(encoding));
  const file = edits.reduce((seen, edit) => ("hunks" in edit ? asPatchSeesIt(seen, edit.hunks) : seen), decoded);
  const splices = edits.flatMap((edit, index) => {
    try {
      if ("search" in edit) return replacements(file, edit);
      if ("hunks" in edit) return hunkSplices(file, edit.hunks);
      if ("afterLine" in edit) return insertion(file, edit.afterLine, edit.content);
      return lineReplacement(file, edit.startLine, edit.endLine, edit.content);
    } catch (error) {
      if (!(error instanceof Failure) || diffName === undefined) throw error;
      throw new Failure(error.code, `Edit ${index + 1}: ${error.message}`, error.details);
    }
  });
  splices.sort((a, b) => a.start - b.start || a.end - b.end);
  const { text, bytes } = applySplices(file, splices);
  return {
    bytes,
    versionToken: versionOf(bytes),
    count: splices.length,
    lines: linesOf(file, splices),
    note:
      splices
        .flatMap(({ note }) => note || [])
        .slice(0, MAX_NOTES)
        .join("") + mixedEncodingNote(file, splices.map((splice) => splice.text).join("")),
    diff: diffName === undefined ? undefined : await unifiedDiff(diffName, file, text, splices),
  };
}
