/** The keys that lead to a value in a settings file. A number is a place in a list. */
export type SettingPath = readonly (string | number)[];

export interface Span {
  readonly start: number;
  readonly end: number;
}

/** A value as its file spelled it, so that it can be put back with its comments. */
export interface Excerpt {
  readonly text: string;
  readonly comments: readonly string[];
  /** In JSONC, it goes before the first member that has one of these keys. */
  readonly followers?: readonly string[] | undefined;
}

/** Edits one syntax by cutting and inserting text, so that all the rest of a file stays as it was written. */
export interface Editor {
  /** Adds a value whose parent exists, as `excerpt.text` spells it. In JSONC, `excerpt.comments` go above it. */
  insert(text: string, path: SettingPath, value: unknown, excerpt?: Partial<Excerpt>): string;
  replace(text: string, path: SettingPath, value: unknown): string;
  remove(text: string, path: SettingPath): string;
  excerpt(text: string, path: SettingPath): Excerpt;
}

export function splice(text: string, { start, end }: Span, replacement = ""): string {
  return text.slice(0, start) + replacement + text.slice(end);
}

export function insertAt(text: string, offset: number, addition: string): string {
  return splice(text, { start: offset, end: offset }, addition);
}

/** The whole lines that a span touches, with the last one's line break. */
export function linesOf(text: string, { start, end }: Span): Span {
  const lineBreak = text.indexOf("\n", Math.max(start, end - 1));
  return { start: text.slice(0, start).lastIndexOf("\n") + 1, end: lineBreak < 0 ? text.length : lineBreak + 1 };
}

export function withFinalLineBreak(text: string): string {
  return text === "" || text.endsWith("\n") ? text : `${text}\n`;
}

/** `nested(["a", "b"], 1)` is `{ a: { b: 1 } }`. */
export function nested(path: SettingPath, value: unknown): unknown {
  return path.reduceRight((inner, key) => (typeof key === "number" ? [inner] : { [key]: inner }), value);
}
