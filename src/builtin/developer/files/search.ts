import path from "node:path";
import { z } from "zod";
import { Failure } from "../../../errors.js";
import { KeyedMutex } from "../../../async/keyed-mutex.js";
import { pacer } from "../../../async/time.js";
import { HEAD_BYTES, requireText } from "../../disk/encoding.js";
import { statEntry, withFile } from "../../disk/open.js";
import { Page, pageInput } from "../../disk/page.js";
import type { Answer, InputOf } from "../../tool.js";
import { inTurn } from "../../turns.js";
import { defineFileTool, type FileAccess, onOneLine } from "./access.js";
import { GitIgnores, skippedNote } from "./git-ignores.js";
import { namePattern, patternHint, patternInput, ripgrepGlobs } from "./globs.js";
import { ripgrep, type Run } from "./ripgrep.js";
import { type FoundLine, linesIn } from "./search-lines.js";
import { queryOf } from "./search-query.js";
import { walk } from "./walk.js";
import { SYSTEM } from "../../../platform/traits.js";

const TIMEOUT_MS = 60_000;
const MAX_LIST_BYTES = 16 << 20;
/** Each is held open, and named on ripgrep's command line. */
const FILES_AT_ONCE = SYSTEM.pathsPerCommand;

/** How many entries a search that found nothing looks at, to tell whether git ignores any. */
const MAX_EXAMINED = 2000;

const searches = new KeyedMutex();

interface Match {
  readonly path: string;
  readonly line: number;
  readonly text: string;
  readonly before?: string[];
  readonly after?: string[];
}

interface Candidate {
  readonly real: string;
  /** How many of its lines match. That is not known if a match can span lines. */
  readonly count: number | undefined;
}

const searchInput = {
  query: z.string().min(1).max(8192),
  path: z.string().optional(),
  pattern: patternInput,
  regex: z.boolean().optional(),
  caseSensitive: z.boolean().optional(),
  contextLines: z.int().min(0).max(50).optional(),
  includeIgnored: z.boolean().optional(),
  ...pageInput,
};

export const searchFiles = defineFileTool({
  name: "search_files",
  description:
    "Search a file or directory with ripgrep. Literal and ignoring case by default; a regex with \\n spans lines. Skips git-ignored files.",
  effect: "reads",
  input: searchInput,
  // One search keeps every core busy and holds many files open, so a session's searches take turns.
  run: (input, access) => inTurn(searches, [access.call.context.leaseId], access.call, () => search(input, access)),
});

async function search(input: InputOf<typeof searchInput>, access: FileAccess): Promise<Answer> {
  const { query, pattern, regex = false, caseSensitive = false, contextLines = 0 } = input;
  const { call } = access;
  const top = access.resolve(input.path || ".", "read");
  const { args, spansLines } = queryOf(query, regex, caseSensitive);
  const run = { signal: call.signal, deadline: performance.now() + TIMEOUT_MS };
  const page = new Page<Match>(input, call.pageLimit);
  const collect = (files: readonly string[]): Promise<void> => {
    const extent = [`--context=${contextLines}`, `--max-count=${page.wanted + contextLines}`];
    return addMatches(page, linesIn(files, [...args, ...extent], run), contextLines, access);
  };

  let skipped: string[] | undefined;
  if ((await statEntry(top)).isDirectory()) {
    // All cores find the files. Only those of this page are then read for their lines, in an order that holds from page to page.
    const names = namePattern(pattern || undefined, caseSensitive);
    const isWanted = (real: string): boolean => !pattern || names.matchesFile(path.relative(top, real));
    const { ignores, isTopIgnored } = input.includeIgnored ? {} : await GitIgnores.above(top);
    const scope = [...(ignores ? [] : ["--no-ignore"]), ...(isTopIgnored ? ["--no-ignore-parent"] : [])];
    const candidates = await filesWithMatches(top, [...args, ...scope], pattern, spansLines, run);
    const shows = (real: string): boolean => isWanted(real) && access.shows(real, false);
    for await (const files of batchesFor(page, candidates, shows, call.signal)) await collect(files);
    if (ignores && page.items.length === 0) skipped = await ignoredBelow(top, access, ignores, isWanted);
  } else {
    await withFile(top, async (file) => requireText(top, await file.read(0, HEAD_BYTES)));
    await collect([top]);
  }
  const hint = queryHint(query, regex, spansLines) + patternHint(pattern);
  return {
    text: page.text(render(page.items), `No matches.${hint}${skipped ? skippedNote(skipped) : ""}`),
    data: { matches: page.items, ...page.position, ...(skipped && { skippedIgnored: true }) },
  };
}

function queryHint(query: string, regex: boolean, spansLines: boolean): string {
  if (!regex) return /[|\\^$]|\.\*/.test(query) ? " The query was taken literally; set regex if it is one." : "";
  return !spansLines && query.includes("\\s") ? " To match across lines, write \\n or [\\s\\S]." : "";
}

/** Some of the paths that a search skipped, or `undefined` if it skipped none. A large tree is taken to have some. */
async function ignoredBelow(
  top: string,
  access: FileAccess,
  ignores: GitIgnores,
  isWanted: (real: string) => boolean,
): Promise<string[] | undefined> {
  const examples: string[] = [];
  let examined = 0;
  for await (const { real, type, isIgnored } of walk(top, access, { ignores })) {
    if (isIgnored && (type === "directory" || isWanted(real))) examples.push(onOneLine(access.shown(real)));
    if (++examined > MAX_EXAMINED) return examples;
  }
  return examples.length > 0 ? examples : undefined;
}

async function filesWithMatches(
  top: string,
  args: string[],
  pattern: string | undefined,
  spansLines: boolean,
  run: Run,
): Promise<Iterable<Candidate>> {
  // A file type, unlike a glob, does not override git's ignore files.
  const types = ripgrepGlobs(pattern).flatMap((glob) => [`--type-add=wanted:${glob}`, "--type=wanted"]);
  let output = "";
  const scope = ["--count", "--null", "--hidden", "--glob=!.git", ...types, "--", "."];
  for await (const chunk of ripgrep([...args, ...scope], { ...run, cwd: top })) {
    output += chunk;
    if (output.length > MAX_LIST_BYTES)
      throw new Failure("too_large", "Too many files match. Narrow the query, path or pattern.");
  }
  const records = output.match(/[^\0]*\0\d+\r?\n/gy) ?? [];
  return (function* () {
    for (const record of records.sort()) {
      const [name = "", count] = record.split("\0");
      yield { real: path.join(top, name), count: spansLines ? undefined : Number(count) };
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
    if (!shows(real) || (batch.length === 0 && page.skips(count ?? Infinity))) continue;
    expected += count ?? 1;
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
  access: FileAccess,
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
    // A file's first match also brings a blank line and the file's name.
    const shown = access.shown(real);
    return page.add({ path: shown, line, text, ...around }, 2 * reach + (page.items.at(-1)?.path === shown ? 1 : 3));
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
