// What a command does with the files that its arguments name, as far as its name tells.
import type { Argument } from "./argument.js";
import { wordsOf } from "./patterns.js";
import type { Invocation } from "./reading.js";

export interface FileUse {
  readonly word: Argument;
  /** The program's own job is to print, copy or change the file. Any other program is taken to load it. */
  readonly isDirect: boolean;
}

const setOf = (...lines: string[]): ReadonlySet<string> => new Set(lines.flatMap(wordsOf));

const ONLY_NAMES = setOf("echo printf test [ basename dirname");
/** Their first operand is a pattern or a program, unless an option gives that. */
const TAKES_A_PATTERN = setOf("grep egrep fgrep zgrep rg ag ack sed gsed awk gawk mawk nawk jq yq");
const DIRECT = setOf(
  "cat tac nl head tail less more most bat batcat pr fold fmt rev cut paste join sort uniq shuf column expand unexpand",
  "strings od xxd hexdump hd base32 base64 basenc iconv look comm cmp diff sdiff diff3 colordiff delta zcat perl",
  "cp mv rm ln link unlink install dd tee touch truncate shred split csplit chmod chown chgrp patch sponge trash",
  "dos2unix unix2dos ed ex vi vim nvim view nano emacs tar zip gzip bzip2 xz zstd rsync scp curl wget",
);
const DIRECT_IN_GIT = setOf("add stage commit diff show log blame grep hash-object checkout restore clean stash mv rm");
const GIVES_THE_PATTERN = /^(?:-[a-zA-Z]*[ef]|--(?:regexp|file|expression|from-file)(?:=|$))/;
/** The word after such an option names what a program is to leave alone, or to look for. */
const SKIPS_NEXT = /^--(?:exclude(?:-dir)?|regexp)$/;

/** The arguments that may be files which the command opens. */
export function fileUsesOf({ program, words }: Invocation): FileUse[] {
  const args = words.slice(1).filter((_word, before) => !SKIPS_NEXT.test(words[before]?.literal ?? ""));
  const has = (option: string): boolean => args.some(({ literal }) => literal === option);
  const uses = (named: readonly Argument[], isDirect: boolean): FileUse[] => named.map((word) => ({ word, isDirect }));
  if (ONLY_NAMES.has(program)) return [];
  if (TAKES_A_PATTERN.has(program)) return uses(withoutPattern(args), true);
  if (program === "find") return uses(args, has("-delete"));
  if (program !== "git") return uses(args, DIRECT.has(program));
  if (has("check-ignore") || (has("rm") && has("--cached"))) return [];
  const files = args.filter((_word, at) => args[at - 1]?.literal !== "-m");
  return uses(
    files,
    args.some(({ literal = "" }) => DIRECT_IN_GIT.has(literal)),
  );
}

function withoutPattern(args: readonly Argument[]): Argument[] {
  if (args.some(({ prefix }) => GIVES_THE_PATTERN.test(prefix)))
    return args.filter((_word, at) => !/^-[a-zA-Z]*e$/.test(args[at - 1]?.literal ?? ""));
  const pattern = args.findIndex(({ prefix }) => !prefix.startsWith("-"));
  return args.filter((_word, at) => at !== pattern);
}
