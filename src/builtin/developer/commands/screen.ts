import { StringDecoder } from "node:string_decoder";
import { TERMINAL_SIZE } from "../../../platform/pseudo-terminal.js";

const ESCAPE = 0x1b;
/** A longer line is no progress line, so it is passed on in parts. */
const MAX_LINE_LENGTH = 4096;
const MAX_SEQUENCE_LENGTH = 2048;
/** A control sequence with its numbers and its letter, a title or a link, another escape, or a control character. */
const CONTROL =
  /\x1b\[([0-?]*)[ -/]*([@-~])|\x1b[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)|\x1b(?:[ -/]*[0-~])?|[\x07\b\r\n]/g;
const COLOUR = /\x1b\[[\d;:]*m/g;
const MORE_THAN_TEXT = /[\x1b\x07\b]|\r(?!\n)/;
const UNFINISHED_SEQUENCE = /\x1b(?:\[[0-?]*[ -/]*|[\]PX^_][^\x07\x1b\n]*\x1b?|[ -/]*)$/;

/**
 * Turns one stream into the text that a person would be left looking at: no colours, and only the last state of lines
 * that are redrawn. It holds back the lines that may still change. A terminal emulator would also wrap long lines, and
 * would be slow for the floods of plain text that pass through here untouched.
 */
export class Screen {
  readonly #decoder = new StringDecoder();
  #unfinished = "";
  #lines = [""];
  #row = 0;
  #column = 0;
  #saved = { row: 0, column: 0 };
  /** The part of the held lines that has been passed on all the same, as it stood then. */
  #shown = "";
  #wasReturn = false;
  #movesUp = false;
  /** A pseudo-terminal ends each line with CR LF. In a pipe, that is the text's own line ending, and stays. */
  isTty = false;

  constructor(private readonly emit: (chunk: Buffer) => void) {}

  /** What `show` would pass on now. */
  get unshown(): string {
    return this.#difference(this.#lines.join("\n"));
  }

  push(chunk: Buffer): void {
    const [from, to] = [chunk.indexOf("\n") + 1, chunk.lastIndexOf("\n") + 1];
    const isPlain = !this.isTty && !this.#movesUp && [ESCAPE, 0x07, 0x08, 0x0d].every((byte) => !chunk.includes(byte));
    if (!isPlain || from === to) return this.#interpret(chunk);
    this.#interpret(chunk.subarray(0, from));
    this.emit(chunk.subarray(from, to));
    this.#interpret(chunk.subarray(to));
  }

  /** Passes on the held lines, since someone is looking. If they are redrawn later, their new state follows. */
  show(): void {
    const text = this.#lines.join("\n");
    const added = this.#difference(text);
    this.#send(added);
    // A line that has only been wiped still stands in the output, and what replaces it must start a line of its own.
    if (added !== "") this.#shown = text;
  }

  /** Passes on all that is held, since the command has ended. */
  end(): void {
    this.#write(this.#decoder.end());
    this.#startAfresh();
    [this.#unfinished, this.#wasReturn, this.#movesUp] = ["", false, false];
  }

  #interpret(chunk: Buffer): void {
    const all = this.#unfinished + this.#decoder.write(chunk);
    this.#unfinished = UNFINISHED_SEQUENCE.exec(all.slice(-MAX_SEQUENCE_LENGTH))?.[0] ?? "";
    const text = all.slice(0, all.length - this.#unfinished.length).replace(COLOUR, "");
    const [from, to] = [text.indexOf("\n") + 1, text.lastIndexOf("\n") + 1];
    const wholeLines = text.slice(from, to);
    this.#draw(text.slice(0, from));
    if (from < to && this.#row === this.#lines.length - 1 && this.#line === "" && !MORE_THAN_TEXT.test(wholeLines)) {
      this.#lines = this.#lines.slice(0, -1).concat(wholeLines.split(this.isTty ? /\r?\n/ : "\n"));
      this.#row = this.#lines.length - 1;
    } else this.#draw(wholeLines);
    this.#draw(text.slice(to));
    this.#release(this.#row + 1 - (this.isTty || this.#movesUp ? TERMINAL_SIZE.rows : 1));
  }

  #draw(text: string): void {
    let from = 0;
    for (const { 0: control, 1: numbers = "", 2: letter, index } of text.matchAll(CONTROL)) {
      this.#write(text.slice(from, index));
      from = index + control.length;
      this.#obey(letter === undefined ? control : letter, numbers);
      this.#wasReturn = control === "\r";
    }
    this.#write(text.slice(from));
  }

  #write(text: string): void {
    if (text === "") return;
    const line = this.#line;
    const column = this.#column;
    this.#line =
      column === line.length
        ? line + text
        : line.slice(0, column).padEnd(column) + text + line.slice(column + text.length);
    this.#column += text.length;
    this.#wasReturn = false;
    if (this.#column > MAX_LINE_LENGTH) this.#startAfresh();
  }

  #obey(control: string, numbers: string): void {
    const [first = 0, second = 0] = numbers
      .split(";", 2)
      .map((number) => Math.min(Number(number) || 0, TERMINAL_SIZE.columns));
    const count = Math.max(first, 1);
    switch (control) {
      case "\n":
        if (this.#wasReturn && !this.isTty) this.#line += "\r";
        return this.#moveTo(this.#row + 1, 0);
      case "\r":
        return this.#moveTo(this.#row, 0);
      case "\b":
      case "D":
        return this.#moveTo(this.#row, this.#column - count);
      case "C":
        return this.#moveTo(this.#row, Math.min(this.#column + count, MAX_LINE_LENGTH));
      case "G":
        return this.#moveTo(this.#row, count - 1);
      case "A":
      case "F":
        this.#movesUp = true;
        return this.#moveTo(this.#row - count, control === "A" ? this.#column : 0);
      case "B":
      case "E":
        return this.#moveTo(Math.min(this.#row + count, this.#lines.length), control === "B" ? this.#column : 0);
      case "H":
      case "f":
        if (count === 1 && second <= 1) return this.#clear();
        return this.#moveTo(Math.min(count, TERMINAL_SIZE.rows) - 1, second - 1);
      case "\x1b7":
      case "s":
        this.#saved = { row: this.#row, column: this.#column };
        return;
      case "\x1b8":
      case "u":
        return numbers === "" ? this.#moveTo(Math.min(this.#saved.row, this.#row), this.#saved.column) : undefined;
      case "K":
        this.#line =
          first === 0
            ? this.#line.slice(0, this.#column)
            : first === 1
              ? this.#line.slice(this.#column).padStart(this.#line.length)
              : "";
        return;
      case "J":
        if (first > 0) return this.#clear();
        this.#line = this.#line.slice(0, this.#column);
        this.#lines.length = this.#row + 1;
        return;
      case "\x1bc":
        return this.#clear();
    }
  }

  get #line(): string {
    return this.#lines[this.#row] ?? "";
  }

  set #line(text: string) {
    this.#lines[this.#row] = text;
  }

  #moveTo(row: number, column: number): void {
    [this.#row, this.#column] = [Math.max(0, row), Math.max(0, column)];
    while (this.#lines.length <= this.#row) this.#lines.push("");
  }

  /** What a program clears away is kept, as a person could scroll back to it. */
  #clear(): void {
    if (this.#lines.at(-1) !== "") this.#lines.push("");
    this.#startAfresh();
  }

  #startAfresh(): void {
    this.show();
    [this.#lines, this.#shown, this.#row, this.#column] = [[""], "", 0, 0];
  }

  /** Passes on the top lines for good. */
  #release(count: number): void {
    if (count <= 0) return;
    const text = `${this.#lines.splice(0, count).join("\n")}\n`;
    this.#row -= count;
    this.#saved.row -= count;
    this.#send(this.#difference(text));
    this.#shown = this.#shown.startsWith(text) ? this.#shown.slice(text.length) : "";
  }

  /** What `text` adds to what has been shown, or else all of it from the first line that differs. */
  #difference(text: string): string {
    const shown = this.#shown;
    const isWhole = text === "" || text.endsWith("\n");
    if (text.startsWith(shown) || (isWhole && shown.startsWith(text))) return text.slice(shown.length);
    let same = 0;
    while (text[same] === shown[same]) same++;
    const lineStart = same === 0 ? 0 : text.lastIndexOf("\n", same - 1) + 1;
    return (shown.endsWith("\n") ? "" : "\n") + text.slice(lineStart);
  }

  #send(text: string): void {
    if (text !== "") this.emit(Buffer.from(text));
  }
}
