import { UsageError } from "../../errors.js";
import { escapeReferences, referenceTo } from "../../config/expand.js";

/** How a tool marks a placeholder in its file. */
export interface Dialect {
  /** Matches each placeholder, and captures its content in the first or second group. */
  readonly marks: RegExp;
  /** workgate's placeholder for the same value, or undefined where the tool leaves the text alone. */
  translate(content: string): string | undefined;
}

export const LITERAL: Dialect = { marks: /(?!)/g, translate: () => undefined };

/** `${NAME}`, `${NAME:-default}` and `$NAME`. */
export const SHELL_LIKE: Dialect = { marks: /\$\{([^}]+)\}|\$([A-Za-z_]\w*)/g, translate: variable };

/** Translates `NAME` or `NAME:-default`. */
export function variable(content: string): string | undefined {
  const [, name, fallback = ""] = /^([A-Za-z_]\w*)(:-.*)?$/.exec(content) ?? [];
  return name && `${referenceTo(name).slice(0, -1)}${fallback}}`;
}

/** Rewrites a value so that it means to us what it meant to the tool. */
export function translate(text: string, dialect: Dialect, note: (text: string) => void): string {
  const literal = (part: string): string => {
    if (part.includes("${")) note("a ${ that was only text is kept as text, and so is written $${.");
    return escapeReferences(part);
  };
  let result = "";
  let end = 0;
  for (const match of text.matchAll(dialect.marks)) {
    const ours = dialect.translate(match[1] ?? match[2] ?? "");
    if (ours === undefined) continue;
    result += literal(text.slice(end, match.index));
    if (result.endsWith("$") && ours.startsWith("${")) throw new UsageError("it has a $ right before a variable.");
    result += ours;
    end = match.index + match[0].length;
  }
  if (/^~(\/|$)/.test(text)) note("a value begins with ~, which now stands for your home directory.");
  return result + literal(text.slice(end));
}
