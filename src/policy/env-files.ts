// An excluded `.env` file is closed to the model and open to programs, whose output has its secrets replaced.
import path from "node:path";
import { hasEntry, isFolder } from "../platform/files.js";
import { isInside } from "../platform/paths.js";
import type { CallContext } from "./context.js";
import { Exclusions } from "./exclusions.js";
import { foldersAbove, realPathOrSame } from "../platform/real-path.js";

/** Whether a file or folder is named as `.env`, `.env.local`, `.envrc` and `prod.env` are. */
export function isEnvName(name: string): boolean {
  return /^\.env|\.env$/i.test(name);
}

export function isPythonEnvironment(folder: string): boolean {
  return hasEntry(folder, "pyvenv.cfg");
}

/** Who may open an excluded path in a command. */
export function whoMayOpen(context: CallContext, file: string): "nobody" | "programs" | "anyone" {
  const real = realPathOrSame(file);
  const places = [path.resolve(file), real].flatMap((name) => [name, ...foldersAbove(name)]);
  const named = places.find((place) => isEnvName(path.basename(place)) && !isInside(place, context.root ?? ""));
  if (named === undefined) return "nobody";
  const [all, secrets] = [new Exclusions(context), new Exclusions(context, "secrets")];
  const isClosedAnyway =
    all.match(path.dirname(named), true) !== undefined ||
    [named, real].some((name) => secrets.match(name, isFolder(name)) !== undefined);
  if (isClosedAnyway) return "nobody";
  return isPythonEnvironment(named) ? "anyone" : "programs";
}
