import fs from "node:fs";
import { describe, expect, it, vi } from "vitest";
import { fileTools, sha } from "../../../support/file-tools.js";

const envelope = (...lines: string[]) => ["*** Begin Patch", ...lines, "*** End Patch", ""].join("\n");
const update = (...lines: string[]) => envelope("*** Update File: f", ...lines);
const diff = (...lines: string[]) => ["--- a/f", "+++ b/f", ...lines, ""].join("\n");

it("adds, updates, moves and deletes in one call, and says so briefly", async () => {
  const { call, put, text, names, bytes, root, link } = fileTools();
  put("one", "a\r\nb\r\n");
  put("script", "x\n", 0o750);
  put("blob", "\0\x01");
  put("gone", "\0");
  link("root/link", "one");
  const patch = envelope(
    "*** Update File: one\n@@\n a\n-b\n+B",
    "*** Update File: script\n*** Move to: bin/run\n-x\n+y",
    "*** Update File: blob\n*** Move to: blob2",
    "*** Delete File: gone",
    "*** Add File: gone/new\n+1\n\n+3",
    "*** Delete File: link",
  );
  const report = vi.fn();
  const { said, files } = await call("apply_patch", { patch }, { report });
  expect(said).toBe("M one\nR script -> bin/run\nR blob -> blob2\nD gone\nA gone/new\nD link");
  expect(files[0]).toEqual({ action: "updated", path: "one", versionToken: sha(bytes("one")) });
  expect(["one", "bin/run", "blob2", "gone/new"].map(text)).toEqual(["a\r\nB\r\n", "y\n", "\0\x01", "1\n\n3\n"]);
  expect([names(), fs.statSync(`${root}/bin/run`).mode & 0o777]).toEqual([["bin", "blob2", "gone", "one"], 0o750]);
  expect(report.mock.calls[0][0].paths).toContain("bin/run");
});

