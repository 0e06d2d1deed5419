import fc from "fast-check";
import { expect, test } from "vitest";
import { FrameBuffer, LineSplitter } from "../../src/protocol/framing.js";
import { chunkingChangesNothing } from "../fuzz/lines.mjs";

function linesOf(text: string, limit: number, chunkBytes: number) {
  const [lines, bytes] = [[], Buffer.from(text)];
  const splitter = new LineSplitter(
    () => limit,
    (line) => lines.push(line),
  );
  for (let at = 0; at < bytes.length; at += chunkBytes) splitter.push(bytes.subarray(at, at + chunkBytes));
  splitter.end();
  return lines;
}

test("any chunking gives the same lines", () => fc.assert(chunkingChangesNothing, { seed: 1, numRuns: 2000 }));

test.each([1, 2, 3, 1000])("the limit counts bytes, and the next line is whole (chunks of %i)", (chunkBytes) => {
  expect(linesOf('{"id":"世😀"}\n\r\n{"id":"世😀!"}\n\ufefflast', 16, chunkBytes)).toEqual([
    '{"id":"世😀"}',
    { id: '"世😀!"', isResponse: false },
    "last",
  ]);
});

test("long lines that come a byte at a time are put together in order", () => {
  const line = Array.from({ length: 5000 }, (_, index) => `é${index}`).join("");
  const tooLong = `{"result":"${line}${line}","id":9}`;
  expect(linesOf(`${line}\n${tooLong}\n${line}`, 40_000, 1)).toEqual([line, { id: "9", isResponse: true }, line]);
});

test("a buffer keeps few pieces of a trickle, and none once it is past its limit", () => {
  const buffer = new FrameBuffer(() => 100_000);
  for (let count = 0; count < 100_000; count++) buffer.push(Buffer.of(32));
  expect([buffer["finder"], buffer["chunks"].length < 5000]).toEqual([undefined, true]);
  buffer.push(Buffer.of(32));
  expect([buffer["finder"] !== undefined, buffer["chunks"]]).toEqual([true, []]);
});
