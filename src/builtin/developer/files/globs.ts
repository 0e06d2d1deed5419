// Matches globs against a tree one name at a time, so that a walk enters only the folders that can hold a match.
import path from "node:path";
import { z } from "zod";
import { Failure } from "../../../errors.js";
import { attempt } from "../../../platform/files.js";

const MAX_ALTERNATIVES = 32;
const NOT_ASCII = /[^\0-\x7f]/;
const PLAIN_TOKENS = /./gsu;
const GIT_TOKENS = /\\.|\[[!^]?\]?[^\]]*\]|./gsu;

export const patternInput = z.string().max(256).optional().describe("Such as *.ts or src/**/*.{js,ts}");

/** What is left of one glob: the next name that it wants, and what follows that. */
interface Step {
  readonly name: RegExp;
  /** Any number of folders may come first. */
  readonly floats: boolean;
  readonly next: Step | undefined;
  readonly negated?: boolean;
  readonly onlyDirectories?: boolean;
}

/** A list of globs, as it applies to the entries of one folder. */
export class Globs {
  readonly #holdsAtAnyDepth: boolean;

  constructor(readonly steps: readonly Step[] = []) {
    this.#holdsAtAnyDepth = steps.every(({ floats, next }) => floats && !next);
  }

  /** The last glob that matches decides. Gives nothing if none does. */
  matches(name: string, isDirectory: boolean): boolean | undefined {
    const text = composed(name);
    const step = this.steps.findLast(
      (each) => !each.next && (isDirectory || !each.onlyDirectories) && each.name.test(text),
    );
    return step && !step.negated;
  }

  /** The same globs, as they apply inside the subfolder `name`. */
  inside(name: string): Globs {
    if (this.#holdsAtAnyDepth) return this;
    const text = composed(name);
    const steps = new Set<Step>();
    for (const step of this.steps) {
      if (step.floats) steps.add(step);
      if (step.next && step.name.test(text)) steps.add(step.next);
    }
    return new Globs([...steps]);
  }

  matchesFile(relativePath: string): boolean {
    const folders = relativePath.split(path.sep);
    const name = folders.pop() ?? "";
    return folders.reduce<Globs>((globs, folder) => globs.inside(folder), this).matches(name, false) ?? false;
  }
}

/**
 * A tool's `pattern` takes `*`, `?` and `{a,b}`, and is held against the name. With a slash it is held against the path,
 * where `**` is any number of folders. Brackets are plain text, as in `[id].tsx`.
 */
export function namePattern(pattern = "*", caseSensitive = false): Globs {
  const compile = (name: string): RegExp => regExpOf(name.match(PLAIN_TOKENS) ?? [], caseSensitive ? "su" : "sui");
  return new Globs(alternatives(pattern).flatMap((glob) => stepsOf(glob, compile) ?? []));
}

/** A sentence for an answer that found nothing, if the pattern looks like another program's. */
export function patternHint(pattern = ""): string {
  if (!/^[!/~]|^\.\.\/|[[,|\\]/.test(pattern.replace(/\{[^{}]*\}/g, ""))) return "";
  return " A pattern counts from path, and takes only *, **, ? and {a,b}.";
}

/** The patterns of a file in gitignore's syntax. */
export function gitPatterns(text: string): Globs {
  const compile = (name: string): RegExp => attempt(() => regExpOf(name.match(GIT_TOKENS) ?? [], "su")) ?? /(?!)/;
  const steps = text.split(/\r?\n/).flatMap((line) => {
    const trimmed = line.trimEnd();
    const pattern = trimmed.endsWith("\\") ? line.slice(0, trimmed.length + 1) : trimmed;
    const [negated, onlyDirectories] = [pattern.startsWith("!"), pattern.endsWith("/")];
    const glob = pattern.slice(negated ? 1 : 0, onlyDirectories ? -1 : undefined);
    return pattern.startsWith("#") ? [] : (stepsOf(glob, compile, { negated, onlyDirectories }) ?? []);
  });
  return new Globs(steps);
}

/** Globs for ripgrep that pass at least the names that `namePattern` does, or nothing if it must look at every file. */
export function ripgrepGlobs(pattern: string | undefined): string[] {
  const names = alternatives(pattern ?? "").map((choice) => choice.slice(choice.lastIndexOf("/") + 1));
  if (!names.every((name) => /^[\w.*-]+$/.test(name) && !name.includes("**"))) return [];
  return names.map((name) => name.replace(/[a-z]/gi, (letter) => `[${letter.toLowerCase()}${letter.toUpperCase()}]`));
}

function alternatives(pattern: string): string[] {
  const [, before, choices, after] = /^(.*?)\{([^{}]*,[^{}]*)\}(.*)$/s.exec(pattern) ?? [];
  // Models also write `*.{ts}` and `*.{ts, js}`. Other braces with no comma are part of a name.
  if (choices === undefined) return [pattern.replace(/\.\{(\w+)\}$/, ".$1")];
  const all = choices.split(/, */).flatMap((choice) => alternatives(before + choice + after));
  if (all.length <= MAX_ALTERNATIVES) return all;
  throw new Failure("invalid_arguments", `A pattern may have at most ${MAX_ALTERNATIVES} alternatives.`);
}

function stepsOf(glob: string, compile: (name: string) => RegExp, flags: Partial<Step> = {}): Step | undefined {
  if (glob === "") return undefined;
  const names = composed(glob.includes("/") ? glob : `**/${glob}`)
    .split("/")
    .filter((name) => name !== "" && name !== ".");
  if (names.at(-1) === "**") names.push("*");
  return names.reduceRight<Step | undefined>(
    (next, name, index) =>
      name === "**" ? next : { name: compile(name), floats: names[index - 1] === "**", next, ...flags },
    undefined,
  );
}

/** Each run between two stars is matched once and never tried again, so no glob takes more than quadratic time. */
function regExpOf(tokens: readonly string[], flags: string): RegExp {
  const [first, ...runs] = tokens.map(sourceOf).join("").split("*");
  const last = runs.pop();
  const middle = runs.map((run, index) => `(?=(.*?${run}))\\${index + 1}`).join("");
  return new RegExp(`^${first}${middle}${last === undefined ? "" : `.*${last}`}$`, flags);
}

function sourceOf(token: string): string {
  const escaped = (character: string): string => `\\u{${character.codePointAt(0)?.toString(16)}}`;
  if (token === "*" || token === "?") return token === "*" ? token : ".";
  const [, negation, members] = /^\[([!^]?)(.+)\]$/s.exec(token) ?? [];
  if (members === undefined) return escaped(token.replace(/^\\(?=.)/s, ""));
  return `[${negation ? "^" : ""}${members.replace(/\\(.)|([^-])/gsu, (_all, one: string | undefined, other: string) => escaped(one ?? other))}]`;
}

function composed(name: string): string {
  return NOT_ASCII.test(name) ? name.normalize("NFC") : name;
}
