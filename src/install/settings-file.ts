import fs from "node:fs";
import { dirname } from "node:path";
import { Fields } from "../agents/import/fields.js";
import { parseSettings, type Source, type Syntax, syntaxOf } from "../agents/import/source.js";
import { readSavedText } from "../config/saved-text.js";
import { messageOf, UsageError } from "../errors.js";
import { realPathOrSame } from "../platform/real-path.js";
import { isRecord } from "../protocol/members.js";
import { decodeFile, encodeFile, type TextFile } from "../builtin/disk/encoding.js";
import { type Editor, type Excerpt, nested, type SettingPath } from "./formats/editor.js";
import { jsoncEditor } from "./formats/jsonc.js";
import { tomlEditor } from "./formats/toml.js";
import { yamlEditor } from "./formats/yaml.js";
import { isSameValue, valueAt, withValueAt } from "./values.js";

const EDITORS: Record<Syntax, Editor> = { json: jsoncEditor, toml: tomlEditor, yaml: yamlEditor };

/** A settings file that is edited in memory. Each edit is parsed again, and refused unless it changed just its own value. */
export class SettingsFile {
  /** Where a link leads, since a dotfile that is a link must stay one. */
  readonly realPath: string;
  /** Both are absent for a file that does not exist yet. */
  readonly stats: fs.Stats | undefined;
  readonly originalBytes: Buffer | undefined;
  readonly originalText: string;
  /** Whether to take away others' access to it. */
  becomesPrivate = false;
  readonly #syntax: Syntax;
  readonly #format: TextFile;
  readonly #lineEnding: string;
  #text = "";
  #data: unknown;
  #isDeleted = false;

  constructor(
    readonly path: string,
    syntax?: Syntax,
  ) {
    this.realPath = realPathOrSame(path);
    ({ stats: this.stats, bytes: this.originalBytes } = read(path));
    this.#format = decode(path, this.originalBytes ?? Buffer.alloc(0));
    const { text, endsLinesWithCr } = this.#format;
    // A file with mixed line endings is edited as it is.
    this.#lineEnding = endsLinesWithCr ? "\r" : text.includes("\r\n") && !/(?<!\r)\n/.test(text) ? "\r\n" : "\n";
    this.originalText = text.replaceAll(this.#lineEnding, "\n");
    this.#syntax = syntax ?? syntaxOf(path, text);
    this.text = this.originalText;
  }

  get text(): string {
    return this.#text;
  }

  set text(text: string) {
    this.#data = parseSettings(text, this.path, this.#syntax) ?? {};
    this.#text = text;
    if (!isRecord(this.#data)) throw new UsageError(`${this.path} must hold an object of settings.`);
  }

  /** What to write, or undefined to delete the file. */
  get bytes(): Buffer | undefined {
    return this.#isDeleted ? undefined : encodeFile(this.#format, this.#text.replaceAll("\n", this.#lineEnding));
  }

  get isChanged(): boolean {
    return this.#text !== this.originalText;
  }

  /** A file is replaced by a rename, which needs its folder too. */
  get isWritable(): boolean {
    try {
      if (this.stats)
        for (const place of [this.realPath, dirname(this.realPath)]) fs.accessSync(place, fs.constants.W_OK);
      return true;
    } catch {
      return false;
    }
  }

  get source(): Source {
    return { file: this.path, syntax: this.#syntax, top: new Fields(this.#data, `${this.path}: `) };
  }

  get(path: SettingPath): unknown {
    return valueAt(this.#data, path);
  }

  /** How many of a path's first keys lead to a value. */
  depthOf(path: SettingPath): number {
    const missing = path.findIndex((_, index) => this.get(path.slice(0, index + 1)) === undefined);
    return missing < 0 ? path.length : missing;
  }

  /** Makes the missing objects above the value too. The excerpt is used where it fits. */
  set(path: SettingPath, value: unknown, excerpt?: Partial<Excerpt>): void {
    const depth = this.depthOf(path);
    const existing = path.slice(0, depth);
    const above = this.get(existing);
    const editor = EDITORS[this.#syntax];
    if (depth === path.length || above === null) {
      return this.#edit(path, value, (text) => editor.replace(text, existing, nested(path.slice(depth), value)));
    }
    const wantsList = typeof path[depth] === "number";
    if (wantsList ? !Array.isArray(above) : !isRecord(above)) {
      throw new UsageError(`${this.path}: ${existing.join(".")} must be ${wantsList ? "a list" : "an object"}.`);
    }
    const insert = (text: string, how?: Partial<Excerpt>): string =>
      editor.insert(text, path.slice(0, depth + 1), nested(path.slice(depth + 1), value), how);
    try {
      this.#edit(path, value, (text) => insert(text, excerpt));
    } catch (error) {
      if (excerpt === undefined) throw error;
      this.#edit(path, value, insert);
    }
  }

  remove(path: SettingPath): void {
    if (this.get(path) !== undefined) this.#edit(path, undefined, (text) => EDITORS[this.#syntax].remove(text, path));
  }

  /** The place of an item in the list at a path, or -1. */
  indexOf(path: SettingPath, item: unknown): number {
    const list = this.get(path);
    return Array.isArray(list) ? list.findIndex((each) => isSameValue(each, item)) : -1;
  }

  /** Adds an item to a list that lacks it. */
  add(path: SettingPath, item: unknown): void {
    const list = this.get(path);
    if (this.indexOf(path, item) < 0) this.set([...path, Array.isArray(list) ? list.length : 0], item);
  }

  removeItem(path: SettingPath, item: unknown): void {
    const index = this.indexOf(path, item);
    if (index >= 0) this.remove([...path, index]);
  }

  excerpt(path: SettingPath): Excerpt {
    return this.#attempt(path, () => EDITORS[this.#syntax].excerpt(this.#text, path));
  }

  /** Goes back to an earlier copy of the file, or to there being none. */
  revert(copy: string | undefined): void {
    this.#isDeleted = copy === undefined;
    this.text = copy === undefined ? "" : new SettingsFile(copy, this.#syntax).originalText;
  }

  #edit(path: SettingPath, value: unknown, change: (text: string) => string): void {
    this.#attempt(path, () => {
      const text = change(this.#text);
      const data = parseSettings(text, this.path, this.#syntax) ?? {};
      if (!isSameValue(data, withValueAt(this.#data, path, value))) throw new Error("other settings depend on it");
      [this.#text, this.#data] = [text, data];
    });
  }

  #attempt<T>(path: SettingPath, work: () => T): T {
    try {
      return work();
    } catch (error) {
      throw new UsageError(
        `${this.path}: ${path.join(".")} cannot be changed on its own, as happens when a YAML anchor or alias ties it to other settings. Write it out in full.`,
        { cause: error },
      );
    }
  }
}

function read(file: string): { stats?: fs.Stats; bytes?: Buffer } {
  try {
    const stats = fs.statSync(file, { throwIfNoEntry: false });
    // This refuses what is too large, or no regular file.
    if (stats) readSavedText(file);
    return { stats, bytes: stats && fs.readFileSync(file) };
  } catch (error) {
    throw error instanceof UsageError ? error : new UsageError(`Cannot read ${file}: ${messageOf(error)}.`);
  }
}

function decode(file: string, bytes: Buffer): TextFile {
  const refusal = new UsageError(`${file} is not UTF-8 text. Save it as UTF-8.`);
  let decoded: TextFile;
  try {
    decoded = decodeFile(file, bytes);
  } catch {
    throw refusal;
  }
  if (!decoded.isValid) throw refusal;
  return decoded;
}
