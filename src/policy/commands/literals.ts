// Follows the variables that a line sets to literal text, so that `d=src; find $d` is judged as `find src`.
import type * as Bash from "unbash";
import { type Argument, argumentOf, literalArgument } from "./argument.js";
import { commandArgumentOf } from "./syntax.js";

const MAX_VARIABLES = 64;
const MAX_VALUES = 64;
const MAX_VALUE_LENGTH = 4096;
/** Bash changes these by itself, or does not take an assignment to them as it is written. */
const SPECIAL =
  /^(?:_|__wg.*|BASH.*|COMP_.*|COPROC|.*_PID|EPOCH.*|HIST.*|READLINE_.*|S?RANDOM|SECONDS|LINENO|(?:OLD)?PWD|REPLY|OPT(?:ARG|IND)|MAPFILE|MAILCHECK|PIPESTATUS|FUNCNAME|GROUPS|DIRSTACK|E?UID|PPID|SHELLOPTS|SHLVL|COLUMNS|LINES)$/;
const PLAIN_EXPANSION = /^\$(?:([A-Za-z_]\w*)|\{([A-Za-z_]\w*)\})$/;
/** Outside quotes, such a value is neither split, dropped nor matched against file names. */
const ONE_WORD = /^[^ \t\n*?[\]()\\]+$/;

/** The variables that are sure to be set at one point of a line, each with the values that it may have there. */
export type Known = ReadonlyMap<string, readonly string[]>;

export const NOTHING_KNOWN: Known = new Map();

/**
 * One reading of a line takes each variable to keep the value that it was given. A loop, a trap or a function can change
 * it out of order, so the reading counts only if `held` is true once the whole line has been read.
 */
export class Literals {
  known = NOTHING_KNOWN;
  hasSourced = false;
  /** Every value that the line gives each variable anywhere, with `undefined` for one that is not known. */
  readonly #assigned = new Map<string, Set<string | undefined>>();
  readonly #relied = new Map<readonly string[], string>();

  /** @param earlier A reading that did not hold. Each variable is now taken to have any of the values that it found. */
  constructor(
    private readonly isOn: boolean,
    private readonly earlier?: Literals,
  ) {}

  get wasUsed(): boolean {
    return this.#relied.size > 0;
  }

  get held(): boolean {
    return [...this.#relied].every(([values, name]) =>
      [...(this.#assigned.get(name) ?? [])].every((value) => value !== undefined && values.includes(value)),
    );
  }

  /** Notes an assignment of any kind, whether or not it is sure to happen. */
  note(name: string, value: string | undefined): void {
    const values = this.#assigned.get(name) ?? new Set();
    // Bash may expand a tilde in it.
    const isPlain = values.size < MAX_VALUES && !value?.includes("~") && (value?.length ?? 0) <= MAX_VALUE_LENGTH;
    this.#assigned.set(name, values.add(isPlain ? value : undefined));
  }

  /** A file that is sourced may change any variable. */
  noteSourced(): void {
    this.hasSourced = true;
    for (const name of this.known.keys()) this.note(name, undefined);
  }

  /** From here on, the variable is sure to have one of these values. */
  set(name: string, given: readonly (string | undefined)[]): void {
    if (!this.isOn || SPECIAL.test(name)) return;
    const values = [...new Set((this.earlier && this.earlier.#assigned.get(name)) ?? given)];
    const known = new Map(this.known);
    known.delete(name);
    const isFollowed = values.length > 0 && values.length <= MAX_VALUES && known.size < MAX_VARIABLES;
    if (isFollowed && values.every((value): value is string => value !== undefined && value.length <= MAX_VALUE_LENGTH))
      known.set(name, values);
    this.known = known;
  }

  /** What an assignment stores, if that is known. What is appended may complete what the variable already holds. */
  valueOf({ value, append, index }: Bash.Assignment): string | undefined {
    return value.type === "Word" && !append && !index ? argumentOf(this.#filled(value, true)).literal : undefined;
  }

  /** The arguments that one word of a command becomes. */
  argumentsOf(node: Bash.CommandArgument): Argument[] {
    if (node.type === "Assignment")
      return [commandArgumentOf(node.value.type === "Word" ? { ...node, value: this.#filled(node.value) } : node)];
    const [value, ...others] = (node.parts?.length === 1 && this.#valuesOf(node.parts[0])) || [];
    const words = others.length === 0 ? value?.split(/[ \t\n]+/).filter(Boolean) : undefined;
    if (words && words.length <= MAX_VALUES && words.every((word) => ONE_WORD.test(word)))
      return words.map((word) => literalArgument(word, node.text));
    return [argumentOf(this.#filled(node))];
  }

  /** The word with each variable of one value replaced by it, and each of several values put in quotes. */
  #filled(word: Bash.Word, isQuoted = false): Bash.Word {
    const { text, parts } = word;
    // Bash expands braces first, and brackets around a variable make a pattern of it.
    const isPattern = (part: Bash.WordPart): boolean =>
      part.type === "BraceExpansion" || (part.type === "Literal" && /[[\]{}]/.test(part.text));
    if (this.known.size === 0 || !parts || parts.some(isPattern)) return word;
    const inQuotes = (part: Bash.DoubleQuotedChild): Bash.DoubleQuotedChild => {
      const [value, ...others] = this.#valuesOf(part) ?? [];
      if (value === undefined || others.length > 0) return part;
      return { type: "Literal", pos: part.pos, end: part.end, text: part.text, value };
    };
    const fill = (part: Bash.WordPart): Bash.WordPart => {
      const quoted = { type: "DoubleQuoted", pos: part.pos, end: part.end, text: part.text } as const;
      if (part.type === "DoubleQuoted") return { ...quoted, parts: part.parts.map(inQuotes) };
      if (part.type !== "SimpleExpansion" && part.type !== "ParameterExpansion") return part;
      const staysWhole = this.#valuesOf(part)?.every((value) => isQuoted || ONE_WORD.test(value));
      return staysWhole ? { ...quoted, parts: [inQuotes(part)] } : part;
    };
    return { type: "Word", pos: word.pos, end: word.end, text, value: word.value, parts: parts.map(fill) };
  }

  #valuesOf(part: Bash.WordPart | undefined): readonly string[] | undefined {
    if (part?.type !== "SimpleExpansion" && part?.type !== "ParameterExpansion") return undefined;
    const [, bare, name = bare ?? ""] = PLAIN_EXPANSION.exec(part.text) ?? [];
    const values = this.known.get(name);
    if (values) this.#relied.set(values, name);
    return values;
  }
}

/** The assignments of a command that does nothing else, as `a=1 b=2` and `export a=1` do. */
export function lastingAssignments(node: Bash.SyntaxNode): readonly Bash.Assignment[] {
  if (node.type !== "Command") return [];
  const items = node.name ? node.suffix : [...node.prefix, ...node.suffix];
  if (node.name && (node.name.text !== "export" || node.prefix.length > 0)) return [];
  return items.every((item): item is Bash.Assignment => item.type === "Assignment") ? items : [];
}
