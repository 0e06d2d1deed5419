import path from "node:path";
import { isInside } from "../../platform/paths.js";
import type { Launch } from "../../platform/processes.js";
import { foldersOnPath } from "../../platform/programs.js";
import { readIfPresent } from "../../store/files.js";
import { askForPath, type Guard, NEUTRAL_DIRECTORY, withheldFolders } from "./guard.js";
import { kindOf, nameOf } from "./kinds.js";
import { programOn, resolveShim } from "./programs.js";
import { withoutCurrentDirectory } from "./python.js";
import { namesCodeHere, readWords } from "./words.js";

/**
 * uv may start a program of any language, which could not be moved afterwards, so uv itself runs in the session's directory.
 * It looks for Python on the PATH, which therefore stays without the project's folders. It gives nothing if the entry names code there.
 */
export async function guardUv(given: Launch, guard: Guard): Promise<Launch | undefined> {
  const { options, subcommands, operand } = readWords(given.args);
  const isRun = nameOf(given.command) === "uv" && subcommands[0] === "run";
  if (namesCodeHere(given, isRun)) return undefined;
  const launch = { ...given, env: await environmentOf(given, guard) };
  const named = (...names: string[]): typeof options => options.filter(({ name }) => names.includes(name));
  const replaced = isRun ? named("-m", "--module", "-p", "--python") : [];
  const own = given.args
    .slice(0, operand)
    .filter((_word, index) => !replaced.some(({ start, end }) => index >= start && index < end));
  const words = [
    ...(isRun && named("-m", "--module").length > 0 ? ["python", "-m"] : []),
    ...given.args.slice(operand),
  ];
  const [program = "", ...rest] = words;
  if (named("--directory").length > 0) return launch;
  const command =
    kindOf(program.split("@")[0] as string) === "python" ? [program, ...withoutCurrentDirectory(rest)] : words;
  if (!isRun) return { ...launch, args: [...own, ...command] };

  // Whatever project it is given, `uv run` tries the Python of a `.venv` in its directory, unless it is told which to use.
  const script = path.isAbsolute(program) && program.endsWith(".py") ? program : undefined;
  const chosenProject = named("--project")[0]?.value;
  const project = ["--project", chosenProject ?? (script ? path.dirname(script) : NEUTRAL_DIRECTORY)];
  const metadata = /^# \/\/\/ script$(.*?)^# \/\/\/$/ms.exec((script && readIfPresent(script)) ?? "")?.[1];
  const version = named("-p", "--python")[0]?.value ?? /requires-python *= *["'](.+?)["']/.exec(metadata ?? "")?.[1];
  const where =
    metadata === undefined && named("--no-project").length === 0 ? [...project, "--no-sync"] : ["--no-project"];
  const question = ["python", "-c", "import sys; print(sys.executable)"];
  const args = ["run", ...where, ...(version ? ["--python", version] : []), ...question];
  const added = [...(chosenProject ? [] : project), "--python", await askForPath({ ...launch, args }, guard)];
  const afterRun = own.indexOf("run") + 1;
  return { ...launch, args: [...own.slice(0, afterRun), ...added, ...own.slice(afterRun), ...command] };
}

/** uv runs each Python that it comes across, so it must come across neither the project's nor a shim. */
async function environmentOf({ env, cwd }: Launch, guard: Guard): Promise<Launch["env"]> {
  const folders = foldersOnPath(env);
  const isProjects = (venv: string): boolean =>
    isInside(cwd, venv) || withheldFolders(guard).includes(path.join(venv, "bin"));
  const inactive = ["VIRTUAL_ENV", "CONDA_PREFIX"].filter((name) => isProjects(env[name] ?? ""));
  const python = programOn(env, "python3");
  const real = python && (await resolveShim(python, env, guard).catch(() => undefined));
  const first = real && real !== python ? [path.dirname(real)] : [];
  const searched = [...first, ...folders.filter((folder) => path.basename(folder) !== "shims")];
  return {
    UV_PYTHON_SEARCH_PATH: searched.join(path.delimiter),
    ...env,
    ...Object.fromEntries(inactive.map((name) => [name, undefined])),
    // For versions of uv that do not know the search path.
    PATH: [...first, ...folders].join(path.delimiter),
  };
}
