// The PATH on which a server's program is looked up: without the folders where a session could have planted one.
import { homedir } from "node:os";
import path from "node:path";
import { LruMap } from "toad-cache";
import { isInside } from "../platform/paths.js";
import type { CallContext } from "../policy/context.js";
import { realPathOrSame, routeOf } from "../platform/real-path.js";

const MAX_ROOTS = 10_000;

/** For the whole process, as its PATH is. A shared instance has no root, and may start after the session has gone. */
const knownRoots = new LruMap<true>(MAX_ROOTS);

/** Remembers where a session can write. */
export function noteRoots({ root, otherRoots }: Pick<CallContext, "root" | "otherRoots">): void {
  if (root !== undefined) knownRoots.set(root, true);
  for (const other of otherRoots) knownRoots.set(other, true);
}

/**
 * The folders of a PATH, or of a variable like it, that a session can write: relative ones, and those that lie in a root or lead
 * through one. A root that holds the home directory does not count, since all of the user's own programs are there.
 */
export function writableFolders(folders: readonly string[], context: CallContext | undefined): string[] {
  const home = realPathOrSame(homedir());
  const own = context?.root === undefined ? [] : [context.root, ...context.otherRoots];
  const roots = [...own, ...(knownRoots.keys() as Iterable<string>)].filter((root) => !isInside(root, home));
  return folders.filter(
    (folder) => !path.isAbsolute(folder) || namesOf(folder).some((name) => roots.some((root) => isInside(root, name))),
  );
}

function namesOf(folder: string): string[] {
  try {
    const { real, aliases } = routeOf(folder, true);
    return [real, ...aliases];
  } catch {
    return [folder];
  }
}
