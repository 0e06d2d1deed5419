// `workgate connect` loads this file on every start, so it imports nothing heavy.
import fs from "node:fs";
import { homedir } from "node:os";
import path from "node:path";
import { errnoOf, UsageError } from "../errors.js";
import { configHome, expandHome, stateHome } from "../platform/paths.js";
import { realPathOf } from "../platform/real-path.js";
import { expand, textOf } from "./expand.js";
import { JSON_TOKENS, readSavedText } from "./saved-text.js";

const CONFIG_NAME = "gateway.config.json";

/** The file that `--config` or `WORKGATE_CONFIG` names, else the user's own, whether or not it exists. */
export function configPlace(flag: string | undefined): { file: string; namedBy: string | undefined } {
  if (flag === "") throw new UsageError("--config is empty. Give it the path of a configuration file.");
  const named = flag ?? process.env.WORKGATE_CONFIG;
  if (!named) return { file: path.join(configHome(), "workgate", CONFIG_NAME), namedBy: undefined };
  return { file: path.resolve(expandHome(named)), namedBy: flag === undefined ? "WORKGATE_CONFIG" : "--config" };
}

/** The file that a gateway watches. One that started without a file loads the user's own once that exists. */
export function followedFile(file: string | undefined): string {
  return file ?? configPlace(undefined).file;
}

/** The configuration file's absolute path, or undefined when the user has none. */
export function locateConfig(flag: string | undefined): string | undefined {
  const { file, namedBy } = configPlace(flag);
  if (!isAbsent(file)) return file;
  if (namedBy === undefined) return undefined;
  throw new UsageError(
    `The configuration ${file}, named by ${namedBy}, does not exist. Correct the path, or write one with \`workgate init\`.`,
  );
}

/** A configuration in the launch directory is not used unasked, and the user should hear why. */
export function unusedConfigWarning(flag: string | undefined, file: string | undefined): string | undefined {
  if (configPlace(flag).namedBy !== undefined || !fs.existsSync(CONFIG_NAME)) return undefined;
  const nearby = path.resolve(CONFIG_NAME);
  if (file !== undefined && realPathOf(file) === realPathOf(nearby)) return undefined;
  return `${nearby} is not used, since a configuration runs commands. If you trust it, name it with --config.`;
}

/** A broken link or an unreadable folder does not count as absent, since the user's policy would then be dropped. */
function isAbsent(file: string): boolean {
  try {
    fs.lstatSync(file);
    return false;
  } catch (error) {
    if (errnoOf(error) !== "ENOENT" && errnoOf(error) !== "ENOTDIR") return false;
    const folder = path.dirname(file);
    return folder === file || fs.existsSync(folder) || isAbsent(folder);
  }
}

/** `configured` is the file's `stateDir`, expanded. */
export function stateDirectory(configured: string | undefined, baseDir: string): string {
  const named = process.env.WORKGATE_STATE_DIR;
  if (named) return realPathOf(path.resolve(expandHome(named)));
  return realPathOf(configured ? path.resolve(baseDir, configured) : path.join(stateHome(), "workgate"));
}

/**
 * Identifies the expanded configuration without validating it. Processes with one fingerprint load one `Config`.
 * An edit changes it only by changing the variables or the state directory, since a running gateway follows its file.
 */
export function fingerprintConfig(file: string | undefined): { stateDir: string; fingerprint: string } {
  const { references, stateDirSetting } = scanForReferences(file === undefined ? "" : readSavedText(file));
  const stateDir = stateDirectory(textOf(expand(stateDirSetting).template), path.dirname(file ?? "."));
  const variables = new Map(references.flatMap((text) => [...expand(text).variables]));
  const values = [...variables.keys()].sort().map((name) => [name, variables.get(name)]);
  return { stateDir, fingerprint: fnv1a([file ?? [followedFile(file)], homedir(), stateDir, values]) };
}

/** 64 bits are enough to tell one user's configurations apart, and `node:crypto` is slow to load. */
function fnv1a(value: unknown): string {
  let hash = 0xcbf29ce484222325n;
  for (const byte of Buffer.from(JSON.stringify(value)))
    hash = BigInt.asUintN(64, (hash ^ BigInt(byte)) * 0x100000001b3n);
  return hash.toString(16).padStart(16, "0");
}

/** Finds the strings that hold a `${`, and `stateDir`. The parser would cost half as much again as starting Node. */
function scanForReferences(json: string): { references: string[]; stateDirSetting: string } {
  const references: string[] = [];
  let stateDirSetting = "";
  let depth = 0;
  let key = "";
  let previous = "";
  for (const [token] of json.matchAll(JSON_TOKENS)) {
    if (token === "{" || token === "[") depth++;
    else if (token === "}" || token === "]") depth--;
    else if (token.startsWith('"')) {
      const text = unquoted(token);
      if (text.includes("${")) references.push(text);
      if (previous !== ":") key = text;
      else if (depth === 1 && key === "stateDir") stateDirSetting = text;
    } else if (token !== ":" && token !== ",") continue;
    previous = token;
  }
  return { references, stateDirSetting };
}

function unquoted(token: string): string {
  try {
    return JSON.parse(token) as string;
  } catch {
    // Loading reports it.
    return "";
  }
}
