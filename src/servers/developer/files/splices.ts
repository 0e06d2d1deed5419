import { Failure } from "../../../errors.js";
import { encodeFile, endingNear, requireEncodable, type TextFile, withEnding } from "../../disk/encoding.js";

/** Puts `text` in place of the characters from `start` up to `end`, which count in the file as it was read. */
export interface Splice {
  readonly start: number;
  readonly end: number;
  readonly text: string;
  /** It is whole lines, each with its ending, though the file's last line may have none. */
  readonly isLines?: boolean;
}

export function applySplices(file: TextFile, splices: readonly Splice[]): Buffer {
  return encodeFile(file, splicedText(file, splices));
}

export function splicedText(file: TextFile, splices: readonly Splice[]): string {
  const { text: original, encoding } = file;
  // An unfinished last line is given an ending while lines are edited there, and the new last line then loses its own.
  const isUnfinished = original !== "" && !original.endsWith(terminatorOf(file));
  const borrows = isUnfinished && splices.some(({ end, isLines }) => isLines && end === original.length);
  const source = borrows ? original + endingNear(file, original.length) : original;
  const place = (index: number, { isLines }: Splice): number =>
    isLines && index === original.length ? source.length : index;
  const parts: string[] = [];
  let done = 0;
  for (const splice of splices.toSorted((a, b) => place(a.start, a) - place(b.start, b) || a.end - b.end)) {
    const [start, end] = [place(splice.start, splice), place(splice.end, splice)];
    if (start < done) {
      const [line] = lineNumbersAt(file, [splice.start]);
      throw new Failure("invalid_arguments", `Two edits overlap at line ${line}. Make them one edit.`);
    }
    if (splitsCharacter(source, start) || splitsCharacter(source, end)) {
      throw new Failure("invalid_arguments", "The match begins or ends in the middle of a character.");
    }
    requireEncodable(splice.text, encoding, source.slice(start, end));
    parts.push(source.slice(done, start), splice.text);
    done = end;
  }
  const result = parts.join("") + source.slice(done);
  return borrows ? result.slice(0, result.endsWith("\r\n") ? -2 : -1) : result;
}

/** Inserts whole lines after a line: 0 is the top, and -1 the end. */
export function insertion(file: TextFile, afterLine: number, content: string): Splice {
  const at = afterLine === -1 ? file.text.length : endOfLine(file, afterLine);
  return { start: at, end: at, text: asLines(file, content, Math.max(0, at - 1)), isLines: true };
}

/** Replaces a range of lines. Empty content deletes them. */
export function lineReplacement(file: TextFile, startLine: number, endLine: number, content: string): Splice {
  if (endLine < startLine) throw new Failure("invalid_arguments", "endLine must not be less than startLine.");
  const [end, start] = [endOfLine(file, endLine), endOfLine(file, startLine - 1)];
  return { start, end, text: content === "" ? "" : asLines(file, content, start), isLines: true };
}

/** The line of each index, which must ascend. */
export function lineNumbersAt(file: TextFile, indexes: readonly number[]): number[] {
  const terminator = terminatorOf(file);
  let line = 1;
  let next = file.text.indexOf(terminator);
  return indexes.map((index) => {
    for (; next >= 0 && next < index; line++) next = file.text.indexOf(terminator, next + 1);
    return line;
  });
}

export function pastTheEnd(line: number, totalLines: number): Failure {
  return new Failure(
    "invalid_arguments",
    `Line ${line} is past the end: the file has ${counted(totalLines, "line")}.`,
    {
      totalLines,
    },
  );
}

export function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}

/** The index just past a line's ending. */
function endOfLine(file: TextFile, line: number): number {
  const { text } = file;
  let index = 0;
  for (let passed = 0; passed < line; passed++) {
    if (index === text.length) throw pastTheEnd(line, passed);
    index = text.indexOf(terminatorOf(file), index) + 1 || text.length;
  }
  return index;
}

function asLines(file: TextFile, content: string, near: number): string {
  const isFinished = content.endsWith("\n") || content.endsWith(terminatorOf(file));
  return withEnding(isFinished ? content : `${content}\n`, endingNear(file, near));
}

function terminatorOf(file: TextFile): string {
  return file.endsLinesWithCr ? "\r" : "\n";
}

function splitsCharacter(text: string, index: number): boolean {
  return (text.codePointAt(index - 1) ?? 0) > 0xffff;
}
