import { spawnSync } from "node:child_process";

const PROBES = {
  bubblewrap: ["bwrap", "--ro-bind", "/", "/", "--unshare-pid", "true"],
  sandbox:
    process.platform === "darwin"
      ? ["/usr/bin/sandbox-exec", "-p", "(version 1) (allow default)", "true"]
      : ["bwrap", "--ro-bind", "/", "/", "--unshare-pid", "true"],
  redis: ["redis-server", "--version"],
  chromium: ["chromium", "--version"],
  bunx: ["bunx", "--version"],
  // Sparse registries came with 1.68.
  cargo: ["sh", "-c", "cargo --version | awk -F. '{ new = $2 >= 68 } END { exit !new }'"],
  curl: ["curl", "--version"],
  git: ["git", "--version"],
  go: ["go", "version"],
  lsof: ["lsof", "-v"],
  mise: ["mise", "--version"],
  mvn: ["mvn", "--version"],
  npm: ["npm", "--version"],
  openssl: ["openssl", "version"],
  pip: ["python3", "-m", "pip", "--version"],
  pipx: ["pipx", "--version"],
  pnpm: ["pnpm", "--version"],
  python3: ["python3", "--version"],
  sshd: ["sh", "-c", "command -v sshd && command -v ssh"],
  uv: ["uv", "--version"],
  yarn: ["yarn", "dlx", "--help"],
};

const known = new Map<string, boolean>();

function works(tool: keyof typeof PROBES) {
  const [command, ...args] = PROBES[tool];
  if (!known.has(tool)) known.set(tool, spawnSync(command, args, { stdio: "ignore" }).status === 0);
  return known.get(tool);
}

/** A policy under which a pinned session runs commands on any machine, for tests that are not about the sandbox. */
export const sandboxIfPossible = () => ({ sandbox: works("sandbox") ? ("auto" as const) : ("off" as const) });

/** For `describe.skipIf(lacks("redis"))`. It says what is skipped, and fails instead under `TEST_NO_SKIPS`. */
export function lacks(tool: keyof typeof PROBES) {
  if (works(tool)) return false;
  const command = PROBES[tool].join(" ");
  if (process.env.TEST_NO_SKIPS) throw new Error(`These tests need ${tool}, and \`${command}\` does not work here.`);
  process.stderr.write(`\nSKIPPING the tests that need ${tool}: \`${command}\` does not work here.\n\n`);
  return true;
}
