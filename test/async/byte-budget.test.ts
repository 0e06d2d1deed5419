import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { ByteBudget } from "../../src/async/byte-budget.js";

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

function budgetOf(limit: number) {
  const budget = new ByteBudget(() => limit);
  return (bytes: number, party?: string) => {
    const claim = Object.assign(budget.claim(bytes, party), { isIn: false });
    claim.isIn = !claim.admitted;
    void claim.admitted?.then(() => (claim.isIn = true));
    return claim;
  };
}

test("what does not fit waits, in order, and a smaller thing passes it", async () => {
  const claim = budgetOf(100);
  const all = [40, 40, 40, 40, 5].map((bytes) => claim(bytes));
  expect(all.map(({ isIn }) => isIn)).toEqual([true, true, false, false, true]);
  all[0].release();
  all[0].release();
  await vi.advanceTimersByTimeAsync(0);
  expect(all.map(({ isIn }) => isIn)).toEqual([true, true, true, false, true]);
  all[3].release();
  expect(vi.getTimerCount()).toBe(0);
});

test("a thing larger than the limit gets in alone, and keeps no modest one out", () => {
  const claim = budgetOf(100);
  expect([claim(500), claim(500), claim(10)].map(({ isIn }) => isIn)).toEqual([true, false, true]);
});

test("one party leaves half for the others", () => {
  const claim = budgetOf(100);
  expect(["a", "a", "a", "b"].map((party) => claim(25, party).isIn)).toEqual([true, true, false, true]);
});

test("when nothing ends, waiters get in one at a time, up to a ceiling", async () => {
  const claim = budgetOf(100);
  const all = Array.from({ length: 30 }, () => claim(50));
  await vi.advanceTimersByTimeAsync(2000);
  expect(all.filter(({ isIn }) => isIn)).toHaveLength(3);
  await vi.advanceTimersByTimeAsync(600_000);
  expect(all.filter(({ isIn }) => isIn)).toHaveLength(16);
});
