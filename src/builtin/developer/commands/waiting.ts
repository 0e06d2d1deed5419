import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import { bytePattern, SEARCH_BYTES } from "./pages.js";
import type { Terminal } from "./terminal.js";

/** Most clients give up on a call after a minute. */
const DEFAULT_WAIT_MS = 30_000;
/** How long a call that was not asked to wait watches for a quick end. */
export const QUICK_END_MS = 300;
export const NOT_FOUND = "The text in `until` has not appeared.";
const CHECK_INTERVAL_MS = 25;
/** Output comes in bursts, so a wait ends only after a pause, or after this many checks without one. */
const MAX_CHECKS_FOR_PAUSE = 8;

export interface Waiting {
  readonly waitMs?: number;
  /** The text to wait for, in any letter case. Without one, any output will do. */
  readonly until?: string;
}

export interface Wait extends Waiting {
  /** The offset in the terminal's log from which output counts. */
  readonly from: number;
  /** How many lines to pass over first, since they only echo what was typed. */
  readonly echoedLines?: number;
}

export function isWaiting({ waitMs, until }: Waiting): boolean {
  return until !== undefined || waitMs !== undefined;
}

/** Waits for output, for the end of the terminal's command, or for the time to run out. Says whether `until` was found. */
export async function waitForOutput(terminal: Terminal, wait: Wait, signal: AbortSignal): Promise<boolean | undefined> {
  const { log, filter, running } = terminal;
  const deadline = performance.now() + (wait.waitMs ?? DEFAULT_WAIT_MS);
  const hasCome = matcherFor(terminal, wait);
  // An idle terminal's jobs may still print, but one that served a single command has nothing more to wait for.
  const ended =
    running?.done ?? (terminal.isForOneCommand || !(await terminal.hasJobs()) ? Promise.resolve(0) : undefined);
  let isOver = false;
  void ended?.then(() => (isOver = true));
  const pause = async (): Promise<boolean> => {
    if (!isOver) await sleep(CHECK_INTERVAL_MS);
    return !isOver && !signal.aborted && performance.now() < deadline;
  };
  let found = await hasCome();
  for (let goesOn = true; !found && goesOn; found = await hasCome()) goesOn = await pause();
  for (let checks = 0, seen = ""; found && checks < MAX_CHECKS_FOR_PAUSE; checks++) {
    const now = `${log.total} ${filter.unshown}`;
    if (now === seen || !(await pause())) break;
    seen = now;
  }
  return wait.until === undefined ? undefined : found;
}

/** Gives a test that reads only what has been added since it was last called. */
function matcherFor({ log, filter }: Terminal, { from, until, echoedLines = 0 }: Wait): () => Promise<boolean> {
  const pattern = until === undefined ? /[^]/ : new RegExp(bytePattern(until).source);
  const overlap = 4 * (until?.length ?? 1);
  // Texts here have one character for each byte.
  const withoutEcho = (text: string, count: number): [string, number] => {
    let start = 0;
    for (let end = text.indexOf("\n"); count > 0 && end >= 0; count--, end = text.indexOf("\n", start)) start = end + 1;
    return [count > 0 ? "" : text.slice(start), count];
  };
  let [position, text, echo] = [from, "", echoedLines];
  return async () => {
    for (const end = log.end; Math.max(position, log.start) < end; await nextTurn()) {
      position = Math.max(position, log.start);
      const bytes = log.read(position, SEARCH_BYTES);
      position += bytes.length;
      [text, echo] = withoutEcho(text.slice(-overlap) + bytes.toString("latin1"), echo);
      if (pattern.test(text)) return true;
    }
    return (
      position === log.end &&
      pattern.test(withoutEcho(text.slice(-overlap) + Buffer.from(filter.unshown).toString("latin1"), echo)[0])
    );
  };
}
