import { execFileSync } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import fc from "fast-check";
import { expect, it } from "vitest";
import { fileTools } from "../../../support/file-tools.js";

type Tree = Map<string, { text: string; isExecutable: boolean }>;

const NAMES = ["a", "b.txt", "d/c", "d/with space", 'é"q', "b/a"];
const ENDINGS = [["\n"], ["\r\n"], ["\r"], ["\n", "\r\n"], ["\n", "\r\n", "\r"]];
/** Lines that repeat, and lines that look like a patch's own. */
const WORDS = [
  "",
  "",
  "x",
  "x",
  "x ",
  " y",
  "é😀",
  "-- a/x",
  "++ b/x",
  "@@ -1 +1 @@",
  "\\ z",
  "- ",
  "*** End Patch",
  "```",
];

const line = fc.tuple(fc.constantFrom(...WORDS), fc.nat(5));
const form = fc.record({ isFinished: fc.boolean(), hasMark: fc.nat(5), isExecutable: fc.nat(5) });
const file = fc.record({
  endings: fc.constantFrom(...ENDINGS),
  lines: fc.array(line, { maxLength: 30, size: "max" }),
  edits: fc.array(fc.tuple(fc.nat(30), fc.nat(3), fc.array(line, { maxLength: 3 })), { maxLength: 4 }),
  before: form,
  after: fc.option(form, { freq: 2 }),
  newEndings: fc.option(fc.constantFrom(...ENDINGS), { freq: 2 }),
  fate: fc.constantFrom("stays", "stays", "stays", "added", "deleted", "moved", "copied"),
});

function treesOf(files): [Tree, Tree] {
  const [before, after]: Tree[] = [new Map(), new Map()];
  for (const [index, { endings, newEndings, lines, edits, fate, ...forms }] of files.entries()) {
    const ended = (some, choices) => some.map(([word, pick]) => word + choices[pick % choices.length]);
    const saved = (all: string[], { isFinished, hasMark, isExecutable }) => ({
      text: (hasMark === 1 ? "\ufeff" : "") + (isFinished ? all.join("") : all.join("").replace(/\r?\n$|\r$/, "")),
      isExecutable: isExecutable === 1,
    });
    const changed = ended(lines, endings);
    for (const [at, count, added] of edits) changed.splice(at, count, ...ended(added, newEndings ?? endings));
    const name = NAMES[index];
    if (fate !== "added") before.set(name, saved(ended(lines, endings), forms.before));
    if (fate === "copied") after.set(`copy/${name}`, before.get(name));
    if (fate !== "deleted")
      after.set(fate === "moved" ? `new/${name}` : name, saved(changed, forms.after ?? forms.before));
  }
  return [before, after];
}

function lay(top: string, tree: Tree) {
  for (const name of fs.readdirSync(top)) fs.rmSync(path.join(top, name), { recursive: true });
  for (const [name, { text, isExecutable }] of tree) {
    fs.mkdirSync(path.dirname(path.join(top, name)), { recursive: true });
    fs.writeFileSync(path.join(top, name), text, { mode: isExecutable ? 0o755 : 0o644 });
  }
}

function read(top: string): Tree {
  const names = fs.readdirSync(top, { recursive: true, encoding: "utf8" });
  return new Map(
    names.flatMap((name) => {
      const stats = fs.statSync(path.join(top, name));
      if (!stats.isFile()) return [];
      return [
        [
          name.normalize(),
          { text: fs.readFileSync(path.join(top, name), "utf8"), isExecutable: (stats.mode & 0o100) > 0 },
        ],
      ];
    }),
  );
}

it("turns one tree into another by what git diff says, with every line ending", async () => {
  const { call, root, dir } = fileTools();
  const [old, fresh] = [dir("old"), dir("fresh")];
  const env = { PATH: process.env.PATH, GIT_DIR: dir("git"), GIT_CONFIG_GLOBAL: "/dev/null", GIT_CONFIG_NOSYSTEM: "1" };
  execFileSync("git", ["init", "-q", "--bare"], { env });
  const script =
    'git --work-tree="$1" add -A && tree=$(git write-tree) && git --work-tree="$2" add -A && git diff --cached -C -U"$3" "$tree"; rm -f "$GIT_DIR/index"';
  const files = fc.array(file, { minLength: 3, maxLength: NAMES.length });
  const property = fc.asyncProperty(files, fc.constantFrom(1, 2, 3, 3, 10), async (given, context) => {
    const [before, after] = treesOf(given);
    for (const top of [old, root]) lay(top, before);
    lay(fresh, after);
    const patch = execFileSync("sh", ["-c", script, "sh", old, fresh, String(context)], { env, encoding: "utf8" });
    fc.pre(patch !== "");
    const { said } = await call("apply_patch", { patch });
    expect(read(root), `${said}\n${JSON.stringify(patch)}`).toEqual(after);
  });
  await fc.assert(property, { seed: 18, numRuns: 60, endOnFailure: true });
});
