// Reads a text file whole, and changes parts of it while every other byte stays.
import { Failure } from "../../errors.js";
import {
  decode,
  decodeFile,
  encode,
  invalidBytesFailure,
  isUtf16,
  refuseSubstitutes,
  type TextFile,
  UTF_8,
} from "./encoding.js";
import { pathFailure } from "./io-failure.js";
import { type OpenFile } from "./open.js";

/** An edit holds the file in memory a few times over. */
export const MAX_EDITED_BYTES = 64 << 20;
const MAX_CHARACTER_BYTES = 4;

/** Puts `text` in place of the characters from `start` up to `end`, which count in the file as it was read. */
export interface TextChange {
  readonly start: number;
  readonly end: number;
  readonly text: string;
}

export function readWhole(file: OpenFile): Promise<Buffer> {
  if (file.stats.size <= MAX_EDITED_BYTES) return file.read(0, file.stats.size);
  throw pathFailure("too_large", file.real, "is over 64 MiB, too large to change here. Use a command such as sed");
}

export async function readText(file: OpenFile): Promise<TextFile> {
  return decodeFile(file.real, await readWhole(file));
}

/** The file's text and body after changes, which must be in order and must not overlap. */
export function withChanges(file: TextFile, changes: readonly TextChange[]): Pick<TextFile, "text" | "body"> {
  const { encoding } = file;
  const untouched = changes.map(({ start, text }, at) => file.text.slice(changes[at - 1]?.end ?? 0, start) + text);
  const text = untouched.join("") + file.text.slice(changes.at(-1)?.end ?? 0);
  if (file.isValid && (encoding === UTF_8 || isUtf16(encoding))) return { text, body: encode(text, encoding) };

  // This text may not encode back to the bytes that it came from, so those are copied.
  const offsetOf = byteOffsets(file);
  const parts: Buffer[] = [];
  let done = 0;
  for (const change of changes.map((whole) => narrowed(file.text, whole))) {
    refuseSubstitutes(change.text, file);
    parts.push(file.body.subarray(done, offsetOf(change.start)), encode(change.text, encoding));
    done = offsetOf(change.end);
  }
  const body = Buffer.concat([...parts, file.body.subarray(done)]);
  if (decode(body, encoding) === text) return { text, body };
  if (!file.isValid) throw invalidBytesFailure(encoding, "they would join with the text beside them");
  throw new Failure("invalid_arguments", `Nothing was changed: ${encoding.name} cannot hold this edit. Use a command.`);
}

/** Leaves out what the old and the new text share at each end, so that a U+FFFD there keeps the bytes that it stands for. */
function narrowed(original: string, { start, end, text }: TextChange): TextChange {
  const room = Math.min(end - start, text.length);
  let [head, tail] = [0, 0];
  while (head < room && original[start + head] === text[head]) head++;
  if (head > 0 && splitsCharacter(text, head)) head--;
  while (tail < room - head && original[end - tail - 1] === text[text.length - tail - 1]) tail++;
  if (tail > 0 && splitsCharacter(text, text.length - tail)) tail--;
  return { start: start + head, end: end - tail, text: text.slice(head, text.length - tail) };
}

export function splitsCharacter(text: string, index: number): boolean {
  return (text.codePointAt(index - 1) ?? 0) > 0xffff;
}

/** Maps ascending indexes in the text to offsets in the body. */
function byteOffsets({ text, body, encoding }: TextFile): (index: number) => number {
  if (isUtf16(encoding)) return (index) => Math.min(2 * index, body.length);
  let [reached, offset] = [0, 0];
  return (index) => {
    // In all of these encodings the byte 0x0A is a line break and nothing else, so whole lines need no decoding.
    const passed = text.slice(reached, index);
    for (let at = passed.indexOf("\n"); at >= 0; at = passed.indexOf("\n", at + 1))
      offset = body.indexOf(0x0a, offset) + 1;
    // Bisect for the most bytes that decode to no more than the rest of the characters.
    const count = passed.length - passed.lastIndexOf("\n") - 1;
    let [low, high] = [offset + count, Math.min(body.length, offset + MAX_CHARACTER_BYTES * count)];
    while (low < high) {
      const middle = Math.ceil((low + high) / 2);
      if (decode(body.subarray(offset, middle), encoding).length <= count) low = middle;
      else high = middle - 1;
    }
    [reached, offset] = [index, low];
    return offset;
  };
}
