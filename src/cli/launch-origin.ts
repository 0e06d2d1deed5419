import path from "node:path";
import { UsageError } from "../errors.js";
import type { Origin } from "../session/origin.js";
import type { Invocation } from "./usage.js";

/** Describes the agent from this process's flags, directory and environment. */
export function launchOrigin(given: Invocation): Origin {
  const cwd = launchDirectory();
  const [dir, session] = [given.text("dir"), given.text("session")];
  if (session === "") throw new UsageError("--session is empty. Give it a name, or leave it out.");
  // An empty value or an unfilled placeholder stays as it is, and is refused as a directory.
  const isRelative = dir && cwd !== undefined && !path.isAbsolute(dir) && !/^(~($|[\\/])|file:|\$\{)/i.test(dir);
  return {
    dir: isRelative ? cwd + path.sep + dir : dir,
    session,
    profile: given.text("profile"),
    launch: { cwd, env: process.env, pid: process.pid },
  };
}

export function launchDirectory(): string | undefined {
  try {
    return process.cwd();
  } catch {
    return undefined;
  }
}
