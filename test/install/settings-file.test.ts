import fc from "fast-check";
import { stringify as toToml } from "smol-toml";
import { describe, expect, test } from "vitest";
import { stringify as toYaml } from "yaml";
import { SettingsFile } from "../../src/install/settings-file.js";
import { scratch } from "../support/scratch.js";

const open = (name: string, content: string | Buffer) => new SettingsFile(scratch().write(name, content));

describe("JSON with comments", () => {
  test("a removal takes one comma, and no comment beside the member", () => {
    const file = open("a.json", '{\n\t"a": 1, // one, two\n\t// about b\n\t"b": { /* its own */ } // last\n}\n');
    expect(file.excerpt(["b"]).comments).toEqual([" its own "]);
    file.remove(["b"]);
    expect(file.text).toBe('{\n\t"a": 1 // one, two\n\t// about b\n\t // last\n}\n');
  });

  test.each([
    ['{\n    "a": 1 // one\n}', '{\n    "a": 1, // one\n    "b": {\n        "c": 2\n    }\n}'],
    ['{\n  "a": 1,\n}', '{\n  "a": 1,\n  "b": {\n    "c": 2\n  },\n}'],
    ['{"a":1}', '{"a":1, "b": {"c":2}}'],
    ['{"b":null}', '{"b":{\n  "c": 2\n}}'],
    ["// nothing yet", '// nothing yet\n{\n  "b": {\n    "c": 2\n  }\n}\n'],
  ])("an addition to %j follows its style", (before, after) => {
    const file = open("a.json", before);
    file.set(["b", "c"], 2);
    expect(file.text).toBe(after);
  });

  test("a repeated key goes altogether", () => {
    const file = open("a.json", '{"a": 1, "b": 2, "a": 3}');
    file.remove(["a"]);
    expect(JSON.parse(file.text)).toEqual({ b: 2 });
  });
});

describe("YAML", () => {
  test("other lines keep their layout, and a comment below an entry is not part of it", () => {
    const rest = `    # about b\n    b:\n        args:\n        - ${"long ".repeat(30)}x\nlast:   'yes' # end\n`;
    const file = open(
      "a.yaml",
      `e:\n    a:\n        code: |\n            # no comment\n        n: 1 # its own\n${rest}`,
    );
    expect(file.excerpt(["e", "a"]).comments).toEqual([" its own"]);
    file.remove(["e", "a"]);
    expect(file.text).toBe(`e:\n${rest}`);
  });

  test.each(["e:\n", "e: {}\n", "e: ~", "e: # none\n", "", "---\n", "e: {a: 1}", "e:\n  a: 1"])(
    "%j takes an entry",
    (text) => {
      const file = open("a.yaml", text);
      file.set(["e", "w"], { args: ["a: b"] });
      expect([file.get(["e", "w"]), file.text.includes("# none")]).toEqual([
        { args: ["a: b"] },
        text.includes("# none"),
      ]);
    },
  );

  test("an anchor that other settings use is not removed", () => {
    const file = open("a.yaml", "e:\n  a: &shared {x: 1}\nother: *shared\n");
    expect(() => file.remove(["e", "a"])).toThrow(/e\.a cannot be changed on its own/);
    expect(file.isChanged).toBe(false);
  });
});

describe("TOML", () => {
  test.each([
    ["headers", '[s.a]\nx = 1\n\n[s.b]\nx = 2\n\n[s.a.env]\nK = "v"\n'],
    ["quoted headers", '[ s . "a" ]\nx = """\n[s.b]\n"""\n[s.\'b\']\nx = 2'],
    ["inline tables", "[s]\na = { x = 1 }\nb = { x = 2 }\n"],
    ["dotted keys", "s.a.x = 1\ns.b.x = 2\ns.a.y = 1\n[other]\n"],
    ["one inline table", "s = { a = { x = 1 }, b.x = 2 }\n"],
  ])("entries under %s can be removed and added", (_, text) => {
    const file = open("a.toml", `# top\n${text}`);
    file.remove(["s", "a"]);
    file.set(["s", "w"], { args: ['"\\'], env: { K: "v" } });
    file.set(["s", "b", "on"], false);
    expect(file.get(["s"])).toEqual({ b: { x: 2, on: false }, w: { args: ['"\\'], env: { K: "v" } } });
    expect(file.text).toMatch(/^# top\n/);
  });

  test("the comment above the next table stays", () => {
    const file = open("a.toml", "m = 1\n\n[s.a]\nx = 1 # its own\n\n# about t\n[t]\n");
    file.remove(["s", "a"]);
    expect(file.text).toBe("m = 1\n\n# about t\n[t]\n");
  });
});

test.each([
  ["a byte-order mark and CRLF", (text) => Buffer.from(`\ufeff${text.replaceAll("\n", "\r\n")}`)],
  ["UTF-16", (text) => Buffer.from(`\ufeff${text}`, "utf16le")],
])("a file with %s keeps that form", (_, save) => {
  const file = open("a.toml", save('a = "é"\n'));
  file.set(["t", "b"], 1);
  expect(file.bytes).toEqual(save('a = "é"\n\n[t]\nb = 1\n'));
});

test("bytes that are not UTF-8 are refused, not rewritten", () => {
  expect(() => open("a.toml", Buffer.from("# caf\xe9\n", "latin1"))).toThrow(/Save it as UTF-8/);
});

test.each([
  ["a.json", (value) => JSON.stringify(value)],
  ["a.jsonc", (value) => JSON.stringify(value, null, 3)],
  ["a.yaml", (value) => toYaml(value)],
  ["a.yml", (value) => toYaml(value, { collectionStyle: "flow" })],
  ["a.toml", (value) => toToml(value)],
])("any entry of %s can be taken out and put back", (name, print) => {
  const { write } = scratch();
  const characters = "ab #/*,:\"'\\{}[]=.é".split("");
  const key = fc.string({ unit: fc.constantFrom(...characters), maxLength: 6 });
  const text = fc.string({ unit: fc.constantFrom("\n", ...characters), maxLength: 6 });
  const entry = fc.record({ command: text, args: fc.array(text, { maxLength: 2 }), env: fc.record({ K: text }) });
  const entries = fc.dictionary(key, entry, { minKeys: 1, maxKeys: 3, noNullPrototype: true });
  fc.assert(
    fc.property(entries, (servers) => {
      const file = new SettingsFile(write(name, print({ first: 1, servers, last: { x: 1 } })));
      const excerpts = Object.keys(servers).map((key) => [key, file.excerpt(["servers", key])] as const);
      for (const [key] of excerpts) file.remove(["servers", key]);
      expect(Object.keys(file.get(["servers"]) ?? {})).toEqual([]);
      for (const [key, { text }] of excerpts) file.set(["servers", key], servers[key], { text });
      expect(file.get([])).toEqual({ first: 1, servers, last: { x: 1 } });
    }),
    { seed: 12, numRuns: 60 },
  );
});
