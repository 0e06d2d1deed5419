// Holds line framing against splitting the whole stream at once, however its bytes are cut into chunks.
import assert from "node:assert/strict";
import fc from "fast-check";
import { LineSplitter } from "../../dist/protocol/framing.js";
import { HeadFinder } from "../../dist/protocol/head.js";

const WORDS = [
  "\n",
  "\n",
  "\r\n",
  "\r",
  " ",
  "\ufeff",
  "é",
  "世",
  "😀",
  "\0",
  '"',
  "\\",
  "{",
  '{"id":7,"result":{}}',
  '{"method":"m","id":"é"}',
];
const piece = fc.oneof(
  { weight: 12, arbitrary: fc.constantFrom(...WORDS).map((word) => Buffer.from(word)) },
  { weight: 1, arbitrary: fc.uint8Array({ maxLength: 16 }).map((bytes) => Buffer.from(bytes)) },
);
const trial = fc.record({
  stream: fc.array(piece, { maxLength: 80, size: "max" }).map((pieces) => Buffer.concat(pieces)),
  cuts: fc.array(fc.nat(30), { maxLength: 100, size: "max" }),
  limit: fc.oneof(fc.integer({ min: 1, max: 40 }), fc.constant(10_000)),
  restEvery: fc.constantFrom(1, 3, undefined),
});

export const chunkingChangesNothing = fc.property(trial, (given) => assert.deepEqual(split(given), expected(given)));

export function fuzzOnce(seed) {
  fc.assert(chunkingChangesNothing, { seed, numRuns: 100 });
}

function split({ stream, cuts, limit, restEvery }) {
  const lines = [];
  const splitter = new LineSplitter(
    () => limit,
    (line) => lines.push(line),
  );
  let at = 0;
  for (const length of [...cuts, stream.length]) {
    for (let rest = stream.subarray(at, (at += length)); rest; ) rest = splitter.push(rest, restEvery);
  }
  splitter.end();
  return lines;
}

function expected({ stream, limit }) {
  return stream
    .toString("latin1")
    .split("\n")
    .flatMap((line) => {
      const bytes = Buffer.from(line, "latin1");
      const text = bytes.toString().replace(/^\ufeff/, "");
      if (bytes.length <= limit) return text.trim() === "" ? [] : [text];
      const finder = new HeadFinder();
      finder.push(bytes);
      return [finder.finish()];
    });
}
