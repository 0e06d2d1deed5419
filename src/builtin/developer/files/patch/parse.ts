// Reads a patch, in Codex's envelope or as a unified diff. Models miscount lines, so counts only settle what is in doubt.
import { Failure } from "../../../../errors.js";

export interface HunkLine {
  readonly kind: " " | "-" | "+";
  /** Without its LF, and with any CR before that. */
  readonly text: string;
  /** The patch says that no line ending follows. */
  isUnfinished?: true;
}

export interface Hunk {
  readonly header: string;
  /** Lines that come before the hunk, such as those of its class and its function. */
  readonly anchors: string[];
  /** In a unified diff, text after @@ is an anchor only if the file has such a line. */
  readonly mayHaveRemark: boolean;
  /** How many of the file's lines come before it, if the patch says. */
  readonly position: number | undefined;
  readonly lines: HunkLine[];
  atEnd?: true;
}

/** A file that is added has no `from`, and one that is deleted has no `to`. */
export interface FilePatch {
  from: string | undefined;
  to: string | undefined;
  readonly hunks: Hunk[];
  isCopy?: true;
  isExecutable?: boolean;
}

const ENVELOPE = /^\*\*\* (?:(?:Begin|End) Patch\s*$|(Add File|Update File|Delete File|Move to): *(\S.*))/s;
const RANGES = /^@@ -(\d{1,9})(?:,(\d{1,9}))? \+\d+(?:,(\d{1,9}))? @@/;
const GIT_HEADER = /^(rename from|rename to|copy from|copy to|new file mode|deleted file mode|old mode|new mode) (.+)/s;
/** What diff programs, Markdown and here-documents put around the files of a patch. */
const FRAMING = /^(?:```|EOF\s*$|diff |Index: |===|index |(?:dis)?similarity index |\*\*\* End Patch)/;
const ESCAPES: Partial<Record<string, string>> = { a: "\x07", b: "\b", t: "\t", n: "\n", v: "\v", f: "\f", r: "\r" };

export function parsePatch(text: string): FilePatch[] {
  return new PatchReader(text).read();
}

class PatchReader {
  readonly #lines: string[];
  readonly #files: FilePatch[] = [];
  #index = 0;
  #file: FilePatch | undefined;
  #hunk: Hunk | undefined;
  /** The lines that the hunk's header still expects on each side. */
  #expected = { old: NaN, new: NaN };
  /** An empty line stands for an empty line of the file, unless it is at a hunk's end. */
  #emptyLines = 0;
  /** The current file began with `diff --git`, and its `---` line has not come yet. */
  #isInGitHeader = false;

  constructor(text: string) {
    this.#lines = text.replace(/^\s+(?=\*\*\* )/, "").split("\n");
  }

  read(): FilePatch[] {
    for (; !this.#startsPatch(); this.#index++) {
      if (this.#line.startsWith("@@") || this.#index >= this.#lines.length) throw noHeader();
    }
    // If the patch's own lines end in CRLF, one CR on each line is the patch's and not the file's.
    if (this.#line.endsWith("\r"))
      for (const [at, line] of this.#lines.entries()) this.#lines[at] = line.replace(/\r$/, "");
    const isEnvelope = ENVELOPE.test(this.#line);
    for (; this.#index < this.#lines.length; this.#index++) {
      if (isEnvelope) this.#readEnvelopeLine(this.#line);
      else this.#readDiffLine(this.#line);
    }
    if (this.#files.length === 0) throw noHeader();
    for (const file of this.#files) check(file);
    return this.#files;
  }

  get #line(): string {
    return this.#peek(0);
  }

  #peek(ahead: number): string {
    return this.#lines[this.#index + ahead] ?? "";
  }

  #startsPatch(): boolean {
    return ENVELOPE.test(this.#line) || this.#line.startsWith("diff --git ") || this.#startsNames();
  }

  #startsNames(): boolean {
    return this.#line.startsWith("--- ") && this.#peek(1).startsWith("+++ ");
  }

  #readEnvelopeLine(line: string): void {
    const [marker, action, given] = ENVELOPE.exec(line) ?? [];
    const name = given?.trimEnd();
    const file = this.#file;
    if (action === "Move to") {
      if (!file?.from || !file.to) throw this.#fault("must follow '*** Update File:'");
      file.to = name;
    } else if (action)
      this.#begin(action === "Add File" ? undefined : name, action === "Delete File" ? undefined : name);
    else if (marker) this.#file = this.#hunk = undefined;
    else if (!file) {
      if (/^[-+@]|^\s*\*\*\* /.test(line)) throw this.#fault("belongs to no file");
    } else if (line.trimEnd() === "*** End of File" && this.#hunk) this.#hunk.atEnd = true;
    else if (line.startsWith("@@")) this.#beginHunk(file, line, true);
    // Models mix the two forms, and name the file a second time.
    else if (!this.#hunk && this.#startsNames() && this.#peek(2).startsWith("@@")) this.#index++;
    // Models run the closing marker into their last added line, and it must not end up in the file.
    else if (/^\+.*\*\*\* End Patch\s*$/.test(line) && !this.#lines.some((each) => each.startsWith("*** End Patch")))
      throw this.#fault("holds '*** End Patch', which must be on a line of its own, with no +");
    else {
      // The first hunk of a file needs no header.
      if (!this.#hunk && line !== "") this.#beginHunk(file, "@@", true);
      this.#addLine(line);
    }
  }

  #readDiffLine(line: string): void {
    const file = this.#file;
    const { old, new: added } = this.#expected;
    // In a diff with no context, changing "-- " to "++ " at a hunk's end looks just like the start of another file.
    const endsHunk = old === 1 && added === 1 && this.#hunk?.lines.every(({ kind }) => kind === "-");
    if (line.startsWith("diff --git ")) {
      const name = nameInGitHeader(line.slice("diff --git ".length));
      this.#begin(name, name);
      this.#isInGitHeader = true;
    } else if (this.#startsNames() && (!this.#hunk || (this.#peek(2).startsWith("@@") && !endsHunk))) this.#readNames();
    else if (!file) return;
    else if (line.startsWith("@@")) this.#beginHunk(file, line, false);
    else if (this.#isInGitHeader && GIT_HEADER.test(line)) this.#readGitHeader(file, line);
    else if (/^(?:GIT binary patch|Binary files )/.test(line)) {
      if (!this.#isInGitHeader || file.to !== undefined) throw this.#fault("changes a binary file. Use git apply");
      this.#file = undefined;
    } else if (line === "-- " && old === 0 && added === 0 && !/^[-+@ ]/.test(this.#peek(1)))
      this.#file = this.#hunk = undefined;
    else if (/^index \S+ 1[26]0000/.test(line)) throw this.#fault("changes a link or a submodule. Use git apply");
    else if (FRAMING.test(line)) this.#hunk = undefined;
    else this.#addLine(line);
  }

  #readGitHeader(file: FilePatch, line: string): void {
    const [, key = "", value = ""] = GIT_HEADER.exec(line) ?? [];
    if (key.endsWith(" from")) file.from = unquoted(value);
    else if (key.endsWith(" to")) file.to = unquoted(value);
    else if (key === "deleted file mode") {
      file.to = undefined;
      // What a link held is not in the file that it leads to, so its hunk cannot be checked.
      if (value === "120000") this.#file = undefined;
      return;
    } else if (!/^100\d{3}$/.test(value)) throw this.#fault("changes a link or a submodule. Use git apply");
    else if (key.startsWith("new")) file.isExecutable = (Number.parseInt(value, 8) & 0o100) !== 0;
    if (key === "new file mode") file.from = undefined;
    if (key === "copy from") file.isCopy = true;
  }

  #readNames(): void {
    const [from, to] = [nameAfter(this.#line), nameAfter(this.#peek(1))];
    const file = this.#isInGitHeader ? this.#files.at(-1) : undefined;
    const agrees = (known: string | undefined, name: string | undefined): boolean =>
      name === undefined || (known !== undefined && name.endsWith(known));
    if (file && agrees(file.from, from) && agrees(file.to, to)) {
      [file.from, file.to] = [from && file.from, to && file.to];
    } else {
      const isPrefixed = (from?.startsWith("a/") ?? true) && (to?.startsWith("b/") ?? true);
      if (!isPrefixed && from !== undefined && to !== undefined && from !== to)
        throw this.#fault("and the next name different files. To move one, write a/OLD and b/NEW");
      // A git header that told nothing is no file of its own.
      if (file && file.from === file.to && file.isExecutable === undefined) this.#files.pop();
      this.#begin(from?.slice(isPrefixed ? 2 : 0), to?.slice(isPrefixed ? 2 : 0));
    }
    // `diff -N` dates a missing file at the epoch.
    const isGone = Date.parse(this.#peek(1).split("\t")[1] ?? "") === 0 && this.#peek(2).includes(" +0,0 @@");
    if (isGone && this.#file) this.#file.to = undefined;
    this.#isInGitHeader = false;
    this.#index++;
  }

  #begin(from: string | undefined, to: string | undefined): void {
    this.#file = { from, to, hunks: [] };
    this.#files.push(this.#file);
    this.#hunk = undefined;
  }

  #beginHunk(file: FilePatch, header: string, isEnvelope: boolean): void {
    const [, start, old = "1", added = "1"] = RANGES.exec(header) ?? [];
    // Headers in a row, such as a class's and then a method's, belong to one hunk.
    const anchors = this.#hunk?.lines.length === 0 ? (file.hunks.pop()?.anchors ?? []) : [];
    const anchor = header
      .slice(2)
      .replace(/@@\s*$/, "")
      .trim();
    if (start === undefined && /[^.]/.test(anchor)) anchors.push(anchor);
    const position = start === undefined ? undefined : Math.max(0, Number(start) - (old === "0" ? 0 : 1));
    this.#hunk = { header, anchors, mayHaveRemark: !isEnvelope, position, lines: [] };
    this.#expected = start === undefined ? { old: NaN, new: NaN } : { old: Number(old), new: Number(added) };
    this.#emptyLines = 0;
    this.#isInGitHeader = false;
    file.hunks.push(this.#hunk);
  }

  #addLine(line: string): void {
    const kind = line === "" ? " " : line[0];
    if (kind === " " || kind === "-") this.#expected.old--;
    if (kind === " " || kind === "+") this.#expected.new--;
    if (line === "") {
      this.#emptyLines++;
      return;
    }
    if (!this.#hunk) throw this.#fault("is outside any hunk. A hunk starts with @@");
    const { lines } = this.#hunk;
    const isNew = this.#file?.from === undefined;
    for (; this.#emptyLines > 0; this.#emptyLines--) lines.push({ kind: isNew ? "+" : " ", text: "" });
    const last = lines.at(-1);
    if (line.startsWith("\\ ") && last) last.isUnfinished = this.#hunk.atEnd = true;
    else if (kind !== "+" && (isNew || (kind !== " " && kind !== "-")))
      throw this.#fault(isNew ? "is in a new file, and must start with +" : "must start with a space, - or +");
    else if (kind !== "-" && lines.findLast((each) => each.kind !== "-")?.isUnfinished && last?.kind !== " ")
      throw this.#fault("comes after the file's last line");
    else lines.push({ kind, text: line.slice(1) });
  }

  #fault(what: string): Failure {
    return invalid(`Line ${this.#index + 1} of the patch (${JSON.stringify(this.#line.slice(0, 80))}) ${what}.`);
  }
}

