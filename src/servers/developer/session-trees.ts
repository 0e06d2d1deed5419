import type { ProcessEntry } from "../../platform/process-table.js";
import type { ProcessTree } from "../../platform/process-tree.js";

const trees = new Map<string, Set<ProcessTree>>();

/** Records that a session started what is in `tree`. Returns a function that forgets it. */
export function recordTree(owner: string, tree: ProcessTree): () => void {
  const owned = trees.get(owner) ?? new Set();
  trees.set(owner, owned.add(tree));
  return () => {
    if (owned.delete(tree) && owned.size === 0) trees.delete(owner);
  };
}

/** The living processes that a session's commands started. */
export async function processesOf(owner: string): Promise<ProcessEntry[]> {
  return (await Promise.all([...(trees.get(owner) ?? [])].map((tree) => tree.members()))).flat();
}
