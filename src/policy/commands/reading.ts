import type { Argument } from "./argument.js";
import type { Directory } from "./directory.js";

export interface Invocation {
  readonly words: readonly Argument[];
  /** The base name of the first word, or nothing if that is computed. */
  readonly program: string;
  readonly directory: Directory;
  /** An `allow` list need not name it: it only runs another command, or is the script of one. */
  incidental: boolean;
}

export interface Redirection {
  readonly path: string;
  readonly access: "read" | "write";
  readonly directory: Directory;
}

/** A piece of a line, and the rest of a sentence that says what is wrong with it. */
export interface Objection {
  readonly text: string;
  readonly reason: string;
}

/** All that a line would do, as far as its text shows. */
export interface Reading {
  readonly invocations: Invocation[];
  readonly redirections: Redirection[];
  /** The first part that hides what it runs. Any command rule refuses it. */
  unreadable?: Objection;
  /** The first part that could make an allowed command run something else. An `allow` list refuses it. */
  unlisted?: Objection;
  /** It may change what an assignment or an expansion means from then on, as setting `IFS` or `declare -u` does. */
  altersVariables?: true;
  /** It leaves a function or a trap behind, which may change a later line's variables. */
  leavesCode?: true;
}

/** `sh` stands for any shell that may lack bash's own syntax. */
export type Dialect = "bash" | "sh";

/** What a wrapper or builtin tells the reader about one use of it. */
export interface Effects {
  /** The text on its standard input, if the line gives that. */
  readonly input: Argument | undefined;
  runs(words: readonly Argument[], where?: Argument): void;
  /** It runs shell code: in a new shell of that dialect, or else in this one. */
  runsCode(code: Argument, dialect?: Dialect): void;
  /** It runs a file of shell code, with arguments. */
  runsFile(words: readonly Argument[]): void;
  /** It sets a variable, to a value that is absent if unknown. */
  assigns(name: string, value?: string): void;
  /** Bash takes this text as arithmetic or as a variable's name, and runs any substitution in a subscript there. */
  evaluates(text: string): void;
  /** It may change any variable, gives variables attributes, or leaves code behind that runs later. */
  changes(what: "values" | "attributes" | "code"): void;
  /** It does more than run another command, so an `allow` list must name it too. */
  acts(): void;
}

/** Reads the arguments of one program. It throws `Unreadable` where they hide what it runs. */
export type Interpreter = (args: readonly Argument[], effects: Effects) => void;

/** For `evaluates`: text that could be anything. */
export const UNKNOWN = "$@";

export class Unreadable extends Error {}

/** The line is too deeply nested, or too repetitive, to read in time that is linear in its length. */
export class TooComplex extends Error {}

/** The line could not be read in the short time that was given for a first try. */
export class TooSlow extends Error {}
