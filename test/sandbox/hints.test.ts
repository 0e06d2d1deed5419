import { expect, test } from "vitest";
import { createPolicy } from "../../src/policy/policy.js";
import { refusalHint } from "../../src/sandbox/hints.js";
import { View } from "../../src/sandbox/view.js";

test("a push to a remote on the same disk names the setting that would let it pass", () => {
  const hint = (output: string) => refusalHint(output, new View(true), createPolicy());
  expect(hint("error: remote unpack failed: unable to create temporary object directory")).toContain("paths.writable");
  expect(hint("! [rejected] main -> main (fetch first)")).toBeUndefined();
});
