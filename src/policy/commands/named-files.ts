import { existsSync } from "node:fs";
import path from "node:path";
import { Failure } from "../../errors.js";
import { isInside } from "../../platform/paths.js";
import { pacer } from "../../time.js";
import type { Confinement } from "../confinement.js";
import { IGNORE_FILES } from "../ignore-file.js";
import { checkNotExcluded, checkPath } from "../paths.js";
import { realPathOrSame } from "../real-path.js";
import { type Directory, LONGEST_PATH, locate } from "./directory.js";
import type { Reading, Redirection } from "./reading.js";

const DEVICE = /^\/dev\/(?:null|zero|full|u?random|tty|stdin|stdout|stderr|fd\/\d+)$/;
/** The value of such an option names what a program is to leave alone. */
const SKIPPING = /^--[a-z-]*(?:exclude|ignore)(?:-dir|-pattern)?=/;
const SKIPS_NEXT = /^--exclude(?:-dir)?$/;
const MOST_FAILED_MOVES = 4;

/** Throws a `Failure` for a literal redirection to a path that is closed, or an argument that is an excluded file. */
export async function checkNamedFiles(reading: Reading, confinement: Confinement, sandboxed: boolean): Promise<void> {
  const seen = new Set<string>();
  const isNew = (key: string): boolean => seen.size < seen.add(key).size;
  const shareEventLoop = pacer();

  for (const redirection of reading.redirections) {
    for (const target of targetsOf(redirection, confinement)) {
      if (isNew(`${redirection.access} ${target}`)) checkTarget(target, redirection.access, confinement, sandboxed);
    }
    await shareEventLoop();
  }
  let place: { directory: Directory; candidates: Directory[] } | undefined;
  for (const { words, directory } of reading.invocations) {
    if (words.length > 1 && place?.directory !== directory) {
      place = { directory, candidates: whereabouts(directory, false) };
      seen.clear();
    }
    const used = words.slice(1).filter((_word, before) => !SKIPS_NEXT.test(words[before]?.literal ?? ""));
    for (const name of used.flatMap((word) => namesIn(word.path))) {
      if (!isNew(name)) continue;
      for (const file of place?.candidates.map((candidate) => locate(candidate, name)) ?? []) {
        if (file !== undefined && existsSync(file)) checkNotExcluded(confinement, file);
      }
      await shareEventLoop();
    }
  }
}

/** The argument, and the file in forms such as `--file=name`, `if=name` and `@name`. */
function namesIn(argument: string | undefined): string[] {
  if (!argument || argument.length > LONGEST_PATH || SKIPPING.test(argument)) return [];
  const value = argument.slice(argument.indexOf("=") + 1).replace(/^@/, "");
  return value === argument || value === "" ? [argument] : [argument, value];
}

/** Where the shell may be: a `cd` to a folder that is missing leaves it where it was, unless the line makes that. */
function whereabouts(directory: Directory, trustMentions: boolean): Directory[] {
  const places = [directory];
  for (let place = directory; place.before && places.length <= MOST_FAILED_MOVES; place = place.before) {
    if (place.lost || (trustMentions && place.mentioned) || existsSync(place.path ?? "")) break;
    places.push(place.before);
  }
  return places;
}

function targetsOf({ path: target, directory }: Redirection, { workingDir }: Confinement): string[] {
  if (DEVICE.test(target)) return [];
  if (path.isAbsolute(target)) return [target];
  if (directory.path === undefined && workingDir !== undefined) {
    const text = `Path '${target}' is relative, and this command does not run in the working directory. Retry with an absolute path.`;
    throw new Failure("path_not_allowed", text, { attemptedPath: target });
  }
  if (directory.lost && target.includes("..")) return [];
  // To the path policy a leading `~` is the home directory; here it was quoted.
  return whereabouts(directory, true).map((place) => locate(place, target) ?? `./${target}`);
}

function checkTarget(
  target: string,
  access: Redirection["access"],
  confinement: Confinement,
  sandboxed: boolean,
): void {
  try {
    checkPath(confinement, target, access);
  } catch (error) {
    const outside = error instanceof Failure && ["path_not_allowed", "directory_not_set"].includes(error.code);
    if (!outside || !path.isAbsolute(target) || !isScratch(realPathOrSame(target), confinement, sandboxed)) throw error;
  }
}

/** The sandbox has a /tmp of its own. Without one, the folders in /tmp may be other sessions'. */
function isScratch(real: string, { root, stateDir, configFile, policy }: Confinement, sandboxed: boolean): boolean {
  if (IGNORE_FILES.includes(path.basename(real).toLowerCase())) return false;
  const governed = [root, stateDir, configFile && realPathOrSame(configFile), ...policy.paths.readable];
  const tmp = realPathOrSame("/tmp");
  if (governed.some((place) => place !== undefined && place !== tmp && isInside(place, real) && isInside(tmp, place))) {
    return false;
  }
  if (root !== undefined && isInside(root, real)) return false;
  return sandboxed ? isInside(tmp, real) : path.dirname(real) === tmp;
}