function check({ from, to, hunks, isExecutable }: FilePatch): void {
  if (from === "" || to === "" || (from ?? to) === undefined) throw invalid("A file of the patch has no name.");
  const changesLines = hunks.some(({ lines }) => lines.some(({ kind }) => kind !== " "));
  if (from === to && !changesLines && isExecutable === undefined)
    throw invalid(`The patch has no line with + or - for ${to}.`);
}

function invalid(problem: string): Failure {
  return new Failure("invalid_arguments", `${problem} Nothing was changed.`);
}

function noHeader(): Failure {
  return invalid("Start each file with '*** Update File: PATH', or with '--- a/PATH' and '+++ b/PATH'.");
}

/** The name on a `---` or `+++` line, which a tab and a time may follow. */
function nameAfter(line: string): string | undefined {
  const name = unquoted(line.slice(4).split("\t")[0]?.trim() ?? "");
  return name === "/dev/null" ? undefined : name;
}

/** The name that `a/NAME b/NAME` gives twice. The names of a moved file follow on lines of their own. */
function nameInGitHeader(names: string): string | undefined {
  const middle = (names.length - 1) / 2;
  const [from, to] = [unquoted(names.slice(0, middle)), unquoted(names.slice(middle + 1))];
  if (from === to) return to;
  return /^\w\//.test(from) && from.slice(1) === to.slice(1) ? to.slice(2) : undefined;
}

/** Git writes an unusual name as a C string of its bytes. */
function unquoted(name: string): string {
  if (!/^".*"$/s.test(name)) return name;
  const bytes = Buffer.from(name.slice(1, -1))
    .toString("latin1")
    .replace(/\\(?:([0-3][0-7]{2})|(.))/gs, (_all, octal: string | undefined, letter: string) =>
      octal ? String.fromCharCode(Number.parseInt(octal, 8)) : (ESCAPES[letter] ?? letter),
    );
  return Buffer.from(bytes, "latin1").toString();
}
