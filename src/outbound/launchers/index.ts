// A server starts in a directory that a session can write, and outside the sandbox. Launchers such as npx would run what
// they find there, so each is rewritten to make its choices elsewhere. Only the server itself then enters the directory.
import { loadModule } from "../../platform/headroom.js";
import { isInside } from "../../platform/paths.js";
import type { Launch } from "../../platform/processes.js";
import { realPathOrSame } from "../../platform/real-path.js";
import { SYSTEM } from "../../platform/traits.js";
import { type Guard, guardWords, withheldFolders } from "./guard.js";
import { guardJavaScript } from "./javascript.js";
import { isLauncher, kindOf, nameOf } from "./kinds.js";
import { findOnPath, interpreterOf, resolveShim, withFullPath } from "./programs.js";
import { guardPython } from "./python.js";
import { guardUv } from "./uv.js";

/** Scripts may name each other as their interpreters, without end. */
const MAX_DEPTH = 8;
const PREFIX_PROGRAMS = "env nice nohup timeout stdbuf caffeinate op doppler infisical".split(" ");

/** Gives a launch of the same server that takes nothing from the session's directory. Its PATH is `guard.safePath`. */
export async function guardLaunch(given: Launch, guard: Guard, depth = 0): Promise<Launch> {
  if (depth > MAX_DEPTH) throw new Error(`could not be run, since '${given.command}' is started by too many wrappers`);
  const inner = unwrapped(given);
  if (inner) return guardLaunch(inner, guard, depth + 1);
  const found = findOnPath(given, guard);
  const isHere = (file: string): boolean => isInside(given.cwd, file) || isInside(given.cwd, realPathOrSame(file));
  // The entry names the project's own program, so there is nothing left to keep from it.
  if (/[\\/]/.test(given.command) && isHere(found)) return withFullPath(given, guard);
  const launch = { ...given, command: guard.isDirectoryChosen ? found : await resolveShim(found, given.env, guard) };
  const kind = kindOf(given.command);

  if (!guard.isDirectoryChosen && (kind === "javascript" || kind === "uv")) {
    const guarded = kind === "uv" ? await guardUv(launch, guard) : guardJavaScript(launch, guard);
    return guarded ?? guardLaunch(given, { ...guard, isDirectoryChosen: true }, depth);
  }
  // These go on to look programs up, so they get the project's folders only where that project was chosen.
  if ((kind === "javascript" || kind === "uv") && !withheldFolders(guard).every(isHere))
    guard = { ...guard, fullPath: guard.safePath };
  const interpreted = interpreterOf(launch);
  if (interpreted) return guardLaunch(interpreted, guard, depth + 1);
  if (guard.isDirectoryChosen) return kind === "shell" ? launch : withFullPath(launch, guard);
  if (kind === "python") return guardPython(launch, guard);
  if (kind === "shell") return (await loadModule(() => import("./shell.js"))).guardShell(launch, guard);
  return guardPrefixed(launch, guard) ?? withFullPath(launch, guard);
}

/** Puts the guard between a program such as `nice` or `op run` and the launcher that it is to run on this machine. */
function guardPrefixed(launch: Launch, guard: Guard): Launch | undefined {
  const at = PREFIX_PROGRAMS.includes(nameOf(launch.command)) ? launch.args.findIndex(isLauncher) : -1;
  if (at < 0 || !SYSTEM.runsScripts) return undefined;
  return { ...launch, args: launch.args.toSpliced(at, 0, ...guardWords(launch.cwd, guard)) };
}

/** The command behind `env NAME=VALUE …` or Windows's `cmd /c …`. */
function unwrapped(launch: Launch): Launch | undefined {
  const name = nameOf(launch.command);
  const words = [...launch.args];
  const env = { ...launch.env };
  if (name === "cmd") {
    if (words.shift()?.toLowerCase() !== "/c" || !isLauncher(words[0] ?? "")) return undefined;
  } else if (name === "env") {
    for (let word = words[0] ?? ""; word === "-u" || word === "--" || /^\w+=/.test(word); word = words[0] ?? "") {
      words.shift();
      if (word === "-u") env[words.shift() ?? ""] = undefined;
      else if (word !== "--") env[word.slice(0, word.indexOf("="))] = word.slice(word.indexOf("=") + 1);
    }
  } else return undefined;
  const [command, ...args] = words;
  return command === undefined || command.startsWith("-") ? undefined : { ...launch, command, args, env };
}
