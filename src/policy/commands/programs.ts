import { homedir } from "node:os";
import { basename } from "node:path";
import { type Argument, baseName, textOf } from "./argument.js";
import { BUILTINS } from "./builtins.js";
import { type Directory, moveTo } from "./directory.js";
import {
  type Dialect,
  type Effects,
  type Interpreter,
  type Invocation,
  type Reading,
  TooComplex,
  Unreadable,
} from "./reading.js";
import { wordsOf } from "./patterns.js";
import { SHELLS } from "./shells.js";
import { UTILITIES } from "./utilities.js";
import type { Variables } from "./variables.js";
import { WRAPPERS } from "./wrappers.js";

/** One shell process. A subshell gets a copy. */
export interface Shell {
  readonly dialect: Dialect;
  /** How many substitutions and wrappers lie around it. */
  readonly depth: number;
  directory: Directory;
  pushed?: { readonly directory: Directory; readonly below: Shell["pushed"] };
}

const MAX_DEPTH = 32;
const MAX_WORDS = 500_000;
const KEEPS_SHELL = new Set(["command", "builtin"]);
const BUILTIN_NAMES = new Set(Object.keys(BUILTINS).flatMap(wordsOf));
const INTERPRETERS = new Map<string, Interpreter>(
  Object.entries({ ...BUILTINS, ...SHELLS, ...WRAPPERS, ...UTILITIES }).flatMap(([names, interpreter]) =>
    wordsOf(names).map((name) => [name, interpreter] as const),
  ),
);

export function subshell(shell: Shell, changes: Partial<Shell> = {}): Shell {
  if (shell.depth >= MAX_DEPTH) throw new TooComplex();
  return { ...shell, depth: shell.depth + 1, ...changes };
}

/** Follows simple commands into whatever they run in turn. */
export class Programs {
  private words = 0;
  private readonly mentioned = new Set<string>();

  constructor(
    private readonly reading: Reading,
    private readonly variables: Variables,
    private readonly readCode: (code: string, shell: Shell) => void,
  ) {}

  run(words: readonly Argument[], shell: Shell, input: Argument | undefined): void {
    const [program, ...args] = words;
    if (program === undefined) return;
    this.words += words.length;
    if (this.words > MAX_WORDS) throw new TooComplex();
    const invocation = invocationOf(words, shell, false);
    this.reading.invocations.push(invocation);
    try {
      if (program.literal === undefined) throw new Unreadable("its name is computed. Write the name out");
      this.changeDirectory(program.literal, args, shell);
      const interpret = INTERPRETERS.get(invocation.program);
      if (!interpret) return;
      const seen = { runs: false, acts: BUILTIN_NAMES.has(program.literal) };
      interpret(args, this.effectsOf(words, shell, input, seen));
      // A file such as ./env is not the wrapper that it is named after.
      invocation.incidental = seen.runs && !seen.acts && /^(?:(?:\/usr)?\/bin\/)?[a-z\d_]+$/.test(program.literal);
    } catch (error) {
      if (!(error instanceof Unreadable)) throw error;
      this.reading.unreadable ??= { text: textOf(words), reason: error.message };
    } finally {
      for (const { path } of args) if (path) this.mentioned.add(folderName(path));
    }
  }

  private effectsOf(
    words: readonly Argument[],
    shell: Shell,
    input: Argument | undefined,
    seen: { runs: boolean; acts: boolean },
  ): Effects {
    return {
      input,
      runs: (command, where) => {
        if (command.length === 0) return;
        const name = words[0]?.literal ?? "";
        const inner = subshell(shell, where && { directory: moveTo(shell.directory, where.path) });
        seen.runs = true;
        // What xargs runs does not get its input.
        this.run(command, inner, name.endsWith("xargs") ? undefined : input);
        if (KEEPS_SHELL.has(name)) shell.directory = inner.directory;
      },
      runsCode: (code, dialect = shell.dialect) => {
        const { literal } = code;
        if (literal === undefined) {
          throw new Unreadable('the code that it runs is computed. Pass values as arguments, and use "$1" in the code');
        }
        seen.runs = true;
        this.readCode(literal, subshell(shell, { dialect }));
      },
      runsFile: (script) => {
        seen.acts = true;
        this.reading.invocations.push(invocationOf(script, shell, true));
      },
      assigns: (name, value) => this.variables.assign(name, value),
      evaluates: (text) => this.variables.evaluate(text, textOf(words)),
      changes: (what) => {
        if (what === "values") this.variables.literals.noteSourced();
        else this.reading[what === "code" ? "leavesCode" : "altersVariables"] = true;
      },
      acts: () => {
        seen.acts = true;
      },
    };
  }

  private changeDirectory(name: string, args: readonly Argument[], shell: Shell): void {
    if (name !== "cd" && name !== "pushd" && name !== "popd") return;
    const { directory, pushed } = shell;
    const target = args.find(({ literal = "" }) => !/^-[-LPe@]/.test(literal));
    if (name === "popd") {
      shell.directory = (args.length === 0 && pushed?.directory) || moveTo(directory, undefined);
      shell.pushed = pushed?.below;
      return;
    }
    if (name === "pushd") shell.pushed = { directory, below: pushed };
    const named = target ? target.path : name === "cd" ? homedir() : undefined;
    const path = named === "-" ? directory.before?.path : named;
    shell.directory = moveTo(directory, path, path !== undefined && this.mentioned.has(folderName(path)));
  }
}

function invocationOf(words: readonly Argument[], { directory }: Shell, incidental: boolean): Invocation {
  return { words, program: baseName(words[0]?.literal ?? ""), directory, incidental };
}

/** The folder that `mkdir` or `git clone` would make from an argument. */
function folderName(argument: string): string {
  return basename(argument, ".git");
}
