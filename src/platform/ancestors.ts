import { attempt } from "./files.js";
import { hasProc, ps, readStat } from "./process-table.js";

const MAX_ANCESTORS = 32;

/** The processes that `pid` descends from, nearest first. It gives `undefined` where the system does not tell. */
export async function ancestorsOf(pid: number, parentOf = anyParentOf): Promise<number[] | undefined> {
  const ancestors: number[] = [];
  for (let child = pid; child > 1 && ancestors.length < MAX_ANCESTORS; ) {
    child = await parentOf(child);
    if (Number.isNaN(child)) return undefined;
    ancestors.push(child);
  }
  return ancestors;
}

async function anyParentOf(pid: number): Promise<number> {
  return hasProc ? Number(attempt(() => readStat(pid)?.parent)) : parentFromPs(pid);
}

/** For systems without /proc, such as macOS. */
export async function parentFromPs(pid: number): Promise<number> {
  return Number.parseInt(await ps("-o", "ppid=", "-p", String(pid)), 10);
}
