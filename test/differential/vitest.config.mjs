import { defineConfig } from "vitest/config";

export default defineConfig({
  cacheDir: "../../node_modules/.vite",
  test: { include: ["*.test.mjs"], testTimeout: 300_000, expect: { poll: { timeout: 30_000 } } },
});