it.each([
  ["lone CRs", "a\rb\rc\r", update(" a", "-b", "+1", "+2"), "a\r1\r2\rc\r"],
  ["mixed endings", "a\nb\r\nc\n", update("-a", "+A", " b", "+n"), "A\nb\r\nn\r\nc\n"],
  ["a missing last newline", "a\nb", update(" b", "+c"), "a\nb\nc"],
  ["a byte-order mark", "\ufeffa\nb\n", update("-a", "+A"), "\ufeffA\nb\n"],
  ["trailing space in context", "a  \nb\n", update(" a", "-b", "+B"), "a  \nB\n"],
  ["an empty line as context", "a\n\nb\n", update(" a", "", "-b", "+B", ""), "a\n\nB\n"],
  ["nested @@ lines", "A\n f\n x\nB\n f\n x\n", update("@@ B", "@@ f", "- x", "+ y"), "A\n f\n x\nB\n f\n y\n"],
  ["an @@ line that is repeated", "f\nx\n", update("@@ f", " f", "-x", "+y"), "f\ny\n"],
  ["a repeated @@ line that has a twin", "A\n f\nB\n f\n", update("@@ A", "@@ f", "- f", "+ g"), "A\n g\nB\n f\n"],
  ["context from above the @@ line", "d\nf\nd\nf\n", update("@@ f", " d", "-f", "+g"), "d\ng\nd\nf\n"],
  ["an @@ line that begins a longer name", "ab(\nx\na(\nx\n", update("@@ a", "-x", "+y"), "ab(\nx\na(\ny\n"],
  [
    "one @@ line for two hunks",
    "A {\nx\na\nx\nAB {\nx\n",
    update("@@ A", "-a", "+b", "@@ A", "-x", "+y"),
    "A {\nx\nb\ny\nAB {\nx\n",
  ],
  ["one @@ line for hunks out of order", "A\nx\na\n", update("@@ A", "-a", "+b", "@@ A", "-x", "+y"), "A\ny\nb\n"],
  ["an @@ line in a diff", "f\nx\ng\nx\n", diff("@@ g", "-x", "+y"), "f\nx\ng\ny\n"],
  ["a remark after @@ in a diff", "x\n// fix\n", diff("@@ fix @@", "-x", "+y"), "y\n// fix\n"],
  ["trailing space after an @@ line", "f\nx \ng\nx\n", update("@@ f", "-x", "+y"), "f\ny\ng\nx\n"],
  ["trailing space at a numbered line", "x \nx\n", diff("@@ -1 +1 @@", "-x", "+y"), "y\nx\n"],
  ["trailing space that the patch spells", "f\nx\nx \n", update("@@ f", "-x ", "+y"), "f\nx\ny\n"],
  [
    "numbered hunks out of order",
    "h\nx\na\nb\nc\nd\nx\n",
    diff("@@ -5 +5 @@", "-c", "+C", "@@ -1 +1 @@", "-x", "+y"),
    "h\ny\na\nb\nC\nd\nx\n",
  ],
  ["a last line with too low a number", "a\nb\n", diff("@@ -1,0 +2 @@", "+n", "\\ No newline"), "a\nb\nn"],
  ["a patch that adds its own marker", "a\n", update(" a", "+*** End Patch"), "a\n*** End Patch\n"],
  ["an insertion after an @@ line", "f\nx\n", update("@@ f", "+y"), "f\ny\nx\n"],
  ["End of File", "x\nx\n", update("-x", "+y", "*** End of File"), "x\ny\n"],
  ["hunks out of order", "a\nb\n", update("@@", "-b", "+B", "@@", "-a", "+A"), "A\nB\n"],
  ["a file that is named twice", "a\n", update("-a", "+b", "*** Update File: f", "-b", "+c"), "c\n"],
  ["a file that is deleted and added", "a\n", envelope("*** Delete File: f", "*** Add File: f", "+b"), "b\n"],
  ["a here-document", "a\n", `apply_patch <<'EOF'\n${update("-a", "+b")}EOF\n`, "b\n"],
  ["a code fence", "a\n", `\`\`\`diff\n${diff("@@ -1 +1 @@", "-a", "+b")}\`\`\``, "b\n"],
  ["a patch in CRLF", "a\n", update("-a", "+b").replaceAll("\n", "\r\n"), "b\n"],
  ["wrong counts and lines", "a\nb\nc\n", diff("@@ -40,9 +40,1 @@", " b", "-c", "+C", "+D"), "a\nb\nC\nD\n"],
  ["the nearest of two places", "x\na\nb\nc\nx\n", diff("@@ -4 +4 @@", "-x", "+y"), "x\na\nb\nc\ny\n"],
  ["no context", "a\r\nb\r\n", diff("@@ -1,0 +2 @@", "+n"), "a\r\nn\r\nb\r\n"],
  [
    "a mail's signature",
    "a\n",
    `Subject: x\n---\n f | 2 +-\n\n${diff("@@ -1 +1 @@", "-a", "+b", "-- ", "2.4")}`,
    "b\n",
  ],
  ["both forms of header", "a\n", update("--- a/f", "+++ b/f", "@@ -1 +1 @@", "-a", "+b"), "b\n"],
  [
    "a count that is one too high before the next file",
    "a\nb\n",
    diff("@@ -1,3 +1,3 @@", " a", "-b", "+B", "--- /dev/null", "+++ b/g", "@@ -0,0 +1 @@", "+g"),
    "a\nB\n",
  ],
  ["a removed line like a signature", "a\n- \nb\n", diff("@@ -1 +1 @@", "-a", "+A", "-- ", "-b"), "A\n"],
  ["a large file", `${"line\n".repeat(300_000)}a\n`, update("-a", "+b"), `${"line\n".repeat(300_000)}b\n`],
])("copes with %s", async (_name, before, patch, after) => {
  const { call, put, text } = fileTools();
  put("f", before);
  const { said } = await call("apply_patch", { patch });
  expect(text("f") === after, `${said}: ${JSON.stringify(text("f").slice(-99))}`).toBe(true);
});

it("keeps bytes that are not valid, takes an encoding, and says when a hunk fits twice", async () => {
  const { call, put, bytes } = fileTools();
  put("f", Buffer.from("caf\xe9\nx\nx\n", "latin1"));
  const { said } = await call("apply_patch", { patch: update(" caf\ufffd", "+n", "@@", "-x", "+y") });
  expect(said).toBe("M f: Hunk 2 went to line 2, and also fits line 3.");
  await call("apply_patch", { patch: update(" café", "+né"), encoding: "latin1" });
  expect(bytes("f").toString("latin1")).toBe("caf\xe9\nn\xe9\nn\ny\nx\n");
});

it("deletes a file that diff -N dates at the epoch", async () => {
  const { call, put, names } = fileTools();
  put("f", "a\n");
  const patch = "--- a/f\t2026-01-02 03:04:05.000000000 -0500\n+++ b/f\t1969-12-31 19:00:00.000000000 -0500\n";
  expect([(await call("apply_patch", { patch: `${patch}@@ -1 +0,0 @@\n-a\n` })).said, names()]).toEqual(["D f", []]);
});

