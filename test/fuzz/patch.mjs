// A patch, however it is damaged, is read or refused with a Failure, and one that is whole gives the text that it was made from.
import assert from "node:assert/strict";
import { createTwoFilesPatch } from "diff";
import fc from "fast-check";
import { applyEdits } from "../../dist/builtin/developer/files/edit-job.js";
import { parsePatch } from "../../dist/builtin/developer/files/patch/parse.js";
import { Failure } from "../../dist/errors.js";

const WORDS = ["", "x", "x ", " y", "é😀", "\r", "-- a/f", "++ b/f", "@@", "\\ z", "- ", "*** End Patch"];
const DAMAGE = [
  ["*** Begin Patch", "*** End Patch", "*** End of File", "*** Update File: f", "*** Add File: g", "*** Move to: h"],
  ["*** Delete File: f", "@@", "@@ x", "@@ -0,0 +1 @@", "@@ -999999999,0 +1 @@", "\\ No newline at end of file"],
  ["diff --git a/f b/f", 'diff --git "a/\\303" "b/\\"', "rename from f", "copy to g", "new file mode 100755"],
  [
    "deleted file mode 120000",
    "--- /dev/null",
    "+++ /dev/null",
    "--- a/f",
    "+++ b/",
    "-- ",
    "```",
    "",
    "+",
    "-x",
    " x",
  ],
].flat();

const text = fc
  .tuple(fc.array(fc.constantFrom(...WORDS), { maxLength: 20 }), fc.constantFrom("\n", "\r\n"), fc.boolean())
  .map(([lines, ending, isFinished]) => lines.join(ending) + (isFinished ? ending : ""));
const damage = fc.array(
  fc.tuple(
    fc.nat(20),
    fc.nat(2),
    fc.oneof(
      { weight: 9, arbitrary: fc.constantFrom(...DAMAGE) },
      { weight: 1, arbitrary: fc.string({ unit: "binary" }) },
    ),
  ),
);

async function apply(before, { hunks }) {
  const { bytes } = await applyEdits("/f", Buffer.from(before), { edits: [{ hunks }], encoding: undefined });
  return bytes.toString();
}

const property = fc.asyncProperty(text, text, damage, async (before, after, changes) => {
  const patch = createTwoFilesPatch("a/f", "b/f", before, after);
  if (before !== after) assert.equal(await apply(before, parsePatch(patch)[0]), after);
  const lines = patch.split("\n");
  for (const [at, count, line] of changes) lines.splice(at, count, line);
  try {
    for (const file of parsePatch(lines.join("\n"))) {
      assert.ok(file.from || file.to);
      const result = await apply(before, file);
      // Whatever the patch does not remove is still there.
      const removed = file.hunks.flatMap((hunk) => hunk.lines).filter(({ kind }) => kind === "-");
      const count = (whole) => whole.split("😀").length;
      assert.ok(count(result) >= count(before) - count(removed.map((line) => line.text).join()) + 1);
    }
  } catch (error) {
    if (!(error instanceof Failure)) throw error;
  }
});

export async function fuzzOnce(seed) {
  await fc.assert(property, { seed, numRuns: 100 });
}
