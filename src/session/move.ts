import path from "node:path";
import type { Config } from "../config/config.js";
import { Failure } from "../errors.js";
import { isInside } from "../platform/paths.js";
import type { CallContext } from "../policy/context.js";
import { checkPath } from "../policy/paths.js";
import { checkAllowed, isAllowed, notAllowed, realDirectory, realDirectoryIfAny, spelledPath } from "./directory.js";

export interface Destination {
  readonly workingDir: string;
  readonly root: string;
  readonly otherRoots: readonly string[];
}

/** Where a session would be after moving to `given`. Throws where it may not go. */
export function destinationOf(from: CallContext, workspace: Config["workspace"], given: string): Destination {
  const workingDir = directoryNamed(from, given);
  const root = rootAfterMove(from, workspace, workingDir);
  // Exclusions count from above, or the move itself would take a directory out from under the rule that hides it.
  const ownRoots = [from.root ?? [], from.otherRoots].flat();
  const isOwn = ownRoots.includes(root);
  const above = isOwn ? [root] : (workspace.allowedPaths ?? []).filter((allowed) => isInside(allowed, workingDir));
  try {
    for (const top of above) checkPath({ ...from, root: top, workingDir: top }, workingDir, "read");
  } catch (error) {
    if (!(error instanceof Failure) || error.code !== "path_not_allowed") throw error;
    throw new Failure("directory_not_allowed", error.message, error.details);
  }
  return { workingDir, root, otherRoots: isOwn ? ownRoots.filter((other) => other !== root) : [] };
}

/** The real directory that a session means by `given`, which may be relative. */
export function directoryNamed(from: CallContext, given: string): string {
  return realDirectory(absolute(from, given));
}

function absolute({ workingDir, notSetRemedy }: CallContext, given: string): string {
  if (given === "" || path.isAbsolute(given) || /^(file:|~$|~[\\/])/i.test(given)) return spelledPath(given);
  if (workingDir === undefined)
    throw new Failure(
      "directory_not_set",
      `'${given}' is relative, and this session has no working directory. ${notSetRemedy}`,
    );
  // `..` must still lead out of a directory that has been deleted.
  return spelledPath(
    realDirectoryIfAny(workingDir) === workingDir ? workingDir + path.sep + given : path.resolve(workingDir, given),
  );
}

function rootAfterMove(
  { root, otherRoots, pinned }: CallContext,
  { allowedPaths, lockRoot }: Config["workspace"],
  real: string,
): string {
  if (root !== undefined && isInside(root, real) && isAllowed(allowedPaths, root)) return root;
  const other = otherRoots.find((each) => isInside(each, real));
  if (other !== undefined) return other;
  if (root !== undefined && (pinned || lockRoot || !allowedPaths))
    throw notAllowed(real, "this session's root", [root, ...otherRoots]);
  if (!allowedPaths) {
    const text = "Only the user can choose this session's directory, since workspace.allowedPaths is not configured.";
    throw new Failure("directory_not_allowed", text, { attemptedPath: real });
  }
  checkAllowed(allowedPaths, real);
  return real;
}
