import { type Argument, mayBe, mayBeOption } from "./argument.js";
import { computed, optionParser } from "./options.js";
import { type Effects, type Interpreter, UNKNOWN, Unreadable } from "./reading.js";
import { checkShellFlag, runScript } from "./shells.js";

const ASSIGNMENT = /^([A-Za-z_]\w*)(?:\[(.*)\])?(?:\+?=|$)/s;
const REBINDS = "it makes a name stand for something else";

/** Reads `name`, `name[index]` or either with `=value`, as a builtin does. */
function setVariable(word: Argument | undefined, effects: Effects, bare?: string): void {
  if (word === undefined) return;
  const [head, name, index] = ASSIGNMENT.exec(word.prefix) ?? [];
  if (word.literal === undefined && !head?.endsWith("=")) throw computed(word);
  if (head === undefined || name === undefined) return effects.evaluates(word.prefix.includes("[") ? UNKNOWN : "");
  if (index !== undefined) effects.evaluates(index);
  if (head.endsWith("+=")) effects.assigns(name, undefined);
  else effects.assigns(name, head.endsWith("=") ? word.literal?.slice(head.length) : bare);
}

function hasFlag(args: readonly Argument[], letters: RegExp): boolean {
  return args.some(({ literal = "" }) => literal.startsWith("-") && letters.test(literal));
}

function declares(exporting: boolean): Interpreter {
  return (args, effects) => {
    if (hasFlag(args, /^-[fFp]+$/) && !args.some(({ text }) => /[=$`]/.test(text))) return;
    if (!exporting && hasFlag(args, /n/)) throw new Unreadable(REBINDS);
    const evaluating = !exporting || hasFlag(args, /[aA]/);
    if (hasFlag(args, /[^-xg]/)) effects.changes("attributes");
    if (hasFlag(args, /i/)) effects.evaluates(UNKNOWN);
    for (const word of args) {
      // Bash reads a quoted `(…)` once more, as the elements of an array.
      const quotedList = /^[^=]*=\(/.test(word.prefix) || (evaluating && word.literal === undefined);
      if (quotedList && !/^\w+\+?=\(/.test(word.text)) effects.evaluates(UNKNOWN);
      if (exporting && word.literal === undefined && !word.prefix.includes("=")) effects.evaluates(UNKNOWN);
      else setVariable(word, effects, "");
    }
  };
}

function refusedIf(applies: (args: readonly Argument[]) => boolean, reason: string): Interpreter {
  return (args) => {
    const hidden = args.find(({ literal }) => literal === undefined);
    if (applies(args)) throw new Unreadable(reason);
    if (hidden) throw computed(hidden);
  };
}

const readOptions = optionParser("e E r s a= d= i= n= N= p= t= u=");
const mapfileOptions = optionParser("t d= n= O= s= u= C= c=");

/** Builtins that run code, set variables or change what a name means. */
export const BUILTINS: Record<string, Interpreter> = {
  "declare typeset local": declares(false),
  export: declares(true),
  readonly(args, effects) {
    effects.changes("attributes");
    declares(true)(args, effects);
  },
  alias: refusedIf((args) => args.some(({ prefix }) => prefix.includes("=")), REBINDS),
  hash: refusedIf((args) => hasFlag(args, /p/), REBINDS),
  enable: refusedIf((args) => hasFlag(args, /f/) || !args.every(mayBeOption), REBINDS),
  fc: refusedIf(() => true, "it runs commands from the history"),
  "bind complete compgen": refusedIf(
    (args) => hasFlag(args, /[CFVWx]/) || args.some(({ prefix }) => prefix.includes(":")),
    "it runs text as code",
  ),
  eval(args, effects) {
    if (args.length === 1 && args[0]?.literal !== undefined) effects.runsCode(args[0]);
    throw new Unreadable("eval runs text as code. Run the command directly");
  },
  "source ."(args, effects) {
    effects.changes("values");
    if (args[0]?.literal === "-p") throw new Unreadable("it searches for the file. Give its path");
    runScript(args[0]?.literal === "--" ? args.slice(1) : args, effects);
  },
  trap(args, effects) {
    const [code, ...signals] = args[0]?.literal === "--" ? args.slice(1) : args;
    if (code === undefined || /^-[lpP]*$/.test(code.literal ?? "?")) return;
    effects.changes("code");
    if (signals.length > 0 || code.many) effects.runsCode(code);
  },
  jobs(args, effects) {
    const first = args.findIndex(({ literal }) => !literal?.startsWith("-"));
    if (args[first] && args[first].literal === undefined && mayBeOption(args[first])) throw computed(args[first]);
    if (first > 0 && hasFlag(args.slice(0, first), /x/)) effects.runs(args.slice(first));
  },
  set(args) {
    for (let at = 0, word = args[0]; word; word = args[++at]) {
      if (word.literal === undefined && mayBeOption(word)) throw computed(word);
      if (!/^[-+][a-zA-Z]/.test(word.prefix)) return;
      if (word.literal === undefined) throw computed(word);
      checkShellFlag(word.literal, undefined);
      for (const letter of word.literal) if (letter === "o") checkShellFlag(word.literal.charAt(0), args[++at]);
    }
  },
  shopt(args) {
    for (const word of args) checkShellFlag(hasFlag(args.slice(0, 3), /u/) ? "+" : "-", word);
  },
  let(args, effects) {
    for (const word of args) effects.evaluates(word.literal ?? word.text);
  },
  read(args, effects) {
    const { given, operands } = readOptions(args);
    for (const word of [given.get("a"), ...operands]) setVariable(word, effects);
  },
  "mapfile readarray"(args, effects) {
    const { given, operands } = mapfileOptions(args);
    if (given.has("C")) throw new Unreadable("its callback is run with text that it reads");
    setVariable(operands[0], effects);
  },
  getopts: (args, effects) => setVariable(args[1], effects),
  unset(args, effects) {
    for (const word of args) {
      if (word.literal === undefined) effects.evaluates(UNKNOWN);
      else setVariable(word, effects, "");
    }
  },
  printf: (args, effects) => setsByOption("-v", args, effects),
  wait(args, effects) {
    if (hasFlag(args, /p/)) setsByOption("-p", args, effects);
  },
  "test ["(args, effects) {
    args.forEach((word, at) => {
      const next = args[at + 1];
      const namesElement = next !== undefined && (next.literal?.includes("[") ?? true);
      if (mayBe(word, "-v") && (word.many || namesElement)) effects.evaluates(UNKNOWN);
    });
  },
};

/** For `printf -v name` and `wait -p name`. */
function setsByOption(option: string, args: readonly Argument[], effects: Effects): void {
  for (let at = 0, word = args[0]; word && mayBeOption(word); word = args[++at]) {
    if (word.literal === undefined) return effects.evaluates(word.many || args.length > 1 ? UNKNOWN : "");
    const attached = word.literal.indexOf(option.charAt(1)) + 1;
    if (attached === 0) continue;
    const name = word.literal.slice(attached);
    setVariable(name === "" ? args[++at] : { ...word, literal: name, prefix: name }, effects);
  }
}
