// `workgate connect` loads this file on every start, so it imports nothing heavy.
import { createHash } from "node:crypto";
import fs from "node:fs";
import { homedir } from "node:os";
import path from "node:path";
import { errnoOf, UsageError } from "../errors.js";
import { configHome, expandHome, stateHome } from "../platform/paths.js";
import { realPathOf } from "../policy/real-path.js";
import { expand, textOf } from "./expand.js";
import { parseJsonc } from "./jsonc.js";
import { isRecord } from "./problems.js";
import { readSavedText } from "./saved-text.js";

export const CONFIG_NAME = "gateway.config.json";

/** The file that `--config` or `WORKGATE_CONFIG` names, else the user's own, whether or not it exists. */
export function configPlace(flag: string | undefined): { file: string; namedBy: string | undefined } {
  if (flag === "") throw new UsageError("--config is empty. Give it the path of a configuration file.");
  const named = flag ?? process.env.WORKGATE_CONFIG;
  if (!named) return { file: path.join(configHome(), "workgate", CONFIG_NAME), namedBy: undefined };
  return { file: path.resolve(expandHome(named)), namedBy: flag === undefined ? "WORKGATE_CONFIG" : "--config" };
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

/** A broken link or a folder that cannot be read is not "no configuration": that would drop the user's policy. */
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
  const value = file === undefined ? undefined : parseJsonc(readSavedText(file), file).value;
  const configured = isRecord(value) && typeof value.stateDir === "string" ? value.stateDir : "";
  const stateDir = stateDirectory(textOf(expand(configured).template), path.dirname(file ?? "."));
  const variables = new Map(textsIn(value).flatMap((text) => [...expand(text).variables]));
  const values = [...variables.keys()].sort().map((name) => [name, variables.get(name)]);
  const identity = JSON.stringify([file, homedir(), stateDir, values]);
  return { stateDir, fingerprint: createHash("sha256").update(identity).digest("hex").slice(0, 16) };
}

function textsIn(value: unknown): string[] {
  if (typeof value === "string") return [value];
  if (typeof value !== "object" || value === null) return [];
  return Object.entries(value).flatMap(([key, member]) => [key, ...textsIn(member)]);
}
