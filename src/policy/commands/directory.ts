import path from "node:path";

/** Where a command of a line runs, if each `cd` before it succeeds. */
export interface Directory {
  /** Absent while the session is not set. */
  readonly path: string | undefined;
  /** The line moved to a computed place, and `path` is only the last one known. */
  readonly lost?: boolean;
  /** Where it was before, and still is if the `cd` failed. */
  readonly before?: Directory;
  /** An earlier command named it, and so may have made it. */
  readonly mentioned?: boolean;
}

export const MAX_PATH_LENGTH = 4096;

export function moveTo(before: Directory, target: string | undefined, mentioned = false): Directory {
  const from = before.lost ? undefined : before.path;
  if (target !== undefined && (path.isAbsolute(target) || from !== undefined)) {
    const reached = path.resolve(from ?? "", target);
    if (reached.length <= MAX_PATH_LENGTH) return { path: reached, before, mentioned };
  }
  return { path: before.path, lost: true, before };
}

/** The absolute form of a path, untidied, since `..` after a link does not lead back. */
export function locate(directory: Directory, name: string): string | undefined {
  if (path.isAbsolute(name)) return name;
  return directory.path === undefined ? undefined : `${directory.path}${path.sep}${name}`;
}
