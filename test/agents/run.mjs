// Runs the real agents against a scripted model, where there is no network. Arguments go to vitest.
// With `--exec COMMAND…` it runs that command there instead, for trying something by hand.
import { fileURLToPath } from "node:url";
import { runOffline } from "./support/namespace.mjs";
import { installPrograms } from "./support/programs.mjs";

const here = (name) => fileURLToPath(new URL(name, import.meta.url));
const args = process.argv.slice(2);
const vitest = [process.execPath, here("../../node_modules/vitest/vitest.mjs"), "run", "--root", here(".")];

installPrograms();
process.exitCode = runOffline(args[0] === "--exec" ? args.slice(1) : [...vitest, ...args]);
