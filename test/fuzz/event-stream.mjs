// Holds the event-stream parser against a plain reading of the format, however the bytes are cut into chunks.
import assert from "node:assert/strict";
import fc from "fast-check";
import { EventStreamParser } from "../../dist/protocol/event-stream.js";

const WORDS = ["data", "data:", "data: ", "event:", "id", "id: ", "retry:", ":", " ", "\0", "\ufeff", "é", "世", "12"];
const BREAKS = ["\n", "\r", "\r\n", "\n\n"];

const piece = fc.oneof(
  { weight: 10, arbitrary: fc.constantFrom(...WORDS, '{"id":7,"result":{}}').map((word) => Buffer.from(word)) },
  { weight: 6, arbitrary: fc.constantFrom(...BREAKS, "\ndata:").map((word) => Buffer.from(word)) },
  { weight: 1, arbitrary: fc.uint8Array({ maxLength: 24 }).map((bytes) => Buffer.from(bytes)) },
);
const trial = fc.record({
  stream: fc.array(piece, { maxLength: 120, size: "max" }).map((pieces) => Buffer.concat(pieces)),
  cuts: fc.array(fc.nat(40), { maxLength: 200, size: "max" }),
  limit: fc.constantFrom(4, 30, 1000),
});

export async function fuzzOnce(seed) {
  const agrees = ({ stream, cuts, limit }) => assert.deepEqual(parsed(stream, cuts, limit), expected(stream, limit));
  fc.assert(fc.property(trial, agrees), { seed, numRuns: 50 });
}

function parsed(stream, cuts, limit) {
  const events = [];
  const parser = new EventStreamParser(
    () => limit,
    (type, data) => events.push([type, typeof data === "string" ? data : null]),
  );
  let at = 0;
  for (const length of [...cuts, stream.length]) parser.push(stream.subarray(at, (at += length)));
  return { events, lastEventId: parser.lastEventId, retryMs: parser.retryMs };
}

/** With the whole stream at hand, and one character for each byte. Data past the limit is null. */
function expected(stream, limit) {
  const found = { events: [], lastEventId: undefined, retryMs: undefined };
  const lines = stream
    .toString("latin1")
    .split(/\r\n|\r|\n/)
    .slice(0, -1);
  let [type, data, id] = ["", [], undefined];
  for (const [index, line] of lines.entries()) {
    const [, name, value] = /^([^:]*):? ?(.*)$/s.exec(index === 0 ? line.replace(/^\xef\xbb\xbf/, "") : line);
    if (name === "data") data.push(value);
    else if (name === "event") type = value;
    else if (name === "id" && !value.includes("\0")) id = value;
    else if (name === "retry" && /^\d{1,15}$/.test(value)) found.retryMs = Number(value);
    if (line !== "") continue;
    const bytes = Buffer.from(data.join("\n"), "latin1");
    const text = bytes.length > limit ? null : bytes.toString().replace(/^\ufeff/, "");
    if (data.length > 0) found.events.push([type || "message", text]);
    [type, data, found.lastEventId] = ["", [], id];
  }
  return found;
}
