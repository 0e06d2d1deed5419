import { errnoOf } from "../errors.js";
import { hasProc, readStat } from "./process-table.js";

export function isAlive(pid: number): boolean {
  try {
    // A process that has ended takes signals until its parent collects it, which a container's first process may never do.
    return process.kill(pid, 0) && (!hasProc || readStat(pid) !== undefined);
  } catch (error) {
    return errnoOf(error) !== "ESRCH";
  }
}
