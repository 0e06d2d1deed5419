import { type Argument, computedArgument, literalArgument, mayBeOption } from "./argument.js";
import { computed, optionParser, single } from "./options.js";
import { type Effects, type Interpreter, Unreadable } from "./reading.js";
import { runInput } from "./shells.js";

/** A program of the form `name [options] [operands] command…`. Options are GNU's and BSD's together. */
interface Wrapper {
  readonly options: string;
  /** How many operands stand before the command. */
  readonly operands?: number;
  /** Options with which it runs nothing. */
  readonly idle?: readonly string[];
  /** Options with which an `allow` list must name it too; `true` if always. */
  readonly acts?: true | readonly string[];
  /** Options that it cannot be read with, because they pick another program or give it another name. */
  readonly refused?: readonly string[];
  /** The option that names the command's directory. */
  readonly chdir?: string;
  /** It takes `NAME=value` before the command. */
  readonly variables?: true;
  /** Given no command it starts a shell: always, or with one of these options. */
  readonly shell?: true | readonly string[];
}

function wrapper(form: Wrapper): Interpreter {
  const parse = optionParser(form.options);
  return (args, effects) => {
    const { given, operands } = parse(args);
    const has = (names: true | readonly string[] = []): boolean => names === true || names.some((n) => given.has(n));
    if (has(["help", "version", ...(form.idle ?? [])])) return;
    if (has(form.refused)) throw new Unreadable("one of its options changes which program runs");
    if (has(form.acts)) effects.acts();
    let next = form.operands ?? 0;
    operands.slice(0, next).forEach(single);
    if (form.variables) next += readVariables(operands, effects);
    const command = operands.slice(next);
    if (command.length > 0) effects.runs(command, form.chdir === undefined ? undefined : given.get(form.chdir));
    else if (has(form.shell)) runInput(effects);
  };
}

function readVariables(operands: readonly Argument[], effects: Effects): number {
  let count = 0;
  for (const word of operands) {
    const equals = word.prefix.indexOf("=");
    if (equals < 0 && word.literal !== "-") break;
    single(word);
    if (equals > 0) effects.assigns(word.prefix.slice(0, equals), word.literal?.slice(equals + 1));
    count++;
  }
  return count;
}

/** Joins words into shell code, as `watch` does. */
function joined(words: readonly Argument[]): Argument {
  const hidden = words.find(({ literal }) => literal === undefined);
  return hidden ? computedArgument(hidden.text) : literalArgument(words.map(({ literal }) => literal).join(" "));
}

const plainEnv = wrapper({
  options: `i|ignore-environment 0|null v|debug u|unset= C|chdir= P= a|argv0= block-signal? default-signal?
    ignore-signal? list-signal-handling`,
  refused: ["P", "a"],
  chdir: "C",
  variables: true,
});

