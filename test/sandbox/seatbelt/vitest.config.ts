// Runs the sandbox's shared tests on Linux against the Seatbelt back end, with the model in the place of macOS.
import { defineConfig } from "vitest/config";

const SHARED = "agreement,boundary,children,git-masks,git-planted,git-work,hints,places,project-settings,toolchains";

export default defineConfig({
  test: {
    include: [`test/sandbox/{${SHARED}}.test.ts`],
    setupFiles: ["test/sandbox/seatbelt/use-model.ts"],
    env: { TEST_SEATBELT_MODEL: "1" },
    testTimeout: 60_000,
    expect: { poll: { timeout: 15_000, interval: 20 } },
  },
});
