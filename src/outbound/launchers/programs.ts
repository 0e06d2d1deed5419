// Finds the program that a command stands for: on the PATH, behind a version manager's shim, or on a script's first line.
import { closeSync, openSync, readSync } from "node:fs";
import path from "node:path";
import { errnoOf } from "../../errors.js";
import type { Launch } from "../../platform/processes.js";
import { foldersOnPath, isProgram } from "../../platform/programs.js";
import { realPathOrSame } from "../../platform/real-path.js";
import { SYSTEM } from "../../platform/traits.js";
import { askForPath, type Guard } from "./guard.js";
import { nameOf } from "./kinds.js";

/** Where the system looks for a program when there is no PATH. */
export const DEFAULT_PATH = "/usr/bin:/bin";
const HEAD_BYTES = 1024;

export function findOnPath({ command, cwd, env }: Launch, guard: Guard): string {
  if (/[\\/]/.test(command)) return path.resolve(cwd, command);
  const found = programOn(env, command);
  if (found !== undefined) return found;
  const passedOver = programOn({ PATH: guard.fullPath }, command);
  const remedy =
    passedOver === undefined
      ? "Install it, or give its absolute path"
      : `${passedOver} does not count, since a session can write there. To run that one, give its path as the command`;
  throw new Error(`could not be run, since '${command}' was not found. ${remedy}`);
}

export function programOn(env: Launch["env"], name: string): string | undefined {
  const known: readonly string[] = SYSTEM.programExtensions;
  const extensions = known.length === 0 || known.includes(path.extname(name).toLowerCase()) ? [""] : known;
  return foldersOnPath({ PATH: env.PATH ?? DEFAULT_PATH })
    .flatMap((folder) => extensions.map((extension) => path.join(folder, name + extension)))
    .find(isProgram);
}

/** A shim would choose a version by a file in the session's directory, which can name any program. */
export async function resolveShim(program: string, env: Launch["env"], guard: Guard): Promise<string> {
  const real = realPathOrSame(program);
  const name = path.basename(program);
  const which = (command: string, more = {}): Promise<string> =>
    askForPath({ command, args: ["which", name], env: { ...env, ...more } }, guard);
  if (nameOf(real) === "mise" && nameOf(program) !== "mise") return which(real);
  if (nameOf(real) === "volta-shim") return which(path.join(path.dirname(real), "volta"));
  if (path.basename(path.dirname(real)) !== "shims") return program;
  // pyenv, rbenv, nodenv and asdf write a script that ends in `exec MANAGER exec`.
  const script = headOf(real);
  const [, quoted, bare] = /^exec (?:"([^"]+)"|(\S+)) exec /m.exec(script) ?? [];
  const manager = quoted ?? bare;
  const [, variable, root] = /^export (\w+_ROOT)="(.*)"$/m.exec(script) ?? [];
  return manager === undefined ? program : which(manager, variable === undefined ? {} : { [variable]: root });
}

/** For a script, the launch that the system would make of it. Its interpreter may need looking up too. */
export function interpreterOf(launch: Launch): Launch | undefined {
  const head = SYSTEM.runsScripts ? headOf(launch.command) : "";
  const [, interpreter, option = ""] = /^#![ \t]*(\S+)[ \t]*(.*)/.exec(head) ?? [];
  if (interpreter === undefined || !isProgram(launch.command)) return undefined;
  const rest = [launch.command, ...launch.args];
  // pip starts a script this way where the path of its Python is too long for the first line.
  const [, quoted, bare] = /^.*\n'''exec' (?:["']([^"'$]+)["']|([^\s"'$]+)) "\$0"/.exec(head) ?? [];
  const python = quoted ?? bare;
  if (python !== undefined) return { ...launch, command: python, args: rest };
  if (/["'\\$]/.test(option)) return undefined;
  const words = option.replace(/^-S\s*/, (flag) => (nameOf(interpreter) === "env" ? "" : flag)).split(/\s+/);
  return { ...launch, command: interpreter, args: [...words.filter(Boolean), ...rest] };
}

/** Once nothing is left to look up, the server gets its project's folders back. */
export function withFullPath(launch: Launch, { fullPath, safePath }: Guard): Launch {
  return { ...launch, env: { ...launch.env, PATH: launch.env.PATH?.replace(safePath, () => fullPath) } };
}

function headOf(file: string): string {
  if (!isProgram(file)) return "";
  let descriptor: number | undefined;
  try {
    descriptor = openSync(file, "r");
    const head = Buffer.alloc(HEAD_BYTES);
    return head.toString("utf8", 0, readSync(descriptor, head));
  } catch (error) {
    // A program may be run without being readable, but then it is no script.
    if (errnoOf(error) === "EACCES") return "";
    throw error;
  } finally {
    if (descriptor !== undefined) closeSync(descriptor);
  }
}