/** `env -S` splits a string by rules of its own, so it is read only where those cannot matter. */
const env: Interpreter = (args, effects) => {
  const [, flags, attached] = /^(?:-([iv]*)S|--split-string=?)(.*)$/s.exec(args[0]?.literal ?? "") ?? [];
  if (attached === undefined) return plainEnv(args, effects);
  const text = attached || args[1]?.literal;
  if (text === undefined || /[\\$"'#]/.test(text)) throw new Unreadable("env -S splits its text by rules of its own");
  const words = `${flags ? `-${flags}` : ""} ${text}`.split(/[ \t-\r]+/).filter(Boolean);
  plainEnv([...words.map((word) => literalArgument(word)), ...args.slice(attached ? 1 : 2)], effects);
};

const timeout = wrapper({ options: "f|foreground p|preserve-status v|verbose k|kill-after= s|signal=", operands: 1 });
const nice = wrapper({ options: "n|adjustment# 0 1 2 3 4 5 6 7 8 9" });
const flockOptions = optionParser(`s|shared x|e|exclusive u|unlock n|nonblock|nb o|close F|no-fork verbose
  w|wait|timeout= E|conflict-exit-code=`);
const watchOptions = optionParser(`b|beep c|color C|no-color d|differences? e|errexit g|chgexit p|precise t|no-title
  w|no-wrap r|no-rerun x|exec n|interval= q|equexit=`);
const suOptions = optionParser(
  `l|login m|p|preserve-environment f|fast P|pty c|command|session-command= g|group= G|supp-group= s|shell= u|user=
  w|whitelist-environment=`,
  true,
);
const scriptOptions = optionParser(
  `a|append e|return f|flush F k q|quiet r d force c|command= t|timing? T|log-timing= I|log-in= O|log-out= B|log-io=
  E|echo= m|logging-format= o|output-limit=`,
  true,
);
const chrtOptions = optionParser("a b|batch d|deadline f|fifo i|idle o|other r|rr R v m|max p|pid T= P= D=");
const PERSONALITY = "v|verbose R|addr-no-randomize B|32bit F L I S T X Z 3|3gb 4gb uname-2.6";
const personality = wrapper({ options: `${PERSONALITY} list`, idle: ["list"], shell: true });

export const WRAPPERS: Record<string, Interpreter> = {
  "env genv": env,
  "timeout gtimeout": timeout,
  "nice gnice": nice,
  "nohup gnohup builtin": wrapper({ options: "" }),
  command: wrapper({ options: "p v V", idle: ["v", "V"] }),
  exec: wrapper({ options: "c l a=", refused: ["a"] }),
  "time gtime": wrapper({ options: "p|portability v|verbose q|quiet a|append l h f|format= o|output=", acts: ["o"] }),
  "stdbuf gstdbuf": wrapper({ options: "i|input= o|output= e|error=" }),
  setsid: wrapper({ options: "c|ctty f|fork w|wait" }),
  caffeinate: wrapper({ options: "d i m s u t= w=" }),
  "chronic unbuffer": wrapper({ options: "e v p" }),
  ionice: wrapper({ options: "t|ignore c|class= n|classdata= p|pid= P|pgid= u|uid=", idle: ["p", "P", "u"] }),
  taskset: wrapper({ options: "a|all-tasks c|cpu-list p|pid", operands: 1, idle: ["p"] }),
  choom: wrapper({ options: "n|adjust= p|pid=", idle: ["p"] }),
  uclampset: wrapper({ options: "a R v s m= M= p|pid=", idle: ["p", "s"] }),
  taskpolicy: wrapper({ options: "b B s d= g= c= t= l= p=", idle: ["p"] }),
  prlimit: wrapper({
    options: `c|core? d|data? e|nice? f|fsize? i|sigpending? l|memlock? m|rss? n|nofile? q|msgqueue? r|rtprio? s|stack?
      t|cpu? u|nproc? v|as? x|locks? y|rttime? o|output= p|pid= noheadings raw verbose`,
    idle: ["p"],
  }),
  "linux32 linux64 i386 x86_64 uname26": personality,
  "chroot gchroot": wrapper({
    options: "groups= userspec= skip-chdir u= g= G=",
    operands: 1,
    acts: true,
    shell: true,
  }),
  sudo: wrapper({
    options: `A|askpass b|background B|bell E H|set-home i|login k|reset-timestamp K n|non-interactive P S|stdin s|shell
      l|list v|validate V preserve-env? C|close-from= D|chdir= g|group= p|prompt= T|command-timeout= u|user=`,
    idle: ["l", "v", "V"],
    acts: true,
    chdir: "D",
    variables: true,
    shell: ["s", "i"],
  }),
  doas: wrapper({ options: "n s L u= a=", acts: true, shell: ["s"] }),
  pkexec: wrapper({ options: "u|user= keep-cwd disable-internal-agent", acts: true, shell: true }),
  "fakeroot fakeroot-sysv fakeroot-tcp": wrapper({ options: "u|unknown-is-real", acts: true, shell: true }),
  runcon: wrapper({ options: "", operands: 1, acts: true }),
  unshare: wrapper({
    options: `m u i n p U C T mount? uts? ipc? net? pid? user? cgroup? time? f|fork r|map-root-user c|map-current-user
      map-auto keep-caps kill-child? mount-proc? map-user= map-group= propagation= setgroups= R|root= w|wd= S= G=`,
    acts: true,
    chdir: "w",
    shell: true,
  }),
  nsenter: wrapper({
    options: `a|all F|no-fork preserve-credentials t|target= m|mount? u|uts? i|ipc? n|net? p|pid? U|user? C|cgroup?
      T|time? r|root? w|wd?`,
    acts: true,
    shell: true,
  }),
  setpriv: wrapper({
    options: `d|dump nnp|no-new-privs clear-groups keep-groups init-groups reset-env groups= inh-caps= ambient-caps=
      bounding-set= ruid= euid= rgid= egid= reuid= regid= securebits= pdeathsig=`,
    acts: true,
  }),
  "strace ltrace": wrapper({
    options: "f c C t T r q v x y i k w z Z S e= o= p= s= P= a= u= trace= output=",
    acts: true,
  }),
  "sandbox-exec": wrapper({ options: "f= n= p= D=", acts: true }),
  lockf: wrapper({ options: "k n s w t=", operands: 1, acts: true }),
  daemon: wrapper({ options: "c f r S p= P= o= t= u=", acts: true }),
  "xvfb-run": wrapper({ options: "a|auto-servernum d n|server-num= s|server-args= e|error-file=", acts: true }),
  "ssh-agent": wrapper({ options: "c s d D k a= t= E=", acts: true }),
  logsave: wrapper({ options: "a s v", operands: 1, acts: true }),
  "busybox toybox": wrapper({ options: "list", acts: true }),
  "systemd-run": wrapper({ options: "user scope wait q|quiet t|pty P|pipe G|collect d|same-dir u|unit=", acts: true }),
  "at batch newgrp": (_args, effects) => runInput(effects),
  "parallel apply run-parts start-stop-daemon capsh sg ld.so"(args) {
    if (/^--(?:help|version)$/.test(args[0]?.literal ?? "")) return;
    throw new Unreadable("it builds the commands that it runs. Run them directly, or with xargs");
  },
  chrt(args, effects) {
    const { given, operands } = chrtOptions(args);
    // Newer versions let the priority be left out.
    if (!given.has("p")) effects.runs(operands.slice(/^[+ ]*\d+$/.test(operands[0]?.literal ?? "") ? 1 : 0));
  },
  setarch(args, effects) {
    personality(args[0] && !mayBeOption(args[0]) && single(args[0]) ? args.slice(1) : args, effects);
  },
  arch(args, effects) {
    const first = args.findIndex(({ literal = "" }) => !/^-(?:32|64|arm64e?|x86_64h?|i386|c|h|-\w+)$/.test(literal));
    const command =
      first < 0 ? [] : args.slice(args[first]?.literal === "-arch" && single(args[first + 1]) ? first + 2 : first);
    if (command[0]?.prefix.startsWith("-")) throw computed(command[0]);
    effects.runs(command);
  },
  flock(args, effects) {
    const [file, ...command] = flockOptions(args).operands;
    single(file);
    effects.acts();
    if (command[1] && /^(?:-c|--command)$/.test(command[0]?.literal ?? "")) effects.runsCode(command[1], "sh");
    else effects.runs(command);
  },
  watch(args, effects) {
    const { given, operands } = watchOptions(args);
    if (given.has("x")) effects.runs(operands);
    else effects.runsCode(joined(operands), "sh");
  },
  "su runuser"(args, effects) {
    const { given, operands } = suOptions(args);
    effects.acts();
    if (given.has("u")) return effects.runs(operands);
    if (given.has("s") || operands.filter(({ literal }) => literal !== "-").length > 1) {
      throw new Unreadable("it picks a shell, or gives that shell arguments. Use -c alone");
    }
    const code = given.get("c");
    if (code) effects.runsCode(code, "sh");
    else runInput(effects);
  },
  script(args, effects) {
    const { given, operands } = scriptOptions(args);
    effects.acts();
    const code = given.get("c");
    if (code) effects.runsCode(code, "sh");
    // BSD takes the command after the file, with options that GNU would claim.
    if (operands[1]) effects.runs(args.slice(args.indexOf(operands[1])));
    else if (!code) runInput(effects);
    single(operands[0]);
  },
};
