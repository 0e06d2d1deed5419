import { homedir } from "node:os";
import path from "node:path";
import { exists } from "../platform/files.js";
import { isInside } from "../platform/paths.js";
import type { CallContext } from "./context.js";
import { realPathOrSame } from "../platform/real-path.js";
import {
  checkoutAround,
  followPointers,
  isRecordOf,
  linkedWorktrees,
  recordsIn,
  type Repository,
  repositoryAt,
  type Worktree,
} from "../git/repository.js";

/** Each worktree's record takes a mount in a sandbox. */
export const MAX_WORKTREES = 100;

export interface RepositoryPlace {
  readonly path: string;
  readonly access: "read" | "write";
}

/** The top of the checkout around `root` if the session may commit there, and otherwise `root` itself. */
export function topOf(root: string, context: CallContext): string {
  // A pinned session stays in its root. A child may use the checkout that its first ancestor's root holds.
  const limit = context.pinned ? (context.ancestors[0]?.root ?? root) : undefined;
  const top = limit === root ? undefined : checkoutAround(root);
  return top !== undefined && isInside(limit ?? top, top) && mayBeShown(top, context) ? top : root;
}

/**
 * The real paths that git needs for work in `root`. Where one lies inside another, the deeper one decides the access.
 * `checkouts` are the folders below the root that hold a `.git`, if the caller knows them.
 */
export function repositoryPlaces(
  root: string,
  context: CallContext,
  checkouts: readonly string[] = [],
): RepositoryPlace[] {
  const top = topOf(root, context);
  const places = new Map<string, RepositoryPlace["access"]>(top === root ? [] : [[top, "read"]]);
  const tops = new Set([top, ...checkouts.filter((checkout) => isInside(root, checkout))]);
  const repositories = [...tops].flatMap((checkout) => repositoryAt(checkout) ?? []);
  for (const common of new Set(repositories.map((repository) => repository.common))) {
    const isOutside = !isInside(root, common);
    if (isOutside) places.set(common, "write");
    // Reading a hundred records, and remembering that, would be half of what each of a host's sessions holds.
    const isCrowded = context.pinned && isOutside && recordsIn(common).length > 2 * MAX_WORKTREES + tops.size;
    const others = isCrowded ? undefined : foreignWorktrees(common, root, context, MAX_WORKTREES + 1);
    if (others && others.length <= MAX_WORKTREES) for (const { record } of others) places.set(record, "read");
    else {
      // With so many, one mount covers them all. `git worktree add` then fails.
      places.set(path.join(common, "worktrees"), "read");
      for (const { own } of repositories) if (isRecordOf(common, own)) places.set(own, "write");
    }
  }
  const main = repositories.find((repository) => repository.top === top);
  for (const other of main && !context.pinned ? otherCheckouts(main) : []) {
    if (!isInside(root, other) && mayBeShown(other, context)) places.set(other, "read");
  }
  return [...places].map(([place, access]) => ({ path: place, access }));
}

/** The linked worktrees of a repository that are not the session's to change. */
export function foreignWorktrees(common: string, root: string, context: CallContext, most = Infinity): Worktree[] {
  const { otherRoots, tempDir, policy } = context;
  const ownTop = topOf(root, context);
  const open = [root, ...otherRoots, tempDir, ...policy.paths.writable];
  // What a sandbox calls /tmp is the session's temporary directory.
  const isInOwnTmp = (top: string): boolean =>
    isInside("/tmp", top) && !exists(top) && exists(path.join(tempDir, path.relative("/tmp", top)));
  const isOurs = (top: string): boolean =>
    top === ownTop || open.some((place) => isInside(place, top)) || isInOwnTmp(top);
  return linkedWorktrees(common, most, ({ top }) => top === undefined || !isOurs(top));
}

/** A command can write a record, so a worktree counts only if it points back. */
function otherCheckouts({ common }: Repository): string[] {
  const linked = linkedWorktrees(common, MAX_WORKTREES);
  return [{ record: common, top: path.dirname(common) }, ...linked].flatMap(({ record, top }) =>
    top !== undefined && followPointers(top)?.own === record ? top : [],
  );
}

/** Some people keep their home directory in git, and that must not open it. */
function mayBeShown(checkout: string, { allowedPaths }: CallContext): boolean {
  if (isInside(checkout, realPathOrSame(homedir()))) return false;
  return allowedPaths?.some((allowed) => isInside(allowed, checkout)) ?? true;
}
