import path from "node:path";
import { KeyedMutex } from "../../async/keyed-mutex.js";
import { digestOf } from "../../digest.js";
import { foldName } from "../../platform/names.js";
import { isInside } from "../../platform/paths.js";
import { withFileLock } from "../../store/lock.js";
import { inTurn, type Waiter } from "../turns.js";
import { lockDirectory } from "./lock-directory.js";

const files = new KeyedMutex();
/** The work in this gateway that has begun or is waiting, with its names. */
const underWay = new Map<Promise<unknown>, readonly string[]>();

/** Runs `work` while no other call, in this gateway or in another of the user's, works on any of these real paths. */
export function withFilesLocked<T>(reals: readonly string[], call: Waiter, work: () => Promise<T>): Promise<T> {
  // Every call takes its locks in one order, so that two moves cannot wait for each other.
  const names = [...new Set(reals.map(foldName))].sort();
  const lockAll = ([name, ...others]: string[]): Promise<T> =>
    name === undefined ? work() : withFileLock(path.join(lockDirectory(), digestOf(name)), () => lockAll(others), call);
  const take = (): Promise<T> => inTurn(files, names, call, () => lockAll(names));
  // A folder that moved in the middle of a patch would leave it half done. Only earlier work is waited for, so none waits in a circle.
  const earlier = [...underWay].flatMap(([other, theirs]) => (areNested(names, theirs) ? [other] : []));
  const ended = earlier.length > 0 ? Promise.allSettled(earlier) : undefined;
  const result: Promise<T> = (ended ? (call.hold?.(ended) ?? ended).then(take) : take()).finally(() =>
    underWay.delete(result),
  );
  underWay.set(result, names);
  return result;
}

function areNested(ours: readonly string[], theirs: readonly string[]): boolean {
  return ours.some((one) => theirs.some((other) => one !== other && (isInside(one, other) || isInside(other, one))));
}
