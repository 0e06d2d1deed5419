import { realpathSync, statSync } from "node:fs";
import { homedir } from "node:os";
import path from "node:path";

/** Whether `target` is `directory` or lies below it, by whole segments. Both are real, absolute paths. */
export function isInside(directory: string, target: string): boolean {
  if (!target.startsWith(directory)) return false;
  return target.length === directory.length || target[directory.length] === path.sep || directory.endsWith(path.sep);
}

/** Expands `~` and `~/…`. The rest is left as written, since `..` after a link cannot be tidied away. */
export function expandHome(text: string): string {
  return text === "~" || text.startsWith("~/") || text.startsWith(`~${path.sep}`) ? homedir() + text.slice(1) : text;
}

/** The user's configuration directory. */
export function configHome(env: NodeJS.ProcessEnv = process.env): string {
  return baseDirectory(env.XDG_CONFIG_HOME, ".config");
}

export function stateHome(env: NodeJS.ProcessEnv = process.env): string {
  return baseDirectory(env.XDG_STATE_HOME, ".local/state");
}

/** The XDG specification has a relative value ignored. */
function baseDirectory(configured: string | undefined, fallback: string): string {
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