it("does not write through a link that it has just deleted", async () => {
  const { call, put, link, names } = fileTools();
  put("shared/f", "");
  link("root/d", "shared");
  const { error } = await call("apply_patch", { patch: envelope("*** Delete File: d", "*** Add File: d/new", "+x") });
  expect([error, names(), names("shared")]).toEqual([expect.stringMatching(/Delete it first/), ["d", "shared"], ["f"]]);
});

describe("changes nothing", () => {
  const first = ["*** Add File: made/deep/x", "+x", "*** Update File: f", "-one", "+1", "*** Delete File: g"];
  function arranged() {
    const tools = fileTools();
    const files = { f: "one\n", g: "g\n", h: "if (a) {\n  return b;\n}\n", ".env": "A=1\n" };
    for (const [name, content] of Object.entries(files)) tools.put(name, content);
    const expectUntouched = () =>
      expect(Object.fromEntries(tools.names().map((name) => [name, tools.text(name)]))).toEqual(files);
    return { ...tools, expectUntouched };
  }

  it.each([
    [
      ["*** Update File: h", "@@", " }", "+1", "@@", "-return b;"],
      "no_match",
      /^h: Hunk 2 does.*line 2, is:\n {2}return b;$/s,
    ],
    [["*** Update File: h", "@@ absent", "-}"], "no_match", /after @@ in Hunk 1 \(@@ absent\)/],
    [["*** Update File: h", "-}", "no prefix"], "invalid_arguments", /Line 10 .* must start with/],
    [["*** Update File: h", "@@", " }"], "invalid_arguments", /no line with/],
    [["*** Add File: h", "+x"], "invalid_arguments", /exists already/],
    [["*** Update File: h", "*** Move to: f"], "invalid_arguments", /exists already/],
    [["*** Delete File: absent"], "not_found", /absent/],
    [["*** Delete File: .env"], "path_excluded", /excluded/],
    [["*** Update File: h", "*** Move to: ../out"], "path_not_allowed", /outside/],
    [["*** Add File: .git/hooks/pre-commit", "+x"], "path_not_allowed", /git's hooks/],
    [["*** Add File: .mcp.json", "+{}"], "approval_denied", /Nobody/],
    // These two fail only once the earlier files have been changed.
    [["*** Add File: f/below", "+x"], "invalid_arguments", /needs a directory/],
    [["HEAD", "objects/x", "config"].map((name) => `*** Add File: bare/${name}`), "path_not_allowed", /git's hooks/],
  ])("if the patch ends in %j", async (last, code, message) => {
    const { call, expectUntouched } = arranged();
    const result = await call("apply_patch", { patch: envelope(...first, ...last) });
    expect(result).toMatchObject({ code, error: expect.stringMatching(message) });
    expectUntouched();
  });

  it.each([
    ["@@\n-one\n+1\n", /Start each file/],
    ["--- a/h\n+++ /dev/null\n@@ -1 +0,0 @@\n-if (a) {\n", /holds more than the patch deletes/],
    [envelope(" *** Delete File: g", "*** Update File: f", "-one"), /belongs to no file/],
    ["*** Begin Patch\n*** Add File: n\n+x\n+*** End Patch\n", /Line 4 .* line of its own/],
    ["*** Begin Patch\n*** Update File: f\n-one\n+1*** End Patch", /Line 4 .* line of its own/],
    ["--- f\n+++ f.new\n@@ -1 +1 @@\n-one\n+1\n", /different files/],
    ["diff --git a/f b/f\nindex 1..2 100644\nBinary files a/f and b/f differ\n", /binary/],
    ["diff --git a/l b/l\nnew file mode 120000\n--- /dev/null\n+++ b/l\n@@ -0,0 +1 @@\n+f\n", /link/],
  ])("for %j", async (patch, message) => {
    const { call, expectUntouched } = arranged();
    expect((await call("apply_patch", { patch })).error).toMatch(message);
    expectUntouched();
  });
});

it("is whole or absent while another call moves its folder", async () => {
  const { call, put, names, text } = fileTools();
  const files = Array.from({ length: 30 }, (_, index) => `f${index}`).sort();
  for (const name of files) put(`d/${name}`, "a\n");
  let isDone = false;
  const patch = envelope(...files.map((name) => `*** Update File: d/${name}\n-a\n+b`));
  const patched = call("apply_patch", { patch }).finally(() => (isDone = true));
  while (!isDone && text("d/f0") === "a\n") await new Promise(setImmediate);
  await Promise.all([patched, call("move", { sourcePath: "d", destinationPath: "e" })]);
  expect([names(), names("e")]).toEqual([["e"], files]);
  expect(files.map((name) => text(`e/${name}`))).toEqual(files.map(() => "b\n"));
});
