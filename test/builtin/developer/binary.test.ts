import { expect, it } from "vitest";
import { fileTools, sha } from "../../support/file-tools.js";

const MIB = 1 << 20;

it("dumps a range of bytes", async () => {
  const { call, put } = fileTools();
  put("f", "\0\x01ABCD");
  const result = await call("read_hex", { path: "f", offset: 1, length: 3 });
  expect(result).toMatchObject({ hex: "014142", size: 6, hasMore: true, versionToken: sha("\0\x01ABCD") });
  expect(result.said).toMatch(/00000001 {2}01 41 42 +\.AB\n.*offset 4/);
  expect(await call("read_hex", { path: "f", offset: 6 })).toMatchObject({ code: "invalid_arguments" });
  put("large", Buffer.alloc(MIB));
  expect((await call("read_hex", { path: "large", length: MIB })).said.length).toBeLessThan(100_000);
});

it("finds bytes across the boundaries of its reads, a page at a time", async () => {
  const { call, put } = fileTools();
  const bytes = Buffer.alloc(3 * MIB);
  const offsets = [0, MIB - 1, 2 * MIB - 3, 3 * MIB - 4];
  for (const offset of offsets) bytes.write("cafebabe", offset, "hex");
  put("f", bytes);
  expect(await call("search_hex", { path: "f", hexPattern: "0xCA FE babe" })).toMatchObject({
    offsets,
    hasMore: false,
  });
  expect(await call("search_hex", { path: "f", hexPattern: "00", offset: 10 })).toMatchObject({
    hasMore: true,
    nextOffset: 510,
  });
  for (const hexPattern of ["", "abc", "zz"])
    expect(await call("search_hex", { path: "f", hexPattern })).toMatchObject({ code: "invalid_arguments" });
});

it("gives the ranges in which two files differ", async () => {
  const { call, put } = fileTools();
  put("a", Buffer.alloc(2 * MIB));
  put("b", Buffer.alloc(2 * MIB + 5).fill(1, MIB - 1, MIB + 2));
  const differences = [
    { offset: MIB - 1, length: 3 },
    { offset: 2 * MIB, length: 5 },
  ];
  for (const [path, otherPath] of ["ab", "ba"])
    expect(await call("compare_binary", { path, otherPath })).toMatchObject({ identical: false, differences });
  expect(await call("compare_binary", { path: "a", otherPath: "a" })).toMatchObject({
    identical: true,
    differences: [],
  });
});
