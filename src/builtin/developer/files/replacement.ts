import { Failure, messageOf } from "../../../errors.js";
import { endingNear, type TextFile, throws, withEnding } from "../../disk/encoding.js";
import { MAX_EDITED_BYTES, type TextChange } from "../../disk/text-file.js";
import { nearestText } from "./nearest.js";
import { lineNumbersAt, type Splice } from "./splices.js";

const MAX_MATCHES = 200_000;
const LINES_SHOWN = 50;
/** An escaped backslash, or a class that holds LF. */
const NOT_ABOUT_CR = /\\\\|\[[^\]]*\\n[^\]]*\]/g;
/** The CR of `\r?`, `\r\n|\n` and `\n|\r\n`. */
const OPTIONAL_CR = /\\r\?|\\r\\n\|(?=\\n)|(?<=\\n)\|\\r\\n/g;

export interface Replacement {
  readonly search: string;
  readonly replace: string;
  readonly replaceAll?: boolean | undefined;
  readonly regex?: boolean | undefined;
}

/** The splices for a search and its replacement. Throws unless it matches once, or at all with `replaceAll`. */
export function replacements(file: TextFile, request: Replacement): Splice[] {
  const { search, replaceAll, regex } = request;
  // A search that names CR means the endings as they are. Any other sees LF alone.
  const namesCr = regex ? isAboutCr(search) : search.includes("\r");
  const view = namesCr ? file.text : file.text.replaceAll(file.endsLinesWithCr ? "\r" : "\r\n", "\n");
  const matches = (regex ? regexMatches : literalMatches)(view, request);
  if (matches.length === 0) throw noMatch(view, request);
  const inFile = view.length === file.text.length ? (index: number) => index : indexesBeforeCrlf(file.text);
  if (matches.length > 1 && !replaceAll) throw ambiguous(file, matches, inFile);
  if (matches.length > MAX_MATCHES) {
    throw new Failure("too_large", `The search matches over ${MAX_MATCHES} times. Use a command such as sed.`);
  }
  if (matches.reduce((sum, { text }) => sum + text.length, 0) > MAX_EDITED_BYTES) {
    throw new Failure("too_large", "The replacements add up to over 64 MiB. Nothing was changed.");
  }
  // Replacing the endings themselves is how a file is converted.
  const convertsEndings = namesCr && (regex || /^[\r\n]+$/.test(search));
  let ending = "\n";
  let endingHoldsTo = -1;
  return matches.map((match) => {
    const start = inFile(match.start);
    if (!convertsEndings && start > endingHoldsTo) {
      ending = endingNear(file, start);
      endingHoldsTo = (file.text.indexOf("\n", start) + 1 || Number.POSITIVE_INFINITY) - 1;
    }
    return { start, end: inFile(match.end), text: withEnding(match.text, ending) };
  });
}

/** The first lines on which splices or matches start. */
export function linesOf(file: TextFile, places: readonly { start: number }[]): number[] {
  const starts = places.map(({ start }) => start);
  return [...new Set(lineNumbersAt(file, starts))].slice(0, LINES_SHOWN);
}

/** An expression that only allows for either ending is not about CR, unless one ending is all that it matches. */
function isAboutCr(search: string): boolean {
  const source = search.replaceAll("\r", "\\r").replaceAll("\n", "\\n").replace(NOT_ABOUT_CR, ".");
  return source.includes("\\r") && /\\r|^[(?:]*(?:\\n|\$)\)?$/.test(source.replace(OPTIONAL_CR, ""));
}

function literalMatches(text: string, { search, replace, replaceAll }: Replacement): TextChange[] {
  const matches: TextChange[] = [];
  // Matches that overlap leave it in doubt which one was meant, and a few are enough to say so.
  const [step, limit] = replaceAll ? [search.length, MAX_MATCHES + 1] : [1, LINES_SHOWN];
  for (let at = text.indexOf(search); at >= 0 && matches.length < limit; at = text.indexOf(search, at + step)) {
    matches.push({ start: at, end: at + search.length, text: replace });
  }
  return matches;
}

function regexMatches(text: string, { search, replace }: Replacement): TextChange[] {
  const matches: TextChange[] = [];
  let length = 0;
  for (const match of text.matchAll(compile(search))) {
    const filled = replace.replace(/\$(?:([1-9])|<(\w+)>)/g, (literal, number?: string, name?: string) => {
      if (number !== undefined) return Number(number) < match.length ? (match[Number(number)] ?? "") : literal;
      return name !== undefined && match.groups && name in match.groups ? (match.groups[name] ?? "") : literal;
    });
    matches.push({ start: match.index, end: match.index + match[0].length, text: filled });
    length += filled.length;
    if (matches.length > MAX_MATCHES || length > MAX_EDITED_BYTES) break;
  }
  return matches;
}

function compile(search: string): RegExp {
  try {
    // Unicode mode rejects harmless escapes that people write, such as \- and \".
    return new RegExp(search, throws(() => new RegExp(search, "u")) ? "gm" : "gmu");
  } catch (error) {
    throw new Failure("invalid_arguments", `${messageOf(error)}. Nothing was changed.`);
  }
}

/** Maps ascending indexes in a text whose CRLFs became LFs back to the text itself. */
function indexesBeforeCrlf(text: string): (index: number) => number {
  let dropped = 0;
  let next = text.indexOf("\r\n");
  return (index) => {
    for (; next >= 0 && next - dropped < index; dropped++) next = text.indexOf("\r\n", next + 2);
    return index + dropped;
  };
}

function noMatch(text: string, { search, regex }: Replacement): Failure {
  const nearest = nearestText(text, search);
  const advice = regex
    ? "The regular expression matches nothing."
    : "The search must match exactly, with its whitespace.";
  const shown = nearest ? `The nearest text, at line ${nearest.line}, is:\n${nearest.text}` : "Read the file again.";
  return new Failure("no_match", `No match, so nothing was changed. ${advice} ${shown}`, { nearest });
}

function ambiguous(file: TextFile, matches: readonly TextChange[], inFile: (index: number) => number): Failure {
  const first = matches.slice(0, LINES_SHOWN).map(({ start }) => ({ start: inFile(start) }));
  const lines = linesOf(file, first);
  const times = matches.length < LINES_SHOWN ? `${matches.length} times, on` : "many times, first on";
  return new Failure(
    "ambiguous_match",
    `The search matches ${times} lines ${lines.join(", ")}, so nothing was changed. Include more of the surrounding text, or use replace_in_file with replaceAll.`,
    { lines },
  );
}
