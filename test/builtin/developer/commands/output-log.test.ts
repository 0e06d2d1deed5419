import fc from "fast-check";
import { expect, test } from "vitest";
import { OutputLog } from "../../../../src/builtin/developer/commands/output-log.js";
import { readPage, searchPage } from "../../../../src/builtin/developer/commands/pages.js";
import { scratch } from "../../../support/scratch.js";

function logOf(text: string) {
  const log = new OutputLog("first", scratch().at("logs"), [{ left: 1e9 }]);
  log.append(Buffer.from(text));
  return log;
}

test("whatever room it has, a log holds an unbroken start or end of its output, and gives the room back", () => {
  const directory = scratch().at("logs");
  const sizes = fc.array(fc.integer({ min: 0, max: 90_000 }), { maxLength: 12 });
  const property = fc.property(fc.constantFrom("first", "last"), fc.nat(400_000), sizes, (keeps, room, lengths) => {
    const budget = { left: room };
    const log = new OutputLog(keeps, directory, [budget]);
    const chunks = lengths.map((length, n) => Buffer.alloc(length, `chunk ${n} of some text.`));
    for (const chunk of chunks) log.append(chunk);
    const all = Buffer.concat(chunks);
    expect(keeps === "first" ? log.start : all.length - log.end).toBe(0);
    expect(log.end - log.start).toBe(Math.min(all.length, room < 128 << 10 ? 64 << 10 : room));
    expect(log.read(log.start, Infinity).equals(all.subarray(log.start, log.end))).toBe(true);
    log.discard();
    expect(budget.left).toBe(room);
  });
  fc.assert(property, { seed: 5, numRuns: 200 });
});

test("pages never cut a character", () => {
  const text = `a${"😀é".repeat(30_000)}`;
  const log = logOf(text);
  let whole = "";
  for (let page = { output: "", nextOffset: 0, hasMore: true }; page.hasMore; whole += page.output) {
    page = readPage(log, page.nextOffset, false);
  }
  log.discard();
  expect(whole).toBe(text);
});

test("a search is literal, ignores case, comes in pages, and finds text inside a huge line", async () => {
  const log = logOf(`${"x".repeat((256 << 10) - 3)}NEEDLE${"x".repeat(300_000)}\n${"École.*\nécoles\n".repeat(600)}`);
  expect((await searchPage(log, 0, "needle", false)).output).toMatch(/^\d+: x+NEEDLEx+\n$/);
  const first = await searchPage(log, 0, "école.*", false);
  const second = await searchPage(log, first.nextOffset, "école.*", false);
  log.discard();
  expect([first, second].map(({ output, hasMore }) => [output.split("\n").length - 1, hasMore])).toEqual([
    [500, true],
    [100, false],
  ]);
});
