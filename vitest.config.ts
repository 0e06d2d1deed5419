import { readdirSync, readFileSync } from "node:fs";
import { availableParallelism } from "node:os";
import { defaultExclude, defineConfig } from "vitest/config";

// The tests trust no certificate but their own, and Node 20 takes 90 ms to read a system's whenever it starts.
delete process.env.NODE_EXTRA_CA_CERTS;

const noSkips = {
  onTestCaseResult(test) {
    if (test.result().state !== "skipped") return;
    console.error(`Skipped, which TEST_NO_SKIPS forbids: ${test.fullName}`);
    process.exitCode = 1;
  },
};

/** A file that fakes a module, the clock or the platform would leave its mark on what the modules remember. */
const FAKES = /\bvi\s*\.(mock|spyOn|useFakeTimers)\(|\/use-model\.js/;
const files = readdirSync("test", { recursive: true, encoding: "utf8" })
  .filter((name) => name.endsWith(".test.ts") && !name.includes("node_modules"))
  .map((name) => `test/${name}`);
const alone = [
  ...files.filter((file) => FAKES.test(readFileSync(file, "utf8"))),
  // So would the stored sample's session in /usr, since no server's program is then looked up there.
  "test/store/samples.test.ts",
  // These look at all that their process has left behind.
  "test/platform/temp.test.ts",
  "test/platform/processes.test.ts",
];

export default defineConfig({
  test: {
    // Starting a worker and loading the gateway into it takes about a second, so most files share workers.
    projects: [
      {
        extends: true,
        test: {
          name: "shared",
          include: ["test/**/*.test.ts"],
          exclude: [...defaultExclude, ...alone],
          isolate: false,
        },
      },
      { extends: true, test: { name: "alone", include: alone } },
    ],
    // Most tests spend much of their time waiting for other processes, so there are more workers than cores.
    maxWorkers: availableParallelism() + 2,
    // Node loads the built modules itself, which is quicker than having them transformed.
    server: { deps: { external: [/\/dist\//] } },
    reporters: process.env.TEST_NO_SKIPS ? ["default", noSkips] : ["default"],
    testTimeout: 60_000,
    hookTimeout: 60_000,
    expect: { poll: { timeout: 20_000, interval: 40 } },
  },
});
