// Compiles src into dist, copies the files there that are not TypeScript, and bundles the command.
import { spawnSync } from "node:child_process";
import { chmodSync, cpSync, rmSync } from "node:fs";
import { createRequire } from "node:module";
import path from "node:path";

const compiler = path.join(path.dirname(createRequire(import.meta.url).resolve("typescript/package.json")), "bin/tsc");

rmSync("dist", { recursive: true, force: true });
// The compiler's output goes to stderr, since `npm pack` runs this and scripts read its stdout.
const { status } = spawnSync(process.execPath, [compiler], { stdio: ["ignore", 2, 2] });
if (status !== 0) process.exit(status ?? 1);
cpSync("src", "dist", { recursive: true, filter: (file) => !file.endsWith(".ts") });
await import("./bundle.mjs");
chmodSync("dist/cli/main.js", 0o755);
