import { type Argument, computedArgument, literalArgument, mayBe, substituted } from "./argument.js";
import { computed, optionParser, single, tailOf } from "./options.js";
import { type Interpreter, Unreadable } from "./reading.js";

const FOUND = "(the paths that find prints)";
const FIND_RUNS = ["-exec", "-execdir", "-ok", "-okdir"];
const FIND_WRITES = ["-delete", "-fprint", "-fprint0", "-fprintf", "-fls"];

const xargsOptions = optionParser(`0|null r|no-run-if-empty t|verbose p|interactive x|exit o|open-tty show-limits
  a|arg-file= d|delimiter= E= e|eof? I= i|replace? J= L= l|max-lines? n|max-args# P|max-procs# s|max-chars= R= S=`);

const xargs: Interpreter = (args, effects) => {
  const { given, operands } = xargsOptions(args);
  if (given.has("help") || given.has("version")) return;
  let command = operands.length > 0 ? operands : [literalArgument("echo")];
  const isFromFind = effects.input?.text === FOUND && !given.has("a") && !given.has("d");
  const prefix = isFromFind ? (effects.input?.prefix ?? "") : "";
  const replacing = ["I", "i", "J"].filter((name) => given.has(name));
  for (const name of replacing) {
    const placeholder = given.get(name) ?? literalArgument("{}");
    const { literal } = placeholder;
    if (!literal) throw computed(placeholder);
    command = command.map((word) => substituted(word, literal, { prefix, many: name === "J" }));
  }
  // A count that follows -I cancels it.
  const appends = replacing.length === 0 || ["J", "L", "l", "n"].some((name) => given.has(name));
  effects.runs(appends ? [...command, computedArgument("", { prefix, many: true })] : command);
};

const find: Interpreter = (args, effects) => {
  const prefix = startOfFound(args);
  const lastEnd = args.findLastIndex((word) => mayBe(word, ";") || mayBe(word, "+"));
  let certainUntil = 0;
  args.forEach((word, at) => {
    if (FIND_WRITES.some((action) => mayBe(word, action))) effects.acts();
    if (at < certainUntil || !FIND_RUNS.some((action) => mayBe(word, action))) return;
    single(word);
    if (word.literal === undefined && (at + 1 >= lastEnd || args[at + 1]?.prefix.startsWith("-"))) return;
    let end = at + 1;
    while (end < args.length && !endsCommand(args, end)) end++;
    const words = args.slice(at + 1, end);
    // A computed word may end the command early, and what follows it is then find's own again.
    const mayEnd = words.findIndex((inner) => mayBe(inner, ";") || mayBe(inner, "+"));
    if (word.literal !== undefined) certainUntil = mayEnd < 0 ? end : at + 1 + mayEnd;
    const found = { prefix: word.literal?.endsWith("dir") ? "" : prefix, many: args[end]?.literal === "+" };
    effects.runs(words.map((inner) => substituted(inner, "{}", found)));
  });
};

/** What each path that find gives is sure to begin with. */
function startOfFound(args: readonly Argument[]): string {
  const starts = args.findIndex(({ prefix }) => /^[-(!]/.test(prefix));
  const fromFile = args.some((word) => mayBe(word, "-files0-from"));
  return starts === 1 && !fromFile ? (args[0]?.prefix.charAt(0) ?? "") : "";
}

/** What a command writes to a pipe, if it is a find that prints paths and nothing else. */
export function pathsPrintedBy([program, ...args]: readonly Argument[]): Argument | undefined {
  const printsMore = (word: Argument): boolean =>
    [...FIND_RUNS, ...FIND_WRITES, "-printf", "-ls"].some((action) => mayBe(word, action));
  if (program?.literal !== "find" || args.some(printsMore)) return undefined;
  return computedArgument(FOUND, { prefix: startOfFound(args), many: true });
}

function endsCommand(args: readonly Argument[], at: number): boolean {
  return args[at]?.literal === ";" || (args[at]?.literal === "+" && args[at - 1]?.literal === "{}");
}

/** A program with a job of its own, and options whose value is a command. Long ones may be cut short. */
function runsOptions(...options: string[]): Interpreter {
  const letters = options.filter(({ length }) => length === 2).map((option) => option.charAt(1));
  const upToShort = new RegExp(`^-[a-zA-Z\\d]*?[${letters.join("")}]`);
  return (args, effects) => {
    effects.acts();
    for (const [at, word] of args.entries()) {
      if (word.literal === "--") return;
      const [name = ""] = word.prefix.split("=", 1);
      const isLong = name.length > 3 && options.some((option) => option.startsWith(name));
      const flag = isLong ? name : upToShort.exec(name)?.[0];
      if (flag === undefined) continue;
      const value = word.literal === flag ? args[at + 1] : tailOf(word, flag.length + (isLong ? 1 : 0));
      if (value) effects.runsCode(value, "sh");
    }
  };
}

const installOptions = runsOptions("--strip-program");
const tarOptions = runsOptions(
  "-I",
  "-F",
  "--use-compress-program",
  "--to-command",
  "--rsh-command",
  "--info-script",
  "--new-volume-script",
);

export const UTILITIES: Record<string, Interpreter> = {
  "xargs gxargs": xargs,
  "find gfind": find,
  "sort gsort": runsOptions("--compress-program"),
  "split gsplit": runsOptions("--filter"),
  "diff3 sdiff": runsOptions("--diff-program"),
  man: runsOptions("-P", "--pager"),
  rsync: runsOptions("-e", "--rsh"),
  // `--strip` is an option of its own, and not short for `--strip-program`.
  "install ginstall": (args, effects) =>
    installOptions(
      args.filter(({ literal }) => literal !== "--strip"),
      effects,
    ),
  rg: runsOptions("--pre", "--hostname-bin"),
  "tar gtar bsdtar"(args, effects) {
    if (/^[a-zA-Z]*[IF]/.test(args[0]?.prefix ?? ""))
      throw new Unreadable("its first word names a program to run. Write that option with a dash");
    tarOptions(args, effects);
    for (const word of args) {
      const action = /^(?:--checkpoint-[a-z]*=)?exec=/.exec(word.prefix);
      if (action) effects.runsCode(tailOf(word, action[0].length), "sh");
    }
  },
};
