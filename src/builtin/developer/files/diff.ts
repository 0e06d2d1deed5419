import { loadModule } from "../../../platform/headroom.js";
import type { TextFile } from "../../disk/encoding.js";
import type { TextChange } from "../../disk/text-file.js";
import { lineNumbersAt } from "./splices.js";

const TIMEOUT_MS = 2000;
const MAX_COMPARED = 8 << 20;
const CONTEXT_LINES = 3;

/** The unified diff from a file to its text after some ascending changes. Gives nothing if that is too much work. */
export async function unifiedDiff(
  name: string,
  file: TextFile,
  text: string,
  changes: readonly TextChange[],
): Promise<string | undefined> {
  const { FILE_HEADERS_ONLY, formatPatch, structuredPatch } = await loadModule(() => import("diff"));
  const withLf = (whole: string): string => (file.endsLinesWithCr ? whole.replaceAll("\r", "\n") : whole);
  const [before, after] = [withLf(file.text), withLf(text)];
  // Only the part that differs is compared, with its context, so that a small edit to a large file is quick.
  let [start, end] = [(changes[0]?.start ?? 0) + 1, changes.at(-1)?.end ?? 0];
  for (let line = 0; line <= CONTEXT_LINES + 1; line++) {
    start = start < 2 ? 0 : before.lastIndexOf("\n", start - 2) + 1;
    end = before.indexOf("\n", end) + 1 || before.length;
  }
  const [old, changed] = [before.slice(start, end), after.slice(start, end + after.length - before.length)];
  if (old.length + changed.length > MAX_COMPARED) return undefined;
  const patch = structuredPatch(name, name, old, changed, undefined, undefined, {
    context: CONTEXT_LINES,
    timeout: TIMEOUT_MS,
  });
  const [firstLine = 1] = lineNumbersAt(file, [start]);
  for (const hunk of patch?.hunks ?? []) {
    hunk.oldStart += firstLine - 1;
    hunk.newStart += firstLine - 1;
  }
  return patch && formatPatch(patch, FILE_HEADERS_ONLY);
}
