import { once } from "node:events";
import { Worker } from "node:worker_threads";
import { Failure, messageOf } from "../../../errors.js";
import { inTurn } from "../../disk/turns.js";
import type { CallContext } from "../../server.js";

const TIMEOUT_MS = 3000;
const MAX_WORKERS = 32;
let workers = 0;

export interface Match {
  readonly start: number;
  readonly end: number;
  /** What replaces it. */
  readonly text: string;
}

interface Job {
  readonly text: string;
  readonly search: string;
  readonly replace: string;
  readonly limit: number;
  /** Matching stops once the replacements hold more characters than this. */
  readonly maxLength: number;
}

/** Matches in a thread of its own, which can be ended. A session has one such thread at a time. */
export function regexMatches(job: Job, { grant, signal }: CallContext): Promise<Match[]> {
  return inTurn([`regex ${grant.owner}`], signal, async () => {
    if (workers >= MAX_WORKERS)
      throw new Failure("busy", "Too many regular expressions are running. Try again shortly.");
    const source = `const threads = process.getBuiltinModule("node:worker_threads");
      threads.parentPort.postMessage((${findMatches.toString()})(threads.workerData));`;
    const worker = new Worker(source, {
      eval: true,
      workerData: job,
      execArgv: [],
      resourceLimits: { maxOldGenerationSizeMb: 512 },
    });
    workers++;
    const deadline = new AbortController();
    const stop = (): void => deadline.abort();
    let timer: NodeJS.Timeout | undefined;
    worker.once("online", () => (timer = setTimeout(stop, TIMEOUT_MS)));
    signal.addEventListener("abort", stop);
    try {
      const [matches] = (await once(worker, "message", { signal: deadline.signal })) as [Match[]];
      return matches;
    } catch (error) {
      signal.throwIfAborted();
      if (!deadline.signal.aborted) throw new Failure("invalid_arguments", `${messageOf(error)}. Nothing was changed.`);
      throw new Failure(
        "timeout",
        `The regular expression ran for ${TIMEOUT_MS / 1000} s, and nothing was changed. Avoid nested repeats such as (a+)+, or search for literal text.`,
      );
    } finally {
      signal.removeEventListener("abort", stop);
      await worker.on("error", stop).terminate();
      clearTimeout(timer);
      workers--;
    }
  });
}

/** Runs in the worker, from its source text, so it can use nothing outside itself. */
function findMatches({ text, search, replace, limit, maxLength }: Job): Match[] {
  let pattern: RegExp;
  try {
    pattern = new RegExp(search, "gmu");
  } catch {
    // Unicode mode rejects harmless escapes that people write, such as \- and \".
    pattern = new RegExp(search, "gm");
  }
  const matches: Match[] = [];
  let length = 0;
  for (const match of text.matchAll(pattern)) {
    const filled = replace.replace(/\$(?:([1-9])|<(\w+)>)/g, (literal, number?: string, name?: string) => {
      if (number !== undefined) return Number(number) < match.length ? (match[Number(number)] ?? "") : literal;
      return name !== undefined && match.groups && name in match.groups ? (match.groups[name] ?? "") : literal;
    });
    matches.push({ start: match.index, end: match.index + match[0].length, text: filled });
    length += filled.length;
    if (matches.length >= limit || length > maxLength) break;
  }
  return matches;
}
