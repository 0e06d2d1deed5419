import { constants } from "node:os";
import { Failure } from "../../../errors.js";
import type { Exit, Launch } from "../../../platform/processes.js";
import { findProgram } from "../../../platform/programs.js";
import { delayOf } from "../../../time.js";

/** Linux takes at most 128 KiB in one argument, and a character may be three bytes. */
const ARGUMENT_PARTS = /[^]{1,32000}/gu;
/** How long a command has to end after SIGTERM. */
export const GRACE_MS = 500;

/** How to run `script` in a bash without start-up files. */
export function bashLaunch(script: string, cwd: string, env: Readonly<NodeJS.ProcessEnv>): Launch {
  const command = findProgram("bash", env);
  if (command === undefined) throw new Failure("not_found", "Commands need bash, and there is none on the PATH.");
  const parts = script.match(ARGUMENT_PARTS) ?? [];
  const joined = `eval "set --; ${parts.map((_, index) => `\${${index + 1}}`).join("")}"`;
  const args = parts.length > 1 ? [joined, "bash", ...parts] : [script, "bash"];
  return { command, args: ["--norc", "--noprofile", "-c", "--", ...args], cwd, env };
}

/** The status as a shell would give it. Throws if bash could not start. */
export function exitCodeOf({ code, signal, error }: Exit): number {
  if (error) throw new Failure("io_error", `The command could not start: ${error.message}.`);
  return code ?? 128 + (constants.signals[signal as NodeJS.Signals] ?? 0);
}

/** What `work` gives, or why waiting for it stopped. */
export function waitFor<T>(work: Promise<T>, ms: number, signal: AbortSignal): Promise<T | "timeout" | "cancelled"> {
  return new Promise((resolve, reject) => {
    const settle = (outcome: T | "timeout" | "cancelled"): void => {
      clearTimeout(timer);
      signal.removeEventListener("abort", cancel);
      resolve(outcome);
    };
    const cancel = (): void => settle("cancelled");
    const timer = setTimeout(settle, delayOf(ms / 1000), "timeout");
    signal.addEventListener("abort", cancel);
    if (signal.aborted) cancel();
    work.then(settle, (error: unknown) => {
      reject(error);
      cancel();
    });
  });
}
