#!/usr/bin/env node
import { messageOf, UsageError } from "../errors.js";
import { run } from "./program.js";

// A reader that has gone, as with `| head`, is no reason to crash.
for (const stream of [process.stdout, process.stderr]) stream.on("error", () => {});

try {
  process.exitCode = await run(process.argv.slice(2));
} catch (error) {
  process.stderr.write(`workgate: ${messageOf(error)}\n`);
  process.exitCode = error instanceof UsageError ? 2 : 1;
}
