import { realpathSync, statSync } from "node:fs";
import { homedir } from "node:os";
import path from "node:path";

/** Whether `target` is `directory` or lies below it, by whole segments. Both are real, absolute paths. */
export function isInside(directory: string, target: string): boolean {
  // The cheap test comes first, since a path check makes this call about a hundred times.
  const { length } = directory;
  const endsAName = target.length === length || target[length] === path.sep || directory[length - 1] === path.sep;
  return endsAName && target.startsWith(directory);
}

/** Expands `~` and `~/…`. The rest is left as written, since `..` after a link cannot be tidied away. */
export function expandHome(text: string): string {
  return text === "~" || text.startsWith("~/") || text.startsWith(`~${path.sep}`) ? homedir() + text.slice(1) : text;
}

/** The user's configuration directory. */
export function configHome(env: NodeJS.ProcessEnv = process.env): string {
  return baseDirectory(env.XDG_CONFIG_HOME, ".config");
}

/** A text that changes when the home or the configuration directory does, for the key of what is worked out from them. */
export function userFolders(): string {
  return `${homedir()}\0${process.env.XDG_CONFIG_HOME}`;
}

export function stateHome(env: NodeJS.ProcessEnv = process.env): string {
  return baseDirectory(env.XDG_STATE_HOME, ".local/state");
}

export function dataHome(env: NodeJS.ProcessEnv = process.env): string {
  return baseDirectory(env.XDG_DATA_HOME, ".local/share");
}

/** The folder that a variable names, or `fallback` in the home directory. As XDG specifies, a relative value is ignored. */
export function baseDirectory(configured: string | undefined, fallback: string): string {
  return configured !== undefined && path.isAbsolute(configured) ? configured : path.join(homedir(), fallback);
}

/** The real path of a directory. It throws for anything else, with `ENOTDIR` for a file. */
export function realDirectoryPath(directory: string): string {
  // On Linux a trailing slash makes the same call check the type. Other systems ignore it.
  if (process.platform === "linux") return realpathSync.native(`${directory}/`);
  const real = realpathSync.native(directory);
  if (statSync(real).isDirectory()) return real;
  throw Object.assign(new Error(`${directory} is not a directory`), { code: "ENOTDIR" });
}
