import { expect, it } from "vitest";
import { EventStreamParser } from "../../src/protocol/event-stream.js";
import { fuzzOnce } from "../fuzz/event-stream.mjs";

function read(text: string, limit = 100) {
  const events = [];
  const parser = new EventStreamParser(
    () => limit,
    (type, data) => events.push([type, data]),
  );
  for (const byte of Buffer.from(text)) parser.push(Buffer.of(byte));
  return { events, lastEventId: parser.lastEventId, retryMs: parser.retryMs };
}

it.each(["\n", "\r", "\r\n"])("reads lines that end in %j, a byte at a time", (ending) => {
  const lines = [
    "\ufeffevent: note",
    ": comment",
    "data: 世",
    "data",
    "data:  b",
    "id: 7",
    "retry: 50",
    "",
    "data:c",
    "",
    "",
  ];
  expect(read(lines.join(ending))).toEqual({
    events: [
      ["note", "世\n\n b"],
      ["message", "c"],
    ],
    lastEventId: "7",
    retryMs: 50,
  });
});

it("counts neither the data nor the id of an event that was cut off", () => {
  expect(read("id: 1\n\nid: 2\ndata: a\n")).toMatchObject({ events: [], lastEventId: "1" });
});

it("tells whose answer was too large, and carries on", () => {
  const { events } = read(`data: {"result":{"a":\ndata: "${"x".repeat(500)}"},"id":4}\n\ndata: next\n\n`);
  expect(events).toEqual([
    ["message", { id: "4", isResponse: true }],
    ["message", "next"],
  ]);
});

it("does not resume from an id that is too long to keep", () => {
  expect(read(`id: 1\n\nid: ${"x".repeat(10_000)}\n\n`).lastEventId).toBe("");
});

it("agrees with a plain reading of the format", async () => {
  for (let seed = 0; seed < 20; seed++) await expect(fuzzOnce(seed)).resolves.toBeUndefined();
});
