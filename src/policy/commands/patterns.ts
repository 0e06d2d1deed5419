import { matchesGlob } from "../glob.js";
import { type Argument, baseName } from "./argument.js";
import type { Invocation } from "./reading.js";

/** `maybe` when the answer depends on a word that is computed. */
type Match = "yes" | "maybe" | "no";

/** Options before a subcommand that are known to take a value. All of git's are here. */
const TAKES_VALUE: ReadonlyMap<string, RegExp> = new Map([
  ["git", /^(?:-[Cc]|--(?:git-dir|work-tree|namespace|super-prefix|config-env|attr-source|shallow-file))$/],
  ["npm", /^(?:-w|--(?:prefix|workspace))$/],
  ["pnpm", /^(?:-[CF]|--(?:dir|filter))$/],
  ["yarn", /^--cwd$/],
  ["make", /^-[Cf]$/],
  ["docker", /^(?:-H|--(?:context|host|config))$/],
  ["kubectl", /^(?:-n|--(?:namespace|context|kubeconfig))$/],
]);

export function wordsOf(rule: string): string[] {
  return rule.split(/\s+/).filter(Boolean);
}

export function isOption(word: string): boolean {
  return /^[-+]./s.test(word);
}

/** For `allow`: the command begins with the rule's words, as typed. */
export function beginsWith(globs: readonly string[], words: readonly Argument[]): boolean {
  return (
    globs.length > 0 &&
    globs.every((glob, at) => {
      const word = words[at];
      if (word?.literal !== undefined) return matchesGlob(glob, word.literal);
      if (word === undefined || (word.many && at < globs.length - 1)) return false;
      return glob === word.text || (glob.endsWith("*") && matchesGlob(glob, word.prefix));
    })
  );
}

/** Tests a program as typed, and its base name, against the first word of a rule. */
export function programMatcher(glob: string): (typed: string, name: string) => boolean {
  const wanted = baseName(glob);
  // The base name of `scripts/*` would match every program.
  if (!glob.includes("/") || !/[*?]/.test(wanted)) return (_typed, name) => matchesGlob(wanted, name);
  const tidy = (text: string): string => text.toLowerCase().replace(/^(?:\.\/)+/, "");
  return (typed) => matchesGlob(tidy(glob), tidy(typed));
}

/** For `deny` and `ask`: the program by base name, the rule's operands across options, and its options anywhere. */
export function matcherOf(rule: string): (invocation: Invocation) => Match {
  const [first = "", ...globs] = wordsOf(rule);
  const namesProgram = programMatcher(first);
  const options = globs.filter(isOption);
  const operands = globs.filter((glob) => !isOption(glob));
  // In `python -m pip`, the word after the option is the rule's own.
  const valued = globs.filter((glob, at) => isOption(glob) && !isOption(globs[at + 1] ?? "--"));
  return ({ words, program }) => {
    const typed = words[0]?.literal;
    if (!typed || !namesProgram(typed, program)) return "no";
    const args = words.slice(1);
    // If the only word of `rm "$file"` were an option, there would be nothing to remove.
    const isOneFile = program === "rm" && args.length === 1 && !args[0]?.many;
    const matches = (guess: boolean): boolean =>
      hasOperands(operands, args, { program, valued, guess }) &&
      options.every(
        (option) => hasOption(option, args) || (guess && !isOneFile && mayHaveOption(option, args, operands.length)),
      );
    return matches(false) ? "yes" : matches(true) ? "maybe" : "no";
  };
}

/** Whether an option takes a value is seldom known, so both readings are followed at once. */
function hasOperands(
  globs: readonly string[],
  args: readonly Argument[],
  { program, valued, guess }: { program: string; valued: readonly string[]; guess: boolean },
): boolean {
  // Each state is a count of the rule's operands that are matched, and whether the next word may or must be a value.
  let states = new Map<string, [number, "operand" | "either" | "value"]>([["", [0, "operand"]]]);
  for (const word of args) {
    const next: typeof states = new Map();
    const add = (count: number, expects: "operand" | "either" | "value"): unknown =>
      next.set(`${count}${expects}`, [count, expects]);
    for (const [count, expects] of states.values()) {
      const glob = globs[count];
      if (glob === undefined) return true;
      if (guess && word.many) {
        for (let reached = count; reached <= globs.length; reached++) {
          add(reached, word.prefix === "" ? "either" : "operand");
          if (!fits(globs[reached] ?? "", word, true)) break;
        }
      }
      if (expects !== "operand") add(count, "operand");
      if (expects === "value") continue;
      if (fits(glob.toLowerCase(), word, guess)) add(count + 1, "operand");
      if (/^[-+]/.test(word.prefix) || (guess && word.literal === undefined && word.prefix === "")) {
        if (valued.includes(word.prefix)) add(count, "operand");
        else add(count, count === 0 ? afterOption(program, word) : "either");
      }
    }
    if (next.size === 0) return false;
    states = next;
  }
  return [...states.values()].some(([count]) => count === globs.length);
}

function afterOption(program: string, { literal, prefix }: Argument): "operand" | "either" | "value" {
  if (prefix.includes("=")) return "operand";
  if (literal === undefined) return "either";
  if (TAKES_VALUE.get(program)?.test(literal)) return "value";
  return program === "git" ? "operand" : "either";
}

function fits(glob: string, { literal, text, prefix, suffix }: Argument, guess: boolean): boolean {
  if (matchesGlob(glob, (literal ?? text).toLowerCase())) return true;
  if (!guess || literal !== undefined) return false;
  const fixed = glob.toLowerCase().split(/[*?]/);
  const [head = "", tail = "", start, end] = [fixed[0], fixed.at(-1), prefix.toLowerCase(), suffix.toLowerCase()];
  const open = fixed.length > 1;
  return (
    (head.startsWith(start) || (open && start.startsWith(head))) && (tail.endsWith(end) || (open && end.endsWith(tail)))
  );
}

function hasOption(option: string, args: readonly Argument[]): boolean {
  const end = option === "--" ? -1 : args.findIndex(({ literal }) => literal === "--");
  const given = (end < 0 ? args : args.slice(0, end)).map(({ prefix }) => prefix).filter(isOption);
  if (given.some((word) => matchesGlob(option, word) || word.startsWith(`${option}=`))) return true;
  // `-rf` is also `-fr` and `-r -f`. A longer one is a word, such as find's `-delete`.
  const letters = given.filter((word) => /^-[a-zA-Z]+$/.test(word)).join("");
  return /^-[a-zA-Z]{1,3}$/.test(option) && option.split("").every((letter) => letters.includes(letter));
}

/** A computed word counts only among the leading ones, and not where it looks like an option's value. */
function mayHaveOption(option: string, args: readonly Argument[], operands: number): boolean {
  let passed = 0;
  for (const [at, word] of args.entries()) {
    if (word.literal === "--" || passed > operands) return false;
    if (word.literal !== undefined) passed += isOption(word.literal) ? 0 : 1;
    else if ((word.many || !isOption(args[at - 1]?.literal ?? "")) && fits(option, word, true)) return true;
  }
  return false;
}
