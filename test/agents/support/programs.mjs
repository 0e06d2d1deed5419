import { execFileSync } from "node:child_process";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";

const GOOSE = `@aaif/goose-binary-${process.platform}-${process.arch}`;
const VERSIONS = {
  [GOOSE]: "1.52.0",
  "@anthropic-ai/claude-code": "2.1.358",
  "@google/gemini-cli": "0.72.0",
  "@openai/codex": "0.177.3",
  "opencode-ai": "1.19.5",
};

/** The agents take 1.5 GB, so they are kept between runs, and apart from the project's own dependencies. */
const folder = path.join(process.env.XDG_CACHE_HOME || path.join(os.homedir(), ".cache"), "workgate-test-agents");
const linked = (name) => path.join(folder, "node_modules/.bin", name);

export const PROGRAMS = {
  claude: linked("claude"),
  codex: linked("codex"),
  gemini: linked("gemini"),
  goose: path.join(folder, "node_modules", GOOSE, "bin/goose"),
  opencode: linked("opencode"),
};

/** Installs the pinned versions unless they are there. This is the only step that uses the network. */
export function installPrograms() {
  const manifest = JSON.stringify({ private: true, dependencies: VERSIONS });
  const receipt = path.join(folder, "installed.json");
  if (fs.existsSync(receipt) && fs.readFileSync(receipt, "utf8") === manifest) return;
  fs.mkdirSync(folder, { recursive: true });
  fs.writeFileSync(path.join(folder, "package.json"), manifest);
  execFileSync("npm", ["install", "--no-audit", "--no-fund", "--prefix", folder], { cwd: folder, stdio: "inherit" });
  fs.writeFileSync(receipt, manifest);
}
