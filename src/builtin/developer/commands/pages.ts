import { setImmediate as nextTurn } from "node:timers/promises";
import { firstLines } from "../../lines.js";
import { wholeAtEnd, wholeAtStart } from "../utf8.js";
import type { OutputLog } from "./output-log.js";

const PAGE_LINES = 500;
const PAGE_BYTES = 50 << 10;
export const SEARCH_BYTES = 256 << 10;
/** How much of a long line a search shows on each side of the match. */
const AROUND_MATCH = 250;

export interface Page {
  readonly output: string;
  /** Where it starts, which is later than was asked for if older output has been dropped. */
  readonly offset: number;
  readonly nextOffset: number;
  readonly hasMore: boolean;
}

/** @param isGrowing Whether more may be written, so that a last character or line may be unfinished. */
export function readPage(log: OutputLog, wanted: number, isGrowing: boolean, maxBytes = PAGE_BYTES): Page {
  const offset = startOf(log, wanted);
  const read = log.read(offset, Math.min(maxBytes, PAGE_BYTES));
  const lines = firstLines(read, PAGE_LINES);
  const hasMore = offset + lines.length < log.end;
  const lineEnd = lines.lastIndexOf("\n") + 1;
  const page = hasMore && lineEnd > 0 ? lines.subarray(0, lineEnd) : hasMore || isGrowing ? wholeAtEnd(read) : read;
  return {
    output: (offset > 0 ? wholeAtStart(page) : page).toString(),
    offset,
    nextOffset: offset + page.length,
    hasMore,
  };
}

/** The lines that hold `text` in any letter case, each after the offset at which it can be read. */
export async function searchPage(
  log: OutputLog,
  wanted: number,
  text: string,
  isGrowing: boolean,
  maxBytes = PAGE_BYTES,
): Promise<Page> {
  const offset = startOf(log, wanted);
  const pattern = bytePattern(text);
  const end = log.end;
  let [output, matches, position] = ["", 0, offset];
  const page = (nextOffset: number, hasMore: boolean): Page => ({ output, offset, nextOffset, hasMore });
  for (; position < end && log.start < log.end; await nextTurn()) {
    position = Math.max(position, log.start);
    const bytes = log.read(position, SEARCH_BYTES);
    const isLast = position + bytes.length >= end;
    // One character for each byte, so that an index is an offset.
    const block = bytes.toString("latin1");
    const wholeLines = block.lastIndexOf("\n") + 1;
    const limit = isLast ? block.length : wholeLines || block.length - Buffer.byteLength(text);
    pattern.lastIndex = 0;
    for (let match = pattern.exec(block); match && match.index < limit; match = pattern.exec(block)) {
      const lineEnd = block.indexOf("\n", match.index);
      const from = Math.max(block.lastIndexOf("\n", match.index) + 1, match.index - AROUND_MATCH);
      const to = Math.min(lineEnd < 0 ? block.length : lineEnd, pattern.lastIndex + AROUND_MATCH);
      if (matches++ === PAGE_LINES || Buffer.byteLength(output) + to - from > Math.min(maxBytes, PAGE_BYTES))
        return page(position + from, true);
      output += `${position + from}: ${wholeAtEnd(wholeAtStart(bytes.subarray(from, to))).toString()}\n`;
      pattern.lastIndex = Math.max(to, pattern.lastIndex);
    }
    if (isLast) return page(position + (isGrowing ? wholeLines : block.length), false);
    position += limit;
  }
  return page(position, false);
}

/** A negative offset counts from the end. */
export function startOf(log: OutputLog, offset: number): number {
  return Math.min(Math.max(offset < 0 ? log.end + offset : offset, log.start), log.end);
}

/** Matches the UTF-8 bytes of `text`, with each letter in either case. */
export function bytePattern(text: string): RegExp {
  const bytesOf = (form: string): string => Buffer.from(form).toString("hex").replace(/../g, "\\x$&");
  const formsOf = (character: string): string[] => [
    ...new Set([character, character.toLowerCase(), character.toUpperCase()]),
  ];
  return new RegExp(Array.from(text, (character) => `(?:${formsOf(character).map(bytesOf).join("|")})`).join(""), "g");
}
