import { randomBytes } from "node:crypto";
import { expect, test } from "vitest";
import { seal, unseal } from "../../src/inbound/seal.js";

test("a sealed state opens with its own key and binding, until it expires", () => {
  const key = randomBytes(32);
  const sealed = seal(key, "call", { state: '"1.10"' }, 60_000);
  expect(unseal(key, "call", sealed).state).toBe('"1.10"');
  expect(() => unseal(randomBytes(32), "call", sealed)).toThrow("requestState");
  expect(() => unseal(key, "another", sealed)).toThrow("requestState");
  expect(() => unseal(key, "call", seal(key, "call", {}, -1))).toThrow("expired");
});
