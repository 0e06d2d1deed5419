import { Failure } from "../../../errors.js";
import { PAGE_BYTES } from "../../disk/page.js";

/** The comparison holds the event loop. */
const TIMEOUT_MS = 500;
const MAX_COMPARED = 8 << 20;
const CONTEXT_LINES = 3;
const STRIDE = 4096;

/** A unified diff. One that cannot be shown whole is refused, since it is what gets approved. */
export async function unifiedDiff(name: string, before: string, after: string): Promise<string> {
  const { formatPatch, structuredPatch } = await import("diff");
  // Only the part that differs is compared, with its context, so that a small edit to a large file is quick.
  const same = (slice: (text: string, length: number) => string, limit: number): number => {
    let length = 0;
    while (length + STRIDE <= limit && slice(before, length) === slice(after, length)) length += STRIDE;
    return length;
  };
  const shorter = Math.min(before.length, after.length);
  const head = same((text, length) => text.slice(length, length + STRIDE), shorter);
  const tail = same((text, length) => text.slice(text.length - length - STRIDE, text.length - length), shorter - head);
  let [start, end] = [head + 1, before.length - tail];
  for (let line = 0; line <= CONTEXT_LINES; line++) {
    start = start < 2 ? 0 : before.lastIndexOf("\n", start - 2) + 1;
    end = before.indexOf("\n", end) + 1 || before.length;
  }
  const [old, changed] = [before.slice(start, end), after.slice(start, end + after.length - before.length)];
  const options = { context: CONTEXT_LINES, timeout: TIMEOUT_MS };
  const patch =
    old.length + changed.length <= MAX_COMPARED &&
    structuredPatch(name, name, old, changed, undefined, undefined, options);
  if (patch) {
    let skipped = 0;
    for (let at = before.indexOf("\n"); at >= 0 && at < start; at = before.indexOf("\n", at + 1)) skipped++;
    const hunks = patch.hunks.map((hunk) => ({
      ...hunk,
      oldStart: hunk.oldStart + skipped,
      newStart: hunk.newStart + skipped,
    }));
    const diff = formatPatch(
      { ...patch, hunks },
      { includeIndex: false, includeUnderline: false, includeFileHeaders: true },
    );
    if (Buffer.byteLength(diff) <= PAGE_BYTES) return diff;
  }
  throw new Failure("too_large", "The diff is too large to show. Prepare fewer or smaller edits at a time.");
}
