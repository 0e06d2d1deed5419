import { spawnSync } from "node:child_process";

const PROBES = {
  bubblewrap: ["bwrap", "--ro-bind", "/", "/", "--unshare-pid", "true"],
  redis: ["redis-server", "--version"],
  chromium: ["chromium", "--version"],
};

/** For `describe.skipIf(lacks("redis"))`. It says what is skipped, and fails instead under `TEST_NO_SKIPS`. */
export function lacks(tool: keyof typeof PROBES) {
  const [command, ...args] = PROBES[tool];
  if (spawnSync(command, args, { stdio: "ignore" }).status === 0) return false;
  if (process.env.TEST_NO_SKIPS) throw new Error(`These tests need ${tool}, and \`${command}\` does not work here.`);
  process.stderr.write(`\nSKIPPING the tests that need ${tool}: \`${command}\` does not work here.\n\n`);
  return true;
}
