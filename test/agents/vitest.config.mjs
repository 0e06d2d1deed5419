import { defineConfig } from "vitest/config";

export default defineConfig({
  cacheDir: "../../node_modules/.vite",
  test: {
    include: ["*.test.mjs"],
    // A test may run two agents at once, and each keeps a core busy while it starts.
    maxWorkers: 1,
    testTimeout: 240_000,
    expect: { poll: { timeout: 30_000 } },
  },
});
