import { Failure } from "../../../errors.js";

/** An escape, a class, or a line break. */
const TOKENS = /\\.|\[(?:\\.|[^\]\\])*\]|\r?\n/gs;
const LINE_BREAKS = new Set(["\\n", "\n", "\r\n"]);
/** The other usual ways to ask for a match across lines. `\s` and `[^x]` alone stay within one, as in grep. */
const SPANS_LINES = /\(\?[a-z]*s[a-z]*[:)]|\[\\s\\S\]|\[(?!\^)[^\]]*(?:\\n|\n)/;

export interface Query {
  readonly args: string[];
  readonly spansLines: boolean;
}

/** Ripgrep's arguments for a query. A line break in it matches both LF and CRLF. */
export function queryOf(query: string, regex: boolean, caseSensitive: boolean): Query {
  if (query.includes("\0")) throw new Failure("invalid_arguments", "A query cannot hold a NUL character.");
  const isPlain = !regex && !/[\r\n]/.test(query);
  const written = regex || isPlain ? query : query.replace(/[\\.+*?()|[\]{}^$]/g, "\\$&");
  const source = isPlain ? query : written.replace(TOKENS, (token) => (LINE_BREAKS.has(token) ? "(?:\\r?\\n)" : token));
  const spansLines = !isPlain && (!regex || source !== written || SPANS_LINES.test(query));
  const flags = [
    isPlain ? "--fixed-strings" : "--crlf",
    spansLines && "--multiline",
    !caseSensitive && "--ignore-case",
  ];
  return { args: [...flags.filter((flag) => flag !== false), "--regexp", source], spansLines };
}
