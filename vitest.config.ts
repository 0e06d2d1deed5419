import { availableParallelism } from "node:os";
import { defineConfig } from "vitest/config";

const noSkips = {
  onTestCaseResult(test) {
    if (test.result().state !== "skipped") return;
    console.error(`Skipped, which TEST_NO_SKIPS forbids: ${test.fullName}`);
    process.exitCode = 1;
  },
};

export default defineConfig({
  test: {
    include: ["test/**/*.test.ts"],
    // By default two cores get one worker, though these tests mostly wait for other processes.
    maxWorkers: Math.max(2, availableParallelism() - 1),
    reporters: process.env.TEST_NO_SKIPS ? ["default", noSkips] : ["default"],
    testTimeout: 60_000,
    hookTimeout: 60_000,
    expect: { poll: { timeout: 15_000 } },
  },
});
