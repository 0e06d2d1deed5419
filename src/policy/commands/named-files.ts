import { existsSync } from "node:fs";
import path from "node:path";
import { Failure } from "../../errors.js";
import { isInside } from "../../platform/paths.js";
import { pacer } from "../../async/time.js";
import type { CallContext } from "../context.js";
import { whoMayOpen } from "../env-files.js";
import { IGNORE_FILES } from "../ignore-file.js";
import { checkNotExcluded, checkPath } from "../paths.js";
import { realPathOrSame } from "../../platform/real-path.js";
import { type Directory, MAX_PATH_LENGTH, locate } from "./directory.js";
import { fileUsesOf } from "./file-uses.js";
import type { Reading, Redirection } from "./reading.js";

const DEVICE = /^\/dev\/(?:null|zero|full|u?random|tty|stdin|stdout|stderr|fd\/\d+)$/;
/** The value of such an option names what a program is to leave alone. */
const SKIPPING = /^--[a-z-]*(?:exclude|ignore)(?:-dir|-pattern)?=/;
const USE_ENV_FILES =
  "Programs may load it, as with --env-file or `set -a; . FILE`, but commands may not print or change it.";
const MAX_FAILED_MOVES = 4;

/** Throws a `Failure` for a literal redirection to a path that is closed, or an argument that opens an excluded file. */
export async function checkNamedFiles(reading: Reading, context: CallContext, sandboxed: boolean): Promise<void> {
  const seen = new Set<string>();
  const isNew = (key: string): boolean => seen.size < seen.add(key).size;
  const shareEventLoop = pacer();

  for (const redirection of reading.redirections) {
    for (const target of targetsOf(redirection, context)) {
      if (isNew(`${redirection.access} ${target}`)) checkTarget(target, redirection.access, context, sandboxed);
    }
    await shareEventLoop();
  }
  let place: { directory: Directory; candidates: Directory[] } | undefined;
  for (const invocation of reading.invocations) {
    const { words, directory } = invocation;
    if (words.length > 1 && place?.directory !== directory) {
      place = { directory, candidates: possibleDirectories(directory, false) };
      seen.clear();
    }
    const uses = fileUsesOf(invocation).flatMap(({ word, isDirect }) =>
      namesIn(word.path).map((name) => ({ name, isDirect })),
    );
    for (const { name, isDirect } of uses) {
      if (!isNew(`${isDirect} ${name}`)) continue;
      for (const file of place?.candidates.map((candidate) => locate(candidate, name)) ?? []) {
        if (file !== undefined && existsSync(file)) checkArgument(file, isDirect, context);
      }
      await shareEventLoop();
    }
  }
}

function checkArgument(file: string, isDirect: boolean, context: CallContext): void {
  try {
    checkNotExcluded(context, file);
  } catch (error) {
    if (!(error instanceof Failure)) throw error;
    const who = whoMayOpen(context, file);
    if (who === "nobody") throw error;
    if (who === "programs" && isDirect)
      throw new Failure(error.code, `${error.message}. ${USE_ENV_FILES}`, error.details);
  }
}

/** The argument, and the file in forms such as `--file=name`, `if=name` and `@name`. */
function namesIn(argument: string | undefined): string[] {
  if (!argument || argument.length > MAX_PATH_LENGTH || SKIPPING.test(argument)) return [];
  const value = argument.slice(argument.indexOf("=") + 1).replace(/^@/, "");
  return value === argument || value === "" ? [argument] : [argument, value];
}

/** Where the shell may be: a `cd` to a folder that is missing leaves it where it was, unless the line makes that. */
function possibleDirectories(directory: Directory, trustMentions: boolean): Directory[] {
  const places = [directory];
  for (let place = directory; place.before && places.length <= MAX_FAILED_MOVES; place = place.before) {
    if (place.lost || (trustMentions && place.mentioned) || existsSync(place.path ?? "")) break;
    places.push(place.before);
  }
  return places;
}

function targetsOf({ path: target, directory }: Redirection, { workingDir }: CallContext): string[] {
  if (DEVICE.test(target)) return [];
  if (path.isAbsolute(target)) return [target];
  if (directory.path === undefined && workingDir !== undefined) {
    const text = `Path '${target}' is relative, and this command does not run in the working directory. Retry with an absolute path.`;
    throw new Failure("path_not_allowed", text, { attemptedPath: target });
  }
  if (directory.lost && target.includes("..")) return [];
  // To the path policy a leading `~` is the home directory; here it was quoted.
  return possibleDirectories(directory, true).map((place) => locate(place, target) ?? `./${target}`);
}

function checkTarget(target: string, access: Redirection["access"], context: CallContext, sandboxed: boolean): void {
  try {
    checkPath(context, target, access, { sandboxed });
  } catch (error) {
    const outside = error instanceof Failure && ["path_not_allowed", "directory_not_set"].includes(error.code);
    if (sandboxed || !outside || !path.isAbsolute(target) || !isScratch(realPathOrSame(target), context)) throw error;
  }
}

/** Without a sandbox only a file directly in /tmp passes, since the folders there may be other sessions'. */
function isScratch(real: string, { root, stateDir, configFile, policy }: CallContext): boolean {
  if (IGNORE_FILES.includes(path.basename(real).toLowerCase())) return false;
  const governed = [root, stateDir, configFile && realPathOrSame(configFile), ...policy.paths.readable];
  const tmp = realPathOrSame("/tmp");
  if (governed.some((place) => place !== undefined && place !== tmp && isInside(place, real) && isInside(tmp, place))) {
    return false;
  }
  if (root !== undefined && isInside(root, real)) return false;
  return path.dirname(real) === tmp;
}
