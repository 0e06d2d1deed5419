// Installs the published servers, and compares each with and without workgate where there is no network.
// Arguments go to vitest.
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { fileURLToPath } from "node:url";
import { runOffline } from "../agents/support/namespace.mjs";

const here = (name) => fileURLToPath(new URL(name, import.meta.url));
const [lock, receipt] = [fs.readFileSync(here("package-lock.json"), "utf8"), here("node_modules/.installed")];

if (!fs.existsSync(receipt) || fs.readFileSync(receipt, "utf8") !== lock) {
  const flags = ["--ignore-scripts", "--no-audit", "--no-fund", "--prefer-offline"];
  execFileSync("npm", ["ci", "--prefix", here("."), ...flags], { stdio: "inherit" });
  fs.writeFileSync(receipt, lock);
}
const vitest = [process.execPath, here("../../node_modules/vitest/vitest.mjs"), "run", "--root", here(".")];
process.exitCode = runOffline([...vitest, ...process.argv.slice(2)]);
