import path from "node:path";
import { z } from "zod";
import { Failure } from "../../../errors.js";
import { pacer } from "../../../time.js";
import { HEAD_BYTES, requireText } from "../../disk/encoding.js";
import { bytesOf, statEntry, withFile } from "../../disk/open.js";
import { Page, pageInput } from "../../disk/page.js";
import { inTurn } from "../../disk/turns.js";
import type { CallContext } from "../../server.js";
import { type Answer, defineTool } from "../../tool.js";
import { Locator, onOneLine } from "./locate.js";
import { nameGlobs, namePattern, patternInput } from "./name-pattern.js";
import { type Run, ripgrep } from "./ripgrep.js";
import { type FoundLine, fromBytes, linesIn } from "./search-lines.js";

const TIMEOUT_MS = 60_000;
const MAX_LIST_BYTES = 16 << 20;
/** Each is held open, and on Windows named in a command line of limited length. */
const FILES_AT_ONCE = process.platform === "win32" ? 100 : 256;

interface Match {
  readonly path: string;
  readonly line: number;
  readonly text: string;
  readonly before?: string[];
  readonly after?: string[];
}

interface Candidate {
  readonly real: string;
  /** How many of its lines match. */
  readonly count: number;
}

const searchInput = {
  query: z.string().min(1).max(8192),
  path: z.string().optional(),
  pattern: patternInput,
  regex: z.boolean().optional(),
  caseSensitive: z.boolean().optional(),
  contextLines: z.int().min(0).max(50).optional(),
  ...pageInput,
};

export const searchFiles = defineTool({
  name: "search_files",
  description:
    "Search file contents with ripgrep, line by line, in a file or below a directory. Literal and ignoring case by default. Skips binary and git-ignored files.",
  effect: "reads",
  input: searchInput,
  // One search keeps every core busy and holds many files open, so a session's searches take turns.
  run: (input, context: CallContext) =>
    inTurn([`search ${context.grant.owner}`], context.signal, () => search(input, context)),
});

async function search(input: z.output<z.ZodObject<typeof searchInput>>, context: CallContext): Promise<Answer> {
  const { query, pattern, regex = false, caseSensitive = false, contextLines = 0 } = input;
  const locator = new Locator(context);
  const top = locator.resolve(input.path || ".", "read");
  if (/[\0\r\n]/.test(query))
    throw new Failure("invalid_arguments", "A query is one line. Search for one of its lines.");
  const args = [
    ...(regex ? ["--crlf"] : ["--fixed-strings"]),
    ...(caseSensitive ? [] : ["--ignore-case"]),
    "--regexp",
    query,
  ];
  const run = { signal: context.signal, deadline: performance.now() + TIMEOUT_MS };
  const page = new Page<Match>(input);
  const collect = (files: readonly string[]): Promise<void> => {
    const extent = [`--context=${contextLines}`, `--max-count=${page.wanted + contextLines}`];
    return addMatches(page, linesIn(files, [...args, ...extent], run), contextLines, locator);
  };

  if ((await statEntry(top)).isDirectory()) {
    // All cores find the files. Only those of this page are then read for their lines, in an order that holds from page to page.
    const isWanted = namePattern(pattern, top, caseSensitive);
    const candidates = await filesWithMatches(top, args, pattern, run);
    const shows = (real: string): boolean => isWanted(real) && locator.shows(real, false);
    for await (const files of batchesFor(page, candidates, shows, context.signal)) await collect(files);
  } else {
    await withFile(top, async (file) => requireText(top, await bytesOf(file, 0, HEAD_BYTES)));
    await collect([top]);
  }
  const hint = !regex && /[|\\^$]|\.\*/.test(query) ? " The query was taken literally; set regex if it is one." : "";
  return {
    text: page.text(render(page.items), `No matches.${hint}`),
    data: { matches: page.items, ...page.position },
  };
}

async function filesWithMatches(
  top: string,
  args: string[],
  pattern: string | undefined,
  run: Run,
): Promise<Iterable<Candidate>> {
  // A file type, unlike a glob, does not override git's ignore files.
  const types = nameGlobs(pattern).flatMap((glob) => [`--type-add=wanted:${glob}`, "--type=wanted"]);
  let output = "";
  const scope = ["--count", "--null", "--hidden", "--glob=!.git", ...types, "--", "."];
  for await (const chunk of ripgrep([...args, ...scope], { ...run, cwd: top })) {
    output += chunk.toString("latin1");
    if (output.length > MAX_LIST_BYTES)
      throw new Failure("too_large", "Too many files match. Narrow the query, path or pattern.");
  }
  const records = output.match(/[^\0]*\0\d+\r?\n/gy) ?? [];
  return (function* () {
    for (const record of records.sort()) {
      const [name = "", count] = record.split("\0");
      yield { real: path.join(top, fromBytes(name)), count: Number(count) };
    }
  })();
}

/** The files whose matches the page needs next. Each batch must be added to the page before the next is asked for. */
async function* batchesFor(
  page: Page<Match>,
  candidates: Iterable<Candidate>,
  shows: (real: string) => boolean,
  signal: AbortSignal,
): AsyncGenerator<string[]> {
  const pause = pacer(signal);
  let batch: string[] = [];
  let expected = 0;
  for (const { real, count } of candidates) {
    await pause();
    if (!shows(real) || (batch.length === 0 && page.skips(count))) continue;
    expected += count;
    if (batch.push(real) < FILES_AT_ONCE && expected < page.wanted) continue;
    yield batch;
    if (page.hasMore) return;
    [batch, expected] = [[], 0];
  }
  if (batch.length > 0) yield batch;
}

async function addMatches(
  page: Page<Match>,
  output: AsyncIterable<FoundLine[]>,
  reach: number,
  locator: Locator,
): Promise<void> {
  // A line waits here until the lines of context after it have come.
  const recent: FoundLine[] = [];
  const settle = (): boolean => {
    const centre = recent.at(-1 - reach);
    if (!centre?.isMatch || page.skips(1)) return true;
    const { real, line, text } = centre;
    const near = (from: number, to: number): string[] =>
      recent
        .filter((other) => other.real === real && other.line >= from && other.line <= to)
        .map((other) => other.text);
    const around = reach > 0 && { before: near(line - reach, line - 1), after: near(line + 1, line + reach) };
    return page.add({ path: locator.shown(real), line, text, ...around });
  };
  const take = (found: FoundLine): boolean => {
    if (recent.push(found) > 2 * reach + 1) recent.shift();
    return settle();
  };
  for await (const lines of output) if (!lines.every(take)) return;
  Array.from({ length: reach }, () => ({ real: "", line: 0, text: "", isMatch: false })).every(take);
}

/** Each file's name, then its lines as grep shows them: a match after `:`, context after `-`. */
function render(matches: readonly Match[]): string[] {
  const files = new Map<string, Map<number, string>>();
  for (const { path: name, line, text, before = [], after = [] } of matches) {
    const lines = files.get(name) ?? new Map<number, string>();
    files.set(name, lines);
    for (const [index, other] of [...before, text, ...after].entries()) {
      const number = line - before.length + index;
      if (number === line || !lines.has(number)) lines.set(number, `${number}${number === line ? ":" : "-"}${other}`);
    }
  }
  return [...files].flatMap(([name, lines], index) => [
    `${index > 0 ? "\n" : ""}${onOneLine(name)}`,
    ...lines.values(),
  ]);
}
