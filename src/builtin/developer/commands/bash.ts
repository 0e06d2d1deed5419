import { constants } from "node:os";
import { aborted } from "node:util";
import { delayOf, within } from "../../../async/time.js";
import { Failure } from "../../../errors.js";
import type { Exit, Launch } from "../../../platform/processes.js";
import { findBash } from "../../../platform/bash.js";
import { shellWord } from "../../../platform/programs.js";
import type { CommandRunner } from "./runner.js";

/** Linux takes at most 128 KiB in one argument, and a character may be three bytes. */
const ARGUMENT_PARTS = /[^]{1,32000}/gu;
/** How long a command has to end after SIGTERM. */
export const GRACE_MS = 500;

/** How to run `script` in a bash without start-up files. */
export function bashLaunch(script: string, { workingDir: cwd, env }: CommandRunner): Launch {
  const command = findBash(env);
  if (command === undefined)
    throw new Failure(
      "not_found",
      "Commands need bash, and there is none on the PATH. On Windows, install Git for Windows.",
    );
  const parts = script.match(ARGUMENT_PARTS) ?? [];
  const joined = `eval "set --; ${parts.map((_, index) => `\${${index + 1}}`).join("")}"`;
  const args = parts.length > 1 ? [joined, "bash", ...parts] : [script, "bash"];
  return { command, args: ["--norc", "--noprofile", "-c", "--", ...args], cwd, env };
}

/** On a dumb terminal, most programs leave out the colours and animations that would only be thrown away. */
export function evalOnTty(command: string): string {
  return `TERM=dumb builtin eval -- ${shellWord(command)}`;
}

/** The status as a shell would give it. Throws if bash could not start. */
export function exitCodeOf({ code, signal, error }: Exit): number {
  if (error) throw new Failure("io_error", `The command could not start: ${error.message}.`);
  return code ?? 128 + (constants.signals[signal as NodeJS.Signals] ?? 0);
}

/** Gives what `work` gives, or `undefined` if the time runs out or the call is cancelled first. */
export function waitFor<T>(work: Promise<T>, ms: number, signal: AbortSignal): Promise<T | void> {
  return within(delayOf(ms / 1000), Promise.race([work, aborted(signal, work).then(() => {})]));
}
