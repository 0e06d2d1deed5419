import { Failure } from "../../../errors.js";
import { encode, endingNear, type TextFile, withEnding } from "../../disk/encoding.js";
import { splitsCharacter, type TextChange, withChanges } from "../../disk/text-file.js";

export interface Splice extends TextChange {
  /** It is whole lines, each with its ending, though the file's last line may have none. */
  readonly isLines?: boolean;
  /** A sentence that the caller should be told, after a space. */
  readonly note?: string;
}

/** The file's text and all of its bytes after the splices, which must ascend. */
export function applySplices(file: TextFile, splices: readonly Splice[]): { text: string; bytes: Buffer } {
  const { text: original, encoding } = file;
  // An unfinished last line is given an ending while lines are edited there, and the new last line then loses its own.
  const isUnfinished = original !== "" && !original.endsWith(terminatorOf(file));
  const addsEnding = isUnfinished && splices.some(({ end, isLines }) => isLines && end === original.length);
  const ending = addsEnding ? endingNear(file, original.length) : "";
  const source = addsEnding
    ? { ...file, text: original + ending, body: Buffer.concat([file.body, encode(ending, encoding)]) }
    : file;
  const changes = splices.map(({ start, end, text, isLines }) => {
    const moved = (index: number): number => (isLines && index === original.length ? source.text.length : index);
    return { start: moved(start), end: moved(end), text };
  });
  for (const [index, { start, end }] of changes.entries()) {
    if (start < (changes[index - 1]?.end ?? 0)) {
      const [line] = lineNumbersAt(file, [start]);
      throw new Failure("invalid_arguments", `Two edits overlap at line ${line}. Make them one edit.`);
    }
    if (splitsCharacter(original, start) || splitsCharacter(original, end)) {
      throw new Failure("invalid_arguments", "The match begins or ends in the middle of a character.");
    }
  }
  const { text, body } = withChanges(source, changes);
  const surplus = addsEnding ? text.slice(text.endsWith("\r\n") ? -2 : -1) : "";
  return {
    text: text.slice(0, text.length - surplus.length),
    bytes: Buffer.concat([file.mark, body.subarray(0, body.length - encode(surplus, encoding).length)]),
  };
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
  const message = `Line ${line} is past the end: the file has ${counted(totalLines, "line")}.`;
  return new Failure("invalid_arguments", message, { totalLines });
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
