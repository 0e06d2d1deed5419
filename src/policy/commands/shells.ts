import { type Argument, baseName, literalArgument, mayBeOption } from "./argument.js";
import { computed, single } from "./options.js";
import { type Dialect, type Effects, type Interpreter, Unreadable } from "./reading.js";

/** Settings under which bash no longer runs a line as it is written. */
export const REWRITING_SETTINGS = /keyword|histexpand|history|interactive.comments/;
const STREAM = /(?:^|\/)(?:stdin|stdout|stderr|tty|fd\/+\d+)$/;
/** Words and operators that mean the same in every shell. */
const PLAIN = /^[\w\s./:,@+"'&|;<>-]*$/;
const FOREIGN_KEYWORDS = /\b(?:noglob|nocorrect|repeat|emulate|and|or|not|begin)\b|(?:^|\s)-\s/;

export function isStream(file: string): boolean {
  return STREAM.test(file) || /^\d+$/.test(baseName(file));
}

/** Refuses the flags of `set`, or of a shell's command line, that change how later text is read. */
export function checkShellFlag(flag: string, value: Argument | undefined): void {
  if (/^-[a-zA-Z]*$/.test(flag) && /[kH]/.test(flag)) throw new Unreadable(`${flag} changes how bash reads commands`);
  if (value === undefined) return;
  if (value.literal === undefined) throw computed(value);
  const rewrites =
    REWRITING_SETTINGS.test(value.literal) && flag.startsWith("-") !== value.literal.endsWith("comments");
  if (rewrites) throw new Unreadable(`${value.literal} changes how bash reads commands`);
}

/** A script file is not opened, but it must be a file, with a name that rules can match. */
export function runScript([script, ...rest]: readonly Argument[], effects: Effects): void {
  if (script === undefined) return;
  const name = script.literal ?? /\/[\w.+-]+(?="?$)/.exec(script.text)?.[0];
  if (name === undefined) throw computed(script);
  if (isStream(name)) throw new Unreadable("it runs code from a stream. Save the code in a file, or run it directly");
  effects.runsFile([literalArgument(name, script.text), ...rest]);
}

/** For a program that starts a shell on its standard input. */
export function runInput(effects: Effects, dialect: Dialect = "sh"): void {
  if (!effects.input) throw new Unreadable("it runs whatever arrives on its input. Run the commands directly");
  // A command in that text can consume the text after it, so this reading is not certain enough for an allow list.
  effects.acts();
  effects.runsCode(effects.input, dialect);
}

function readFlags(args: readonly Argument[], effects: Effects): { flags: string; operands: readonly Argument[] } {
  let flags = "";
  let next = 0;
  for (let word = args[next]; word; word = args[next]) {
    const flag = word.literal;
    if (flag === undefined) {
      if (word.many || (mayBeOption(word) && !word.suffix.includes("/"))) throw computed(word);
      break;
    }
    if (!/^[-+]/.test(flag)) break;
    next++;
    if (flag === "-" || flag === "--") break;
    if (/^--?(?:version|help)$/.test(flag)) return { flags: "c", operands: [] };
    if (/^--?(?:rcfile|init-file)$/.test(flag)) {
      effects.acts();
      single(args[next]);
      runScript(args.slice(next, ++next), effects);
    } else if (/^--?(?:login|noprofile|norc|posix|noediting|restricted|verbose)$/.test(flag)) continue;
    else if (!/^[-+][a-zA-Z]+$/.test(flag)) throw new Unreadable(`it is not known what ${flag} does`);
    else {
      flags += flag;
      checkShellFlag(flag, undefined);
      for (const letter of flag) if (letter === "o" || letter === "O") checkShellFlag(flag.charAt(0), args[next++]);
    }
  }
  return { flags, operands: args.slice(next) };
}

function shell(dialect: Dialect): Interpreter {
  return (args, effects) => {
    const { flags, operands } = readFlags(args, effects);
    const [first] = operands;
    if (flags.includes("c")) {
      if (first) effects.runsCode(first, dialect);
      if (!flags.includes("s") || !first) return;
    }
    if (first && !flags.includes("s")) runScript(operands, effects);
    else if (flags.includes("i")) throw new Unreadable("an interactive shell rewrites what it is given");
    else runInput(effects, dialect);
  };
}

/** Only bash's grammar is at hand, so code for another shell must be too plain to differ. */
const foreignShell: Interpreter = (args, effects) => {
  effects.acts();
  shell("sh")(args, {
    ...effects,
    runsCode(code, dialect) {
      effects.runsCode(code, dialect);
      if (PLAIN.test(code.prefix) && !FOREIGN_KEYWORDS.test(code.prefix)) return;
      throw new Unreadable("this shell's syntax is not bash's. Use bash -c");
    },
  });
};

export const SHELLS: Record<string, Interpreter> = {
  "bash rbash": shell("bash"),
  "sh dash ash": shell("sh"),
  "zsh ksh ksh93 mksh oksh yash posh fish csh tcsh": foreignShell,
};
