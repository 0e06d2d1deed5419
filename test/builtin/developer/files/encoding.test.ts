import fc from "fast-check";
import { expect, it } from "vitest";
import { fileTools } from "../../../support/file-tools.js";

const raw = (text) => Buffer.from(text, "latin1");
const joined = (...parts) => Buffer.concat(parts.map((part) => Buffer.from(part)));

it("shows one bad byte where it is, says so, and leaves the rest of the file readable", async () => {
  const { call, put } = fileTools();
  put("f", joined("héllo\n", "x\n".repeat(2000), [0xff], "\n"));
  put("genuine", "\ufffd");
  const first = await call("read_file", { path: "f", maxLines: 1 });
  expect(first).toMatchObject({ content: "héllo\n", invalidBytes: true });
  expect(first.said).toContain("not valid utf-8");
  expect(await call("read_file", { path: "f", startLine: 2002 })).toMatchObject({ content: "\ufffd\n" });
  expect(await call("get_file_info", { path: "f" })).toMatchObject({ encoding: "utf-8", invalidBytes: true });
  expect(await call("read_file", { path: "genuine" })).not.toHaveProperty("invalidBytes");
});

it.each([
  ["a character across two chunks", joined("x".repeat((1 << 20) - 1), "😀"), undefined],
  ["a character that the end cuts off", joined("a", [0xe2, 0x82]), true],
  ["half of a UTF-16 character", joined(Buffer.from("\ufeffa", "utf16le"), [0x62]), true],
])("judges %s", async (_name, bytes, invalidBytes) => {
  const { call, put } = fileTools();
  put("f", bytes);
  expect((await call("read_file", { path: "f" })).invalidBytes).toBe(invalidBytes);
});

it.each([
  ["windows-1252", "€é", raw("\x80\xe9")],
  ["koi8-r", "да", raw("\xc4\xc1")],
  ["Shift_JIS", "表示", raw("\x95\x5c\x8e\xa6")],
  ["gbk", "中文", raw("\xd6\xd0\xce\xc4")],
])("writes, reads and edits %s", async (encoding, word, encoded) => {
  const { call, bytes } = fileTools();
  const use = (tool, input) => call(tool, { path: "f", encoding, ...input });
  await use("write_file", { content: `${word} 1\ngone\n` });
  await use("write_file", { content: word, mode: "append" });
  await use("delete_lines", { startLine: 2, endLine: 2 });
  await use("insert_lines", { afterLine: -1, content: "end" });
  const { versionToken } = await use("replace_in_file", { search: "1", replace: word });
  const { approvalToken } = await use("prepare_edit", { versionToken, edits: [{ search: "end", replace: word }] });
  await call("approve_edit", { approvalToken, confirmation: "APPROVE" });
  expect(bytes("f")).toEqual(joined(encoded, " ", encoded, "\n", encoded, "\n", encoded));
  const read = await use("read_file", {});
  expect([read.content, read.invalidBytes]).toEqual([`${word} ${word}\n${word}\n${word}`, undefined]);
});

it("keeps bytes that the encoding would write another way", async () => {
  const { call, put, bytes } = fileTools();
  put("f", raw("\xed\x40 a \xfa\x5c"));
  await call("replace_in_file", { path: "f", search: "a", replace: "b", encoding: "shift_jis" });
  expect(bytes("f")).toEqual(raw("\xed\x40 b \xfa\x5c"));
});

it("guesses nothing, obeys a mark, and refuses binary files and unknown encodings", async () => {
  const { call, put, bytes } = fileTools();
  put("bare", Buffer.from("hi", "utf16le"));
  put("marked", "\ufeffé");
  put("binary", raw("\x01\0\x02"));
  const read = async (path, encoding?) => {
    const { content, code } = await call("read_file", { path, encoding });
    return content ?? code;
  };
  expect([await read("bare", "utf-16le"), await read("marked", "latin1")]).toEqual(["hi", "é"]);
  expect([await read("bare"), await read("binary", "latin1"), await read("marked", "klingon")]).toEqual(
    Array(3).fill("invalid_arguments"),
  );
  await call("write_file", { path: "marked", content: "é", encoding: "utf-16le" });
  expect(bytes("marked")).toEqual(Buffer.from("\ufeffé", "utf16le"));
});

it("never writes U+FFFD over a byte that was not valid", async () => {
  const { call, put, bytes } = fileTools();
  put("f", raw("caf\xe9 1\n"));
  const { versionToken } = await call("read_file", { path: "f" });
  const edits = [{ startLine: 1, endLine: 1, content: "x caf\ufffd 2" }];
  const refused = [
    await call("write_file", { path: "f", content: "caf\ufffd 2\n" }),
    await call("replace_in_file", { path: "f", search: "^(.*)$", replace: "<$1>", regex: true, replaceAll: true }),
    await call("prepare_edit", { path: "f", versionToken, edits }),
  ];
  expect(refused.map(({ said }) => said)).toEqual(Array(3).fill(expect.stringContaining("U+FFFD")));
  await call("replace_in_file", { path: "f", search: "caf\ufffd 1", replace: "caf\ufffd 2" });
  expect(bytes("f")).toEqual(raw("caf\xe9 2\n"));
  expect((await call("replace_in_file", { path: "f", search: "2", replace: "ü" })).said).toContain("new text is utf-8");
});

it("keeps every byte around an edit, whatever is not valid there", async () => {
  const { call, put, bytes } = fileTools();
  const pieces = [
    "a",
    "\n",
    "\r\n",
    "é",
    "😀",
    "\ufffd",
    [0xff],
    [0xe2, 0x82],
    [0x80],
    [0xf0, 0x9f],
    [0xed, 0xa0, 0x80],
  ];
  const noise = fc.array(fc.constantFrom(...pieces), { maxLength: 8 }).map((parts) => joined("-", ...parts));
  const property = fc.asyncProperty(fc.array(noise, { minLength: 2, maxLength: 4 }), async (parts) => {
    const around = (word) => joined(...parts.flatMap((part, index) => (index === 0 ? [part] : [word, part])));
    put("f", around("OLD😀"));
    await call("replace_in_file", { path: "f", search: "OLD😀", replace: "ü😁", replaceAll: true });
    expect(bytes("f")).toEqual(around("ü😁"));
  });
  await fc.assert(property, { seed: 15, numRuns: 100 });
});
