// Programs that take the place of sandbox-exec on a machine that has none.
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { findProgram } from "../../../src/platform/programs.js";

const folder = fs.mkdtempSync(path.join(os.tmpdir(), "wgt-"));

export const removeStandIns = () => fs.rmSync(folder, { recursive: true });

export function standIn(script: string) {
  const program = path.join(fs.mkdtempSync(path.join(folder, "one-")), "sandbox-exec");
  fs.writeFileSync(program, `#!/bin/sh\n${script}\n`, { mode: 0o755 });
  return program;
}

export const confiningNothing = (first = ":") =>
  standIn(`${first}; while [ "$1" != -- ]; do shift; done; shift; exec "$@"`);

/** Bubblewrap enforces what the model makes of the profile, less the denials of one operation if that is given. */
export function modelled(ignored = "") {
  const mask = path.join(fs.mkdtempSync(path.join(folder, "one-")), "mask");
  fs.writeFileSync(mask, "", { mode: 0 });
  const translate = `NODE_OPTIONS= "${process.execPath}" "${path.join(import.meta.dirname, "as-bubblewrap.mjs")}"`;
  return standIn(
    `words=$(${translate} "${mask}" "${ignored}" "$@") || exit 65\neval "exec ${findProgram("bwrap")} $words"`,
  );
}
