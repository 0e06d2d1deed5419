import { createContext, Script } from "node:vm";
import { errnoOf } from "../../errors.js";
import { TooComplex, TooSlow } from "./reading.js";

const MAX_OPEN = 200;
const MAX_HERE_DOCUMENTS = 2000;
const MAX_MS = 3000;
/** No text with so few brackets is slow to parse, and the timer costs more than the parser. */
const FEW_BRACKETS = /^(?:[^([{<`]*[([{<`]){0,8}[^([{<`]*$/;

let timed: { script: Script; context: { read?: () => void } } | undefined;

/**
 * The parser takes quadratic time over substitutions that never close, and over here-documents that share a line. This
 * counts them without regard to quotes, with limits that no ordinary command comes near.
 */
export function refuseRunaway(code: string): void {
  let open = 0;
  let hereDocuments = 0;
  for (const [token] of code.matchAll(/[$<>]\(|\)|<<|\n/g)) {
    if (token === "\n") hereDocuments = 0;
    else if (token === "<<") hereDocuments++;
    else open = token === ")" ? Math.max(0, open - 1) : open + 1;
    if (open > MAX_OPEN || hereDocuments > MAX_HERE_DOCUMENTS) throw new TooComplex();
  }
}

/** Stops `read` if the parser runs away in spite of the counts, or overflows its stack. */
export function withinBounds(text: string, read: () => void, maxMs = MAX_MS): void {
  try {
    if (FEW_BRACKETS.test(text)) return read();
    timed ??= { script: new Script("read()"), context: createContext({}) };
    timed.context.read = read;
    timed.script.runInContext(timed.context, { timeout: maxMs });
  } catch (error) {
    if (errnoOf(error) === "ERR_SCRIPT_EXECUTION_TIMEOUT") throw maxMs < MAX_MS ? new TooSlow() : new TooComplex();
    throw error instanceof RangeError ? new TooComplex() : error;
  } finally {
    delete timed?.context.read;
  }
}
