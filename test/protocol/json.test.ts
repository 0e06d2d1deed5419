import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { headOf } from "../../src/protocol/head.js";
import { scan } from "../../src/protocol/json.js";
import { properties } from "../fuzz/json.mjs";

test.each(Object.entries(properties))("%s", (_name, property) => fc.assert(property, { seed: 1, numRuns: 1000 }));

function accepts(read: (text: string) => unknown, text: string) {
  try {
    read(text);
    return true;
  } catch (error) {
    if (error instanceof SyntaxError) return false;
    throw error;
  }
}

describe("the scanner", () => {
  test("agrees with JSON.parse on every text of up to four tokens", () => {
    const tokens = ["{", "}", "[", "]", ",", ":", '""', '"', "\\", "0", "1", "-", ".", "e", " "];
    let texts = [""];
    for (let round = 0; round < 4; round++) texts = ["", ...texts.flatMap((text) => tokens.map((next) => text + next))];
    expect(texts.filter((text) => accepts(scan, text) !== accepts(JSON.parse, text))).toEqual([]);
  });

  test("agrees on each of the first 256 characters: bare, escaped, and in short and long strings", () => {
    const texts = Array.from({ length: 256 }, (_, code) => String.fromCharCode(code)).flatMap((it) => [
      `${it}1`,
      `1${it}`,
      `"${it}"`,
      `"\\${it}"`,
      `"\\u00a${it}"`,
      `"${"x".repeat(60)}${it}"`,
    ]);
    expect(texts.filter((text) => accepts(scan, text) !== accepts(JSON.parse, text))).toEqual([]);
  });

  test("follows a million levels, and checks each closing bracket", () => {
    const [opening, closing] = ['[{"a":'.repeat(500_000), "}]".repeat(500_000)];
    expect(scan(`${opening}0${closing}`).depth).toBe(1_000_000);
    expect(accepts(scan, `${opening}0${closing.slice(0, -4)}]}}]`)).toBe(false);
  });

  test("reads millions of escapes in one string", () => {
    const text = `"${"\\u00e9\\n".repeat(3_000_000)}"`;
    expect(scan(`[${text}]`).elements[0].length).toBe(text.length);
  });

  test("opens only the objects of the envelope", () => {
    const [params, other] = scan('{"params":{"_meta":{"_meta":{}},"arguments":{}},"other":{}}').members;
    expect(params.members.map(({ members }) => members?.length)).toEqual([1, undefined]);
    expect([params.members[0].members[0].members, other.members]).toEqual([undefined, undefined]);
  });

  test("keeps no more spans than it has room for, and still checks the rest", () => {
    expect(scan("[1,2,3]", 2)).toMatchObject({ elements: ["1", "2"], isTruncated: true });
    expect(scan("[1,2,3]", 3).isTruncated).toBe(false);
    expect(() => scan('{"a":1,"b":2,"c":}', 1)).toThrow(SyntaxError);
  });
});

describe("the head of a message that cannot be read", () => {
  test.each([
    ['{"result":{"id":1,"text":"\\",\\"id\\":2"},"id":3}', "3", true],
    ['{"id":"a,b}","params":{"result":tru}}', '"a,b}"', false],
    ['{"id":4,"error":{"message":"cut sh', "4", true],
    ['{"id":1e3,"method":7}', "1e3", false],
    ['\ufeff{"id":5,"result":', "5", true],
    [`{${" ".repeat(5000)}"id":${" ".repeat(5000)}6}`, "6", false],
    ['{"id":1 2}', undefined, false],
    ['{"id":"\\x"}', undefined, false],
    [`{"id":${"1".repeat(5000)}}`, undefined, false],
    ['[{"id":1}]', undefined, false],
  ])("case %#", (text, id, isResponse) => expect(headOf(text)).toEqual({ id, isResponse }));
});
