import type { Launch } from "../../platform/processes.js";
import { type Guard, NEUTRAL_DIRECTORY, supportFile } from "./guard.js";
import { nameOf } from "./kinds.js";
import { withFullPath } from "./programs.js";
import { namesCodeHere } from "./words.js";

const RUNNER = supportFile("run-python.py");

export function guardPython(launch: Launch, guard: Guard): Launch {
  const { options, mode, target, rest } = readPython(launch.args);
  if (mode === "-c" || nameOf(target) !== "pipx")
    return withFullPath({ ...launch, args: withoutCurrentDirectory(launch.args) }, guard);
  if (namesCodeHere({ ...launch, args: rest }, true)) return launch;
  const args = [...options, RUNNER, "--enter", launch.cwd, mode ?? "--script", target, ...rest];
  return { ...launch, args, cwd: NEUTRAL_DIRECTORY };
}

/**
 * `-m` and `-c` put the current directory first among the places to import from, so a script of ours stands in for them.
 * `-P` needs Python 3.11, and PYTHONSAFEPATH would reach every Python that the server runs.
 */
export function withoutCurrentDirectory(args: readonly string[]): readonly string[] {
  const { options, mode, target, rest } = readPython(args);
  return mode === undefined ? args : [...options, RUNNER, mode, target, ...rest];
}

/** `target` is the module or code that `mode` takes, or without one the script. */
function readPython(args: readonly string[]): { options: string[]; mode?: string; target: string; rest: string[] } {
  const options: string[] = [];
  const rest = [...args];
  while (/^-./.test(rest[0] ?? "")) {
    const word = rest.shift() as string;
    const [, flags, letter, attached] = /^-([^-cmWX]*)([cm])(.*)$/s.exec(word) ?? [];
    if (letter !== undefined)
      return {
        options: flags ? [...options, `-${flags}`] : options,
        mode: `-${letter}`,
        target: attached || (rest.shift() ?? ""),
        rest,
      };
    options.push(word, ...(/^-[^-WX]*[WX]$/.test(word) ? rest.splice(0, 1) : []));
  }
  return { options, target: rest.shift() ?? "", rest };
}
