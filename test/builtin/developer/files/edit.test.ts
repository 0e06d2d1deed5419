import fs from "node:fs";
import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { fileTools, sha } from "../../../support/file-tools.js";

const ENCODINGS = {
  plain: (text) => Buffer.from(text),
  marked: (text) => Buffer.from(`\ufeff${text}`),
  little: (text) => Buffer.from(`\ufeff${text}`, "utf16le"),
  big: (text) => Buffer.from(`\ufeff${text}`, "utf16le").swap16(),
  eightBit: (text) => Buffer.from(text, "latin1"),
};

it("changes no byte outside a random edit, in any encoding and with any line endings", async () => {
  const { call, put, bytes } = fileTools();
  const noise = fc.string({
    unit: fc.constantFrom("a", " ", "\t", "é", "ÿ", "\u0085", "$&", "😀", "\u0a0d"),
    maxLength: 4,
  });
  const file = fc.record({
    encode: fc.constantFrom(...Object.values(ENCODINGS)),
    endings: fc.constantFrom(["\n"], ["\r\n"], ["\r"], ["\n", "\r\n"]),
    lines: fc.array(fc.tuple(noise, fc.nat()), { minLength: 2, maxLength: 7 }),
    isFinished: fc.boolean(),
  });
  const tool = fc.constantFrom("replace", "regex", "insert", "delete");
  const property = fc.asyncProperty(
    file,
    tool,
    fc.nat(),
    fc.nat(),
    async ({ encode, endings, lines, isFinished }, kind, a, b) => {
      // The model: a list of lines, each with its own ending. An unfinished file loses that of its last line.
      const model = lines.map(([text, pick], n) => ({
        text: `<${n}>${encode === ENCODINGS.eightBit ? text.replace(/[^\0-\x7f\xff]/g, "\xe9") : text}`,
        ending: endings[pick % endings.length],
      }));
      if (!isFinished) model.at(-1).ending = model.at(-2).ending;
      const saved = () =>
        encode(model.map(({ text, ending }, n) => text + (isFinished || n < model.length - 1 ? ending : "")).join(""));
      put("f", saved());
      const [from, to] = [a % model.length, b % model.length].sort((x, y) => x - y);
      const fresh = (text) => ({ text, ending: model[from].ending });
      const named = { path: "f", encoding: encode === ENCODINGS.eightBit ? "latin1" : undefined };
      let result;
      if (kind === "insert") {
        result = await call("insert_lines", { ...named, afterLine: from + 1, content: "$1\nnew" });
        model.splice(from + 1, 0, fresh("$1"), fresh("new"));
      } else if (kind === "delete") {
        result = await call("delete_lines", { ...named, startLine: from + 1, endLine: to + 1 });
        model.splice(from, to - from + 1);
      } else {
        const literal = [...model.slice(from, to).map(({ text }) => text), `<${to}>`].join("\n");
        const search = kind === "regex" ? literal.replaceAll("$", "\\$") : literal;
        result = await call("replace_in_file", { ...named, search, replace: "$&\nnew", regex: kind === "regex" });
        model.splice(from, to - from + 1, fresh("$&"), { ...model[to], text: model[to].text.replace(/<\d>/, "new") });
      }
      expect(bytes("f").toString("hex"), result.said).toBe(saved().toString("hex"));
      expect(result.versionToken).toBe(sha(saved()));
    },
  );
  await fc.assert(property, { seed: 5, numRuns: 250 });
});

