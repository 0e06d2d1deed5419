import { expect, test } from "vitest";
import { Cancellation } from "../../src/async/cancellation.js";
import { InFlight } from "../../src/inbound/in-flight.js";

test("a cancellation reaches every request in flight with that id, and none that has ended", () => {
  const [inFlight, reason] = [new InFlight(), new Error("cancelled")];
  const begin = (id: string) => {
    const cancellation = new Cancellation();
    return { end: inFlight.add(id, cancellation), isCancelled: () => cancellation.reason === reason };
  };
  const [first, twin, ended, bystander] = ["1", "1", "2", "3"].map(begin);
  inFlight.cancel("1", reason);
  const [again, late] = ["1", "2"].map(begin);
  for (const request of [first, ended]) request.end();
  inFlight.cancel("2", reason);
  expect([first, twin, late].map(({ isCancelled }) => isCancelled())).toEqual([true, true, true]);
  expect([ended, bystander, again].map(({ isCancelled }) => isCancelled())).toEqual([false, false, false]);
  inFlight.cancel("1", reason);
  expect(again.isCancelled()).toBe(true);
});
