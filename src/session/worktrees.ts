// What git's files say of the worktrees in which Claude Code's subagents work.
import { existsSync, readdirSync } from "node:fs";
import path from "node:path";
import { isAlive } from "../platform/alive.js";
import { ancestorsOf } from "../platform/ancestors.js";
import { smallText } from "../platform/files.js";
import { foldersAbove } from "../platform/real-path.js";

const SUBAGENT_LOCK = /^claude agent .*\(pid (\d+)/;

/** The top of the nearest linked worktree that holds `directory`. A submodule is not one. */
export function linkedWorktreeOf(directory: string): string | undefined {
  return [directory, ...foldersAbove(directory)].find((folder) => {
    const own = gitDirectoryNamedIn(folder);
    return own !== undefined && existsSync(path.join(own, "commondir"));
  });
}

/**
 * The name of a worktree, in the repository around `directory`, in which a subagent is running now. `launched` is the
 * process that the agent started for this connection. Without it, any Claude Code's subagent counts.
 */
export async function runningSubagent(directory: string, launched: number | undefined): Promise<string | undefined> {
  const locks = worktreeRecordsAround(directory).flatMap((record) => {
    const pid = Number(SUBAGENT_LOCK.exec(smallText(path.join(record, "locked")) ?? "")?.[1]);
    return pid > 0 && isAlive(pid) ? [{ name: path.basename(record), pid }] : [];
  });
  if (locks.length === 0) return undefined;
  const ancestors = launched === undefined ? undefined : await ancestorsOf(launched);
  return locks.find(({ pid }) => ancestors?.includes(pid) ?? true)?.name;
}

/** The records of the repository's linked worktrees, less that of `directory` itself. */
function worktreeRecordsAround(directory: string): string[] {
  const top = [directory, ...foldersAbove(directory)].find((folder) => existsSync(path.join(folder, ".git")));
  if (top === undefined) return [];
  const own = gitDirectoryNamedIn(top) ?? path.join(top, ".git");
  const records = path.resolve(own, smallText(path.join(own, "commondir"))?.trim() ?? ".", "worktrees");
  const names = existsSync(records) ? readdirSync(records) : [];
  return names.map((name) => path.join(records, name)).filter((record) => record !== own);
}

function gitDirectoryNamedIn(folder: string): string | undefined {
  const named = /^gitdir: (.+)/.exec(smallText(path.join(folder, ".git")) ?? "")?.[1];
  return named === undefined ? undefined : path.resolve(folder, named);
}