describe("replace_in_file", () => {
  it("shows the nearest text or the lines in doubt, and changes nothing", async () => {
    const { call, put, text } = fileTools();
    const source = "start\nfunction add(a, b) {\n\treturn a + b;\n}\naaa\n";
    put("f", source);
    const replace = (search) => call("replace_in_file", { path: "f", search, replace: "x" });
    const missed = await replace("function add(a, b) {\n  return a + b;");
    expect(missed).toMatchObject({ code: "no_match", nearest: { line: 2 } });
    expect(missed.said).toContain("function add(a, b) {\n\treturn a + b;");
    expect(await replace("return a - b")).toMatchObject({ nearest: { line: 3 } });
    expect(await replace("b")).toMatchObject({ code: "ambiguous_match", lines: [2, 3] });
    expect(await replace("aa")).toMatchObject({ code: "ambiguous_match" });
    expect(text("f")).toBe(source);
  });

  it.each([
    ["aaaa", { search: "aa", replace: "$$" }, "$$$$"],
    [
      "a=1\r\nb=2\r\n",
      { search: "^(?<key>\\w)=(.*)$", replace: "$2:$<key> $3 $&", regex: true },
      "1:a $3 $&\r\n2:b $3 $&\r\n",
    ],
    ["a-b", { search: "a\\-", replace: "", regex: true }, "b"],
    ["a\r\nb\r\n", { search: "\r\n", replace: "\n" }, "a\nb\n"],
    ["a\r\nb\r\n", { search: "a\r\nb", replace: "x\ny\r\nz" }, "x\r\ny\r\nz\r\n"],
    ["a\r\nb\r\n", { search: "a\\r?\\nb", replace: "x\ny", regex: true }, "x\r\ny\r\n"],
    ["a\r\nb", { search: "a\r?\nb", replace: "x\ny", regex: true }, "x\r\ny"],
    ["\\r\r\n", { search: "\\\\r", replace: "x\ny", regex: true }, "x\r\ny\r\n"],
    ["a\r\nb", { search: "^([^\\r\\n]*)$", replace: "#\n$1", regex: true }, "#\r\na\r\n#\r\nb"],
    ["a\r\n\r\nb", { search: "[\\r\\n]+", replace: "\n", regex: true }, "a\r\nb"],
    ["a\r\nb", { search: "a(?:\\r\\n|\\n)", replace: "x\n", regex: true }, "x\r\nb"],
    ["a\r\nb\r\n", { search: "\\r?\\n", replace: "\n", regex: true }, "a\nb\n"],
    ["a\r\nb\r\n", { search: "\\r\\n|\\r", replace: "\n", regex: true }, "a\nb\n"],
    ["a\r\nb\r\n", { search: "\\r$", replace: "", regex: true }, "a\nb\n"],
    ["a\r\nb\r\n", { search: "\nb\n", replace: "" }, "a"],
  ])("replaces all in %j with %j", async (before, input, after) => {
    const { call, put, text } = fileTools();
    put("f", before);
    await call("replace_in_file", { path: "f", replaceAll: true, ...input });
    expect(text("f")).toBe(after);
  });

  it("ends a slow regular expression, while another session's runs", async () => {
    const { call, put, text } = fileTools();
    put("slow", `${"a".repeat(60)}!`);
    put("quick", "a");
    const order = [];
    const run = async (path, search) =>
      order.push((await call("replace_in_file", { path, search, replace: "b", regex: true }, { owner: path })).code);
    await Promise.all([run("slow", "^(a+)+$"), run("quick", "a+")]);
    await run("quick", "(");
    expect([order, text("quick")]).toEqual([[undefined, "timeout", "invalid_arguments"], "b"]);
  });

  it.each([false, true])("refuses replacements that would fill the memory (regex: %s)", async (regex) => {
    const { call, put } = fileTools();
    put("f", "a\r\n".repeat(100_000));
    const input = { path: "f", search: "a", replace: "x\n".repeat(500_000), replaceAll: true, regex };
    expect(await call("replace_in_file", input)).toMatchObject({ code: "too_large" });
  });

  it("refuses text that the encoding may not hold", async () => {
    const { call, put, bytes } = fileTools();
    put("old", Buffer.from("café 1", "latin1"));
    put("new", "😀 1");
    const replace = async (path, search, text, encoding?) =>
      (await call("replace_in_file", { path, search, replace: text, encoding })).code;
    expect([
      await replace("old", "1", "ж", "latin1"),
      await replace("old", "1", "€", "iso-8859-2"),
      await replace("new", "1", "\ud83d"),
      await replace("new", "\ud83d", "x"),
    ]).toEqual(Array(4).fill("invalid_arguments"));
    expect([
      await replace("old", "café 1", "café 2", "latin1"),
      bytes("old").toString("latin1"),
      bytes("new").toString(),
    ]).toEqual([undefined, "café 2", "😀 1"]);
  });
});

it("inserts at the top, at the end and into an empty file, and refuses a range past the end", async () => {
  const { call, put, text } = fileTools();
  put("f", "\ufeffa");
  put("empty", "");
  await call("insert_lines", { path: "f", afterLine: 0, content: "top\n" });
  await call("insert_lines", { path: "f", afterLine: -1, content: "end\n" });
  await call("insert_lines", { path: "empty", afterLine: -1, content: "only" });
  expect(await call("insert_lines", { path: "f", afterLine: 4, content: "x" })).toMatchObject({
    code: "invalid_arguments",
    totalLines: 3,
  });
  for (const [startLine, endLine] of [
    [2, 4],
    [3, 2],
  ]) {
    expect(await call("delete_lines", { path: "f", startLine, endLine })).toMatchObject({ code: "invalid_arguments" });
  }
  expect([text("f"), text("empty")]).toEqual(["\ufefftop\na\nend", "only\n"]);
});

