// Finds where a patch's hunks belong in a file. Only removed lines are replaced, so context keeps its bytes.
import { Failure } from "../../../../errors.js";
import { endingNear, type TextFile } from "../../../disk/encoding.js";
import { nearestText } from "../nearest.js";
import type { Splice } from "../splices.js";
import type { Hunk } from "./parse.js";

type Tidy = (line: string) => string;

const AS_WRITTEN: Tidy = (line) => line;
const WITHOUT_CR: Tidy = (line) => (line.endsWith("\r") ? line.slice(0, -1) : line);
/** Indentation always counts, since the added lines would otherwise come out at the wrong depth. */
const WITHOUT_TRAILING_SPACE: Tidy = (line) => line.trimEnd();

/** Git sees a byte-order mark and a lone CR as text. A patch that mentions either is applied to the file as git sees it. */
export function asPatchSeesIt(file: TextFile, hunks: readonly Hunk[]): TextFile {
  const seen = mentions(hunks, "\r") ? { ...file, endsLinesWithCr: false } : file;
  if (file.mark.length === 0 || !mentions(hunks, "\ufeff")) return seen;
  return { ...seen, text: `\ufeff${file.text}`, body: Buffer.concat([file.mark, file.body]), mark: Buffer.alloc(0) };
}

export function hunkSplices(file: TextFile, hunks: readonly Hunk[]): Splice[] {
  // A patch with a CR spells out its line endings. In any other, new lines end as their neighbours do.
  const spellsEndings = mentions(hunks, "\r");
  const spellsLastEnding = hunks.some(({ lines }) => lines.some(({ isUnfinished }) => isUnfinished));
  const finder = new HunkFinder(file, spellsEndings);
  return hunks.flatMap((hunk, index) => {
    const { line: first, note } = finder.find(hunk, index + 1);
    const splices: Splice[] = [];
    let line = first;
    let run: { from: number; added: Hunk["lines"] } | undefined;
    const endRun = (): void => {
      if (!run) return;
      const [start, end] = [finder.offsetOf(run.from), finder.offsetOf(line)];
      const ending = spellsEndings ? "\n" : endingNear(file, start < end ? start : Math.max(0, start - 1));
      const text = run.added.map((added) => added.text + (added.isUnfinished ? "" : ending)).join("");
      // Lines that follow an unfinished last line must not run on from it.
      const isLines = !spellsLastEnding || (start === file.text.length && !run.added.at(-1)?.isUnfinished);
      const runsOn = !isLines && start > 0 && start === file.text.length && !/[\r\n]/.test(file.text.at(-1) ?? "");
      splices.push({
        start,
        end,
        text: runsOn ? ending + text : text,
        isLines,
        note: splices.length === 0 ? note : "",
      });
      run = undefined;
    };
    for (const each of hunk.lines) {
      if (each.kind === " ") endRun();
      else run ??= { from: line, added: [] };
      if (each.kind === "+") run?.added.push(each);
      else line++;
    }
    endRun();
    return splices;
  });
}

function mentions(hunks: readonly Hunk[], character: string): boolean {
  return hunks.some(({ lines }) => lines.some(({ text }) => text.includes(character)));
}

/** Places the hunks of one file, in their order. Lines count from 0. */
class HunkFinder {
  readonly #lines: string[];
  readonly #offsets: number[] = [0];
  readonly #tidyings: readonly Tidy[];
  /** The line after the last hunk. */
  #reached = 0;
  /** How far the last hunk was from where the patch put it. */
  #drift = 0;
  /** The last hunk's line after @@, and its place by the patch's numbers. */
  #last = { anchor: NaN, position: NaN };

