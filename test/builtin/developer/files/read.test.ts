import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { describe, expect, it } from "vitest";
import { createToolset } from "../../../../src/builtin/developer/files/index.js";
import { toolsetOptions } from "../../../support/bundled.js";
import { fileTools, sha } from "../../../support/file-tools.js";

const numbered = (count) => Array.from({ length: count }, (_, n) => `line ${n + 1}\n`).join("");

it("keeps the toolset's list small and flat", () => {
  const tools = createToolset(toolsetOptions).tools.map((tool) => ({
    ...tool.describe(),
    name: `developer__${tool.name}`,
  }));
  expect(JSON.stringify(tools).length).toBeLessThan(7500);
  expect(JSON.stringify(fileTools().server.tools.map((tool) => tool.describe()))).not.toMatch(
    /"(anyOf|oneOf|allOf|\$ref)"/,
  );
});

describe("read_file", () => {
  it("reads pages, with the version in both the text and the structure", async () => {
    const { call, put } = fileTools();
    put("f", numbered(1200));
    const versionToken = sha(numbered(1200));
    const first = await call("read_file", { path: "f" });
    expect(first).toMatchObject({
      content: numbered(500),
      endLine: 500,
      totalLines: 1200,
      hasMore: true,
      versionToken,
    });
    expect(first.said).toMatch(new RegExp(`${versionToken}]\n1\tline 1\n[^]*use startLine 501`));
    expect(await call("read_file", { path: "f", startLine: 701 })).toMatchObject({ endLine: 1200, hasMore: false });
    expect(await call("read_file", { path: "f", aroundLine: 9, maxLines: 3 })).toMatchObject({
      content: "line 8\nline 9\nline 10\n",
    });
    for (const range of [{ startLine: 1201 }, { aroundLine: 1201 }]) {
      expect(await call("read_file", { path: "f", ...range })).toMatchObject({
        code: "invalid_arguments",
        totalLines: 1200,
      });
    }
  });

  it.each([
    ["an empty file", Buffer.from(""), "", 0],
    ["no final newline", Buffer.from("a\nb"), "a\nb", 2],
    ["a mark and CRLF", Buffer.from("\ufeffé\r\nb\r\n"), "é\r\nb\r\n", 2],
    ["CR", Buffer.from("a\rb\rc"), "a\rb\rc", 3],
    ["Latin-1", Buffer.from("a\ncafé", "latin1"), "a\ncaf\ufffd", 2],
    ["UTF-16LE", Buffer.from("\ufeff\u0a0a😀\nb", "utf16le"), "\u0a0a😀\nb", 2],
    ["UTF-16BE", Buffer.from("\ufeffé\nb", "utf16le").swap16(), "é\nb", 2],
  ])("reads %s", async (_name, bytes, content, totalLines) => {
    const { call, put } = fileTools();
    put("f", bytes);
    expect(await call("read_file", { path: "f" })).toMatchObject({
      content,
      totalLines,
      endLine: totalLines,
      hasMore: false,
      versionToken: sha(bytes),
    });
  });

  it("loses nothing between pages of long lines, nor where a character straddles two reads", async () => {
    const { call, put } = fileTools();
    const text = `${"😀é".repeat(500)}x\n`.repeat(800);
    put("f", text);
    let [seen, page] = ["", { endLine: 0, hasMore: true }];
    while (page.hasMore) {
      page = await call("read_file", { path: "f", startLine: page.endLine + 1 });
      expect(Buffer.byteLength(page.content)).toBeLessThanOrEqual(100_000);
      seen += page.content;
    }
    expect(seen === text).toBe(true);
    expect(await call("read_file", { path: "f", aroundLine: 400 })).toMatchObject({ startLine: 400 });
  });

  it("cuts a huge line at a whole character, and says so", async () => {
    const { call, put } = fileTools();
    put("f", `${"€".repeat(500_000)}\nnext`);
    const page = await call("read_file", { path: "f" });
    expect(page).toMatchObject({ content: "€".repeat(33_333), endLine: 1, truncated: true, hasMore: true });
    expect(page.said).toMatch(/is cut[^]*startLine 2/);
  });

  it("gives no version or line count past 256 MiB", async () => {
    const { call, put } = fileTools();
    fs.truncateSync(put("f", numbered(5000)), 2 ** 30);
    const page = await call("read_file", { path: "f", startLine: 2, maxLines: 1 });
    expect([page.content, page.hasMore, page.versionToken, page.totalLines]).toEqual([
      "line 2\n",
      true,
      undefined,
      undefined,
    ]);
  });

  it("gives an image as an image, and refuses other binary files, pipes, devices and directories", async () => {
    const { call, raw, put, root } = fileTools({ paths: { readable: ["/dev"] } });
    const png = Buffer.from("89504e470d0a1a0a0000000d49484452", "hex");
    put("picture", png);
    expect((await raw("read_file", { path: "picture" })).content[1]).toEqual({
      type: "image",
      mimeType: "image/png",
      data: png.toString("base64"),
    });
    fs.truncateSync(put("large.png", png), 6 << 20);
    expect(await call("read_file", { path: "large.png" })).toMatchObject({ code: "too_large" });
    put("program", Buffer.from([0x7f, 0x45, 0, 1]));
    execFileSync("mkfifo", [`${root}/pipe`]);
    for (const path of ["program", "pipe", "/dev/zero", ".", "picture/x"]) {
      expect(await call("read_file", { path }), path).toMatchObject({ code: "invalid_arguments" });
    }
    expect((await call("read_file", { path: "no/such" })).said).toBe(
      `Path '${root}/no/such' does not exist. list_directory shows what does.`,
    );
  });

  it("reads several files within one page, each with its own success", async () => {
    const { call, put } = fileTools();
    put("big", `${"x".repeat(999)}\n`.repeat(400));
    put("small", "hello");
    const { files, said } = await call("read_file", { paths: ["big", ".env", "big", "small", "missing"] });
    expect(files.map(({ success, code }) => code ?? success)).toEqual([true, "path_excluded", true, true, "not_found"]);
    expect(files.map(({ content = "" }) => content).join("").length).toBeLessThanOrEqual(100_000);
    expect(said).toMatch(/1\thello[^]*does not exist/);
    for (const input of [{}, { path: "small", paths: ["small"] }]) {
      expect(await call("read_file", input)).toMatchObject({ code: "invalid_arguments" });
    }
  });
});

it("describes a file, and a directory", async () => {
  const { call, put } = fileTools();
  const text = "/**\r\n * a\r\n */\r\nif (a) {\r\n    if (b) {\r\n        c\r\n    }\r\n}";
  const bytes = Buffer.from(`\ufeff${text}`, "utf16le");
  fs.chmodSync(put("f", bytes), 0o640);
  put("mixed", "a\n\tb\r\n");
  put("blob", "\0");
  expect(await call("get_file_info", { path: "f" })).toMatchObject({
    type: "file",
    size: bytes.length,
    mode: "640",
    encoding: "utf-16le",
    byteOrderMark: true,
    lineEndings: "crlf",
    indentation: "4 spaces",
    totalLines: 8,
    versionToken: sha(bytes),
  });
  expect(await call("get_file_info", { path: "mixed" })).toMatchObject({ lineEndings: "mixed", indentation: "tabs" });
  expect(await call("get_file_info", { path: "blob" })).toMatchObject({ encoding: "binary", versionToken: sha("\0") });
  expect(await call("get_file_info", { path: "." })).toMatchObject({ type: "directory", path: "." });
});
