import type { Word, WordPart } from "unbash";
import { expandHome } from "../../platform/paths.js";

/** One word of a command, as far as it is known before the command runs. */
export interface Argument {
  /** As written. */
  readonly text: string;
  /** Its value, unless that is computed. */
  readonly literal: string | undefined;
  /** The file that it would name: `literal`, with `~` expanded. */
  readonly path: string | undefined;
  /** What its value is sure to begin and end with. */
  readonly prefix: string;
  readonly suffix: string;
  /** It may become any number of words, each with that prefix and suffix. */
  readonly many: boolean;
}

const NUMBER = /^\$(?:[?#$]|\(\(|\{#)/;

export function literalArgument(value: string, text = value): Argument {
  return { text, literal: value, path: value, prefix: value, suffix: value, many: false };
}

export function computedArgument(text: string, known: Partial<Argument> = {}): Argument {
  return { text, literal: undefined, path: undefined, prefix: "", suffix: "", many: false, ...known };
}

export function argumentOf(word: Word): Argument {
  const { text, parts } = word;
  const argument = parts ? fromParts(text, parts) : literalArgument(word.value, text);
  if (!text.startsWith("~")) return argument;
  const path = /^~(?:\/|$)/.test(text) && argument.literal !== undefined ? expandHome(argument.literal) : undefined;
  // Without a slash the whole word comes from a variable, such as HOME.
  return text.includes("/") ? { ...argument, path } : computedArgument(text, { path });
}

function fromParts(text: string, parts: readonly WordPart[]): Argument {
  let prefix: string | undefined;
  let run = "";
  let many = false;
  let splits = false;
  const add = (part: WordPart, quoted: boolean): void => {
    if (part.type === "Literal" || part.type === "SingleQuoted" || part.type === "AnsiCQuoted") run += part.value;
    else if (part.type === "DoubleQuoted" || part.type === "LocaleString") {
      for (const child of part.parts) add(child, true);
    } else {
      prefix ??= part.type === "ProcessSubstitution" ? `${run}/dev/fd/` : run;
      run = "";
      if (part.type === "Glob" || part.type === "ExtendedGlob") many = true;
      else if (part.type === "BraceExpansion" && !/[$`]/.test(part.text)) many = true;
      else if (maySplit(part, quoted)) splits = true;
    }
  };
  for (const part of parts) add(part, false);
  if (splits) return computedArgument(text, { many: true });
  return prefix === undefined ? literalArgument(run, text) : computedArgument(text, { prefix, suffix: run, many });
}

function maySplit({ type, text }: WordPart, quoted: boolean): boolean {
  if (type === "CommandExpansion") return !quoted;
  if (type === "ProcessSubstitution" || NUMBER.test(text)) return false;
  return !quoted || text.includes("@") || text.startsWith("${!");
}

/** Whether the argument is, or may turn out to be, `value`. */
export function mayBe({ literal, prefix, suffix }: Argument, value: string): boolean {
  return literal === undefined ? value.startsWith(prefix) && value.endsWith(suffix) : literal === value;
}

export function mayBeOption({ literal, prefix }: Argument): boolean {
  return prefix.startsWith("-") || (literal === undefined && prefix === "");
}

/** The argument once a program has put text of its own in place of `placeholder`, as `xargs -I` does. */
export function substituted(argument: Argument, placeholder: string, known: Partial<Argument> = {}): Argument {
  const { literal, text, many } = argument;
  if (literal === undefined) return computedArgument(text, { many: many || (known.many ?? false) });
  if (!literal.includes(placeholder)) return argument;
  const pieces = literal.split(placeholder);
  return computedArgument(text, { ...known, prefix: `${pieces[0]}${known.prefix ?? ""}`, suffix: pieces.at(-1) ?? "" });
}

/** A program's name as a disk that ignores letter case finds it. */
export function baseName(program: string): string {
  const name = program.slice(program.lastIndexOf("/") + 1).toLowerCase();
  return name.endsWith(".exe") ? name.slice(0, -4) : name;
}

export function textOf(words: readonly Argument[]): string {
  return words
    .slice(0, 50)
    .map(({ text }) => text)
    .join(" ")
    .trimEnd();
}