  constructor(
    private readonly file: TextFile,
    spellsEndings: boolean,
  ) {
    this.#lines = file.text.split(file.endsLinesWithCr ? "\r" : "\n");
    if (this.#lines.at(-1) === "") this.#lines.pop();
    for (const line of this.#lines) this.#offsets.push((this.#offsets.at(-1) ?? 0) + line.length + 1);
    this.#tidyings = [...(spellsEndings ? [AS_WRITTEN] : []), WITHOUT_CR, WITHOUT_TRAILING_SPACE];
  }

  offsetOf(line: number): number {
    return Math.min(this.#offsets[line] ?? Infinity, this.file.text.length);
  }

  /** The hunk's first line, and a note if it could also have meant another place. */
  find(hunk: Hunk, number: number): { line: number; note: string } {
    const name = `Hunk ${number}${hunk.header === "@@" ? "" : ` (${hunk.header.slice(0, 100)})`}`;
    const old = hunk.lines.filter(({ kind }) => kind !== "+").map(({ text }) => text);
    const anchors = hunk.anchors.filter(
      (text) => !hunk.mayHaveRemark || this.#lines.some((line) => line.trim() === text),
    );
    const anchor =
      anchors.length > 0
        ? anchors.reduce((after, text) => this.#findAnchor(text, after + 1, name), this.#reached - 1)
        : undefined;
    const expected = hunk.position === undefined ? undefined : hunk.position + this.#drift;
    const [line, rival] =
      old.length > 0
        ? this.#choose(old, hunk, anchor, expected)
        : [hunk.atEnd ? this.#lines.length : (expected ?? (anchor === undefined ? this.#lines.length : anchor + 1))];
    if (line === undefined) throw this.#noMatch(name, old);
    if (line > this.#lines.length)
      throw new Failure("no_match", `${name} is past the end: the file has ${this.#lines.length} lines.`);
    this.#reached = line + old.length;
    this.#last = { anchor: anchor ?? NaN, position: hunk.position ?? NaN };
    if (hunk.position !== undefined) this.#drift = line - hunk.position;
    return {
      line,
      note: rival === undefined ? "" : ` ${name} went to line ${line + 1}, and also fits line ${rival + 1}.`,
    };
  }

  /** The best place, and the next best if nothing in the patch tells them apart. */
  #choose(old: readonly string[], hunk: Hunk, anchor: number | undefined, expected: number | undefined): number[] {
    // Models repeat the line after @@ as context, and give the same such line for each hunk of a function.
    const first = anchor === undefined ? 0 : anchor - old.length + 1;
    const goesBack = anchor === undefined ? (hunk.position ?? NaN) < this.#last.position : anchor !== this.#last.anchor;
    const from = goesBack ? first : this.#reached;
    // Where the patch says which place it means, a space that the model left out must not send it to another.
    const isPlaced = (anchor ?? expected) !== undefined;
    const outOfOrder: number[][] = [];
    for (const tidy of this.#tidyings) {
      const wanted = old.map(tidy);
      const isSame = (line: string, text: string): boolean =>
        tidy(line) === text || (isPlaced && line.trimEnd() === text);
      const fits = (start: number): boolean =>
        (hunk.atEnd ? start + old.length === this.#lines.length : start + old.length <= this.#lines.length) &&
        wanted.every((text, index) => isSame(this.#lines[start + index] ?? "\n", text));
      if (expected !== undefined && expected >= 0 && fits(expected)) return [expected];
      const places: number[] = [];
      for (let start = Math.max(0, first); start < this.#lines.length; start++) if (fits(start)) places.push(start);
      const later = places.filter((start) => start >= from);
      if (expected !== undefined) later.sort((a, b) => Math.abs(a - expected) - Math.abs(b - expected));
      const [best] = later;
      if (best !== undefined)
        return anchor === undefined || best <= anchor ? later : [best, ...places.filter((start) => start < best)];
      // Models also give hunks out of order.
      outOfOrder.push(places);
    }
    const places = outOfOrder.find((found) => found.length > 0) ?? [];
    return places.length === 1 ? places : [];
  }

  #findAnchor(anchor: string, from: number, name: string): number {
    // "class User" means that class, even if "class UserList" comes first.
    const words = new RegExp(anchor.replace(/\W/g, "\\$&").replace(/^\b|\b$/g, "\\b"));
    const whole = [(line: string) => line.trim() === anchor, (line: string) => words.test(line)];
    for (const tests of [whole, [(line: string) => line.includes(anchor)]]) {
      for (const start of [from, 0]) {
        for (const test of tests) {
          const found = this.#lines.findIndex((line, index) => index >= start && test(line));
          if (found >= 0) return found;
        }
      }
    }
    throw this.#noMatch(`The line after @@ in ${name}`, [anchor]);
  }

  #noMatch(name: string, old: readonly string[]): Failure {
    const nearest = nearestText(this.#lines.map(WITHOUT_CR).join("\n"), old.map(WITHOUT_CR).join("\n"));
    const shown = nearest ? `The nearest text, at line ${nearest.line}, is:\n${nearest.text}` : "Read the file again.";
    return new Failure("no_match", `${name} does not match, so nothing was changed. ${shown}`, { nearest });
  }
}