describe("write_file", () => {
  it("creates a file and its parents, unless told not to", async () => {
    const { call, text, has } = fileTools();
    expect(await call("write_file", { path: "a/b/-f", content: "é\r\n" })).toMatchObject({
      bytesWritten: 4,
      versionToken: sha("é\r\n"),
    });
    expect(text("a/b/-f")).toBe("é\r\n");
    expect(await call("write_file", { path: "c/f", content: "", createDirectories: false })).toMatchObject({
      code: "not_found",
    });
    for (const path of ["a", "c/", "a/b/-f/x"])
      expect(await call("write_file", { path, content: "" })).toMatchObject({ code: "invalid_arguments" });
    expect(has("root/c")).toBe(false);
  });

  it("overwrites and appends in the file's own encoding and line endings, through a link, keeping the mode", async () => {
    const { call, put, link, bytes } = fileTools();
    const real = put("real", ENCODINGS.big("old\r\n"), 0o700);
    const alias = link("root/alias", "real");
    await call("write_file", { path: "alias", content: "é\n" });
    const appended = await call("write_file", { path: "alias", content: "b\n", mode: "append" });
    expect([bytes("real"), appended.bytesWritten, appended.versionToken]).toEqual([
      ENCODINGS.big("é\r\nb\r\n"),
      6,
      sha(bytes("real")),
    ]);
    expect([fs.lstatSync(alias).isSymbolicLink(), fs.statSync(real).mode & 0o777]).toEqual([true, 0o700]);
  });

  it("uses the session's temporary directory, which need not exist yet", async () => {
    const { call, confinement } = fileTools();
    expect(await call("write_file", { path: `${confinement.tempDir}/f`, content: "" })).toMatchObject({
      success: true,
    });
    expect(fs.statSync(confinement.tempDir).mode & 0o777).toBe(0o700);
  });
});

const CHANGES = [
  ["write_file", { path: "f", content: "x" }],
  ["write_file", { path: "f", content: "x", mode: "append" }],
  ["replace_in_file", { path: "f", search: "a", replace: "x" }],
  ["insert_lines", { path: "f", afterLine: 0, content: "x" }],
  ["delete_lines", { path: "f", startLine: 1, endLine: 1 }],
  ["move", { sourcePath: "f", destinationPath: "g" }],
  ["delete", { path: "f" }],
];

it.each(CHANGES)("%s %j takes a version token and makes a private backup of a private file", async (tool, input) => {
  const { call, put, text, names, root } = fileTools();
  put("f", "a\n", 0o600);
  const stale = await call(tool, { ...input, versionToken: sha("older"), createBackup: true });
  expect(stale).toMatchObject({ code: "version_mismatch", expectedToken: sha("older"), currentToken: sha("a\n") });
  expect([names(), text("f")]).toEqual([["f"], "a\n"]);
  const { backupPath } = await call(tool, { ...input, versionToken: sha("a\n"), createBackup: true });
  expect(backupPath).toMatch(/^f\.backup\.\d{14}$/);
  expect([text(backupPath), fs.statSync(`${root}/${backupPath}`).mode & 0o777]).toEqual(["a\n", 0o600]);
});

it.each(CHANGES)("%s %j is refused to a read-only session", async (tool, input) => {
  const { call, put } = fileTools({ readOnly: true });
  put("f", "a\n");
  expect(await call(tool, input)).toMatchObject({ code: "path_not_allowed" });
});

it("lands every parallel edit, by any name of the file, each with a backup of its own", async () => {
  const { call, put, text, link, names } = fileTools();
  put("f", Array.from({ length: 20 }, (_, n) => `<${n}>`).join(""));
  link("root/alias", "f");
  await Promise.all(
    Array.from({ length: 20 }, (_, n) =>
      call("replace_in_file", { path: n % 2 ? "f" : "alias", search: `<${n}>`, replace: "x", createBackup: true }),
    ),
  );
  expect(text("f")).toBe("x".repeat(20));
  expect(
    new Set(
      names()
        .filter((name) => /^f\.backup\.\d{14}$/.test(name))
        .map(text),
    ).size,
  ).toBe(20);
});
