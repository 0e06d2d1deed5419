import { statSync } from "node:fs";
import path from "node:path";
import { fileURLToPath } from "node:url";
import { errnoOf, Failure } from "../errors.js";
import { expandHome, isInside, realDirectoryPath } from "../platform/paths.js";
import type { DiskView } from "../platform/remembered.js";
import { type Location, usableDirectory } from "../policy/context.js";

const MAX_SHOWN_LENGTH = 300;
const URI = /^(file|vscode-remote):/i;
const REASONS: Readonly<Record<string, string>> = { ENOENT: "does not exist", ENOTDIR: "is not a directory" };

/** An absolute path for any spelling of one, with its links and `..` not yet followed. */
export function spelledPath(value: unknown): string {
  const invalid = (why: string): Failure => {
    const shown = JSON.stringify(value).slice(0, MAX_SHOWN_LENGTH);
    return new Failure(
      "directory_invalid",
      `The directory ${shown} ${why}. Give an absolute path, ~/… or a file: URI.`,
    );
  };
  if (typeof value !== "string") throw invalid("is not text");
  let spelled = value;
  try {
    if (!value.startsWith("/")) spelled = URI.test(value) ? pathOfUri(value) : expandHome(value);
  } catch {
    throw invalid("is not a local file: URI");
  }
  if (spelled.includes("\0")) throw invalid("contains NUL");
  if (!path.isAbsolute(spelled))
    throw invalid(spelled.includes("${") ? "is a placeholder that was never filled in" : "is not absolute");
  return spelled;
}

/** An editor starts its servers on the remote machine, so the path in a `vscode-remote:` URI is a local one here. */
function pathOfUri(uri: string): string {
  return fileURLToPath(uri.replace(/^vscode-remote:\/\/[^/]*(?=\/)/i, "file://"));
}

export function realDirectory(spelled: string, disk?: DiskView): string {
  try {
    return disk ? disk.realDirectory(spelled) : realDirectoryPath(spelled);
  } catch (error) {
    const why = REASONS[errnoOf(error) ?? ""] ?? `cannot be opened (${errnoOf(error)})`;
    const shown = spelled.slice(0, MAX_SHOWN_LENGTH);
    throw new Failure("directory_invalid", `'${shown}' ${why}. Name a directory that exists.`, {
      attemptedPath: shown,
    });
  }
}

export function realDirectoryIfAny(spelled: string, disk?: DiskView): string | undefined {
  try {
    return realDirectory(spelled, disk);
  } catch {
    return undefined;
  }
}

/** The failure for a directory that was good, if it is no longer what its real path leads to. */
export function faultOfKnown(real: string, disk?: DiskView): Failure | undefined {
  return realDirectoryIfAny(real, disk) === real ? undefined : swapped(real);
}

export function swapped(real: string): Failure {
  const text = `The working directory '${real}' has been deleted or replaced by a link. It must be made again, or the session moved elsewhere.`;
  return new Failure("directory_invalid", text, { attemptedPath: real });
}

/** Tells a directory from another that was made in its place. */
export function identityOf(real: string): string {
  const stats = statSync(real, { bigint: true, throwIfNoEntry: false });
  return `${stats?.dev}:${stats?.ino}`;
}

export function isAllowed(allowedPaths: readonly string[] | undefined, real: string): boolean {
  return allowedPaths === undefined || allowedPaths.some((allowed) => isInside(allowed, real));
}

export function notAllowed(real: string, what: string, allowedPaths: readonly string[]): Failure {
  const text = `The directory '${real}' is outside ${what}: ${allowedPaths.join(", ") || "(none)"}.`;
  return new Failure("directory_not_allowed", text, { attemptedPath: real, allowedPaths });
}

export function checkAllowed(allowedPaths: readonly string[] | undefined, real: string): void {
  if (!isAllowed(allowedPaths, real)) throw notAllowed(real, "workspace.allowedPaths", allowedPaths ?? []);
}

/** Throws if the directory was deleted or swapped while a request waited. */
export function checkStillThere(location: Location): void {
  const directory = usableDirectory(location);
  const fault = directory === undefined ? undefined : faultOfKnown(directory);
  if (fault) throw fault;
}
