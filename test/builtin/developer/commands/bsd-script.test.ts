import { spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import { expect, test } from "vitest";
import { findProgram } from "../../../../src/platform/programs.js";
import { inPseudoTerminal } from "../../../../src/platform/pseudo-terminal.js";
import { scratch } from "../../../support/scratch.js";

/** Takes its arguments as macOS's does, and like that one refuses a socket as its input. */
const STAND_IN = `#!/usr/bin/env bash
[ "$1 $2" = "-q /dev/null" ] && [ ! -S /dev/stdin ] || exit 99
shift 2
exec ${findProgram("script")} -qec "$(printf '%q ' "$@")" /dev/null`;

test.runIf(process.platform === "linux")("with BSD's script, later input is left for the shell", async () => {
  const { write, at } = scratch();
  fs.chmodSync(write("bin/script", STAND_IN), 0o755);
  const command = inPseudoTerminal(
    'read line; [ -t 0 ] && echo "got $line"; exit 3',
    { PATH: `${at("bin")}:${process.env.PATH}` },
    "darwin",
  );
  const child = spawn("bash", ["-c", `${command}; echo "status $?"; read line; echo "then $line"`]);
  let output = "";
  child.stdout.on("data", (chunk) => (output += chunk));
  child.stdin.write("one\r");
  await expect.poll(() => output).toContain("got one\r\nstatus 3\n");
  child.stdin.end("two\n");
  await once(child, "close");
  expect(output).toContain("then two\n");
});
