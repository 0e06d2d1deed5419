import fc from "fast-check";
import { expect, test } from "vitest";
import { couldExpose, exposedNames, prefixed } from "../../src/catalogue/names.js";

const RESERVED = ["a_b", "get_current_directory"];
const PREFIXES = { one: "", two: "", a: "a", "a-b": "a-b", a_b: "a_b", deep: "a__b", long: "p".repeat(48) };
const name = fc.string({
  unit: fc.constantFrom("a", "b", "_", "-", "__", ".", "é", "x".repeat(24)),
  minLength: 1,
  maxLength: 4,
});
const claim = fc
  .tuple(fc.constantFrom(...Object.entries(PREFIXES)), name)
  .map(([[server, prefix], name]) => ({ server, prefix, name }));
const byServer = (a, b) => Object.keys(PREFIXES).indexOf(a.server) - Object.keys(PREFIXES).indexOf(b.server);
const claims = fc
  .uniqueArray(claim, { selector: ({ server, name }) => `${server} ${name}`, maxLength: 60, size: "max" })
  .map((all) => all.toSorted(byServer));
const asSeen = (text: string) => text.replaceAll("-", "_");
const check = (property: (given) => void) => fc.assert(fc.property(claims, property), { seed: 3, numRuns: 150 });

test("names are legal, unique to every client, and lead back to their server", () => {
  check((given) => {
    const names = exposedNames(given, RESERVED);
    expect(
      names.filter((each, index) => !/^[\w-]{1,50}$/.test(each) || !couldExpose(given[index].prefix, each)),
    ).toEqual([]);
    expect(new Set([...names, ...RESERVED].map(asSeen)).size).toBe(given.length + RESERVED.length);
  });
});

test("names do not depend on the order in which a server lists its tools", () => {
  check((given) => {
    const reversed = given.toReversed().toSorted(byServer);
    const names = exposedNames(reversed, RESERVED);
    expect(given.map((each) => names[reversed.indexOf(each)])).toEqual(exposedNames(given, RESERVED));
  });
  const rivals = ["a-b_c", "a_b-c"].map((name) => ({ server: "s", prefix: "s", name }));
  expect(exposedNames(rivals.toReversed(), [])).toEqual(exposedNames(rivals, []).toReversed());
});

test("a name without a rival is the same whatever else is listed, and unchanged if it is legal", () => {
  check((given) => {
    const naturals = given.map(({ prefix, name }) => prefixed(prefix, name));
    const seen = [...naturals, ...RESERVED].map(asSeen);
    for (const [index, exposed] of exposedNames(given, RESERVED).entries()) {
      if (seen.indexOf(seen[index]) !== seen.lastIndexOf(seen[index])) continue;
      expect(exposed).toBe(
        /^[\w-]{1,50}$/.test(naturals[index]) ? naturals[index] : exposedNames([given[index]], [])[0],
      );
    }
  });
});
