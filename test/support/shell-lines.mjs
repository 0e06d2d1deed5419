// Seeded shell lines. None holds a slash, a tilde or two dots, so running one touches nothing outside its directory.

const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

const HARMLESS = [
  "fine",
  "fine a",
  "echo denied",
  "tool status",
  "tool -C push log",
  "fine 'a; denied'",
  "fine \\; denied",
];
const FORBIDDEN = [
  "denied",
  "de'ni'ed a",
  '"denied"',
  "\\denied",
  "$'\\x64enied'",
  "den\\\nied",
  '$"denied"',
  "{denied,a}",
  "denie?",
  "$(echo denied)",
  "${unset:-denied}",
  "$unset denied",
  "den${unset}ied",
  "tool push",
  "tool -C a push",
  "tool --quiet push",
  "tool $unset push",
  "tool {push,a}",
  "tool pus[h]",
  'tool "$(echo push)"',
];
const WRAPPERS = [
  "env",
  "env -u B A=1",
  "env --",
  "env -S",
  "command",
  "builtin command",
  "exec",
  "nice",
  "nice -n 1",
  "nohup",
  "timeout 5",
  "timeout -s KILL 5",
  "stdbuf -oL",
  "setsid -w",
  "flock -s lock",
  "xargs",
  "xargs -n1",
  "jobs -x",
];
const SIMPLE_FORMS = [
  (words) => `A=1 ${words}`,
  (words) => `>out ${words} 2>&1`,
  (words) => `echo a | xargs -I{} ${words} {}`,
  (words) => `echo ${words} | xargs env`,
  (words) => `find push -exec ${words} {} \\;`,
  (words) => `find push -exec ${words} {} +`,
  (words) => `v=${quoted(words)}; $v`,
  (words) => `set -- ${words}; "$@"`,
  (words) => `v=-exec; find push "$v" ${words} \\;`,
  (words) => `echo &>out ${words}`,
  (words) => `((${words}))`,
  (words) => `[[ a || ${words} ]]`,
];
const EXPANSIONS = [
  "$(@)",
  '"$(@)"',
  "`@`",
  '"`@`"',
  "'$(@)'",
  "\\$(@)",
  '"\\$(@)"',
  "<(@)",
  "${u:-$(@)}",
  "\"${u:-'$(@)'}\"",
  "${u:-'$(@)'}",
  "${HOME#$(@)}",
  "${HOME:$(@)}",
  "${u[$(@)]}",
  "${u['$(@)']}",
  "$((1 + $(@)))",
  "$[$(@)]",
  "$(('u[$(@)]'))",
  "{a,$(@)}",
  "[$(@)]",
  "$'$(@)'",
  "'u[$(@)]'",
  "${u:-<(@)}",
  '"${HOME%"$(@)"}"',
  "$((@); (:))",
];
const USES = [
  "fine @",
  "echo a@b",
  "v=@",
  "v=(a @)",
  "v[@]=1",
  "export v=@",
  "declare -a v=@",
  "fine <<< @",
  "fine > @",
  "[[ @ ]]",
  "[[ a == @ ]]",
  "[[ a =~ @ ]]",
  "[[ 1 -eq @ ]]",
  "[[ -v @ ]]",
  "[ -v @ ]",
  "((@))",
  "let @",
  "case @ in a) ;; esac",
  "case a in @) ;; esac",
  "for v in @; do fine $((v)); done",
  "for ((@; 0; )); do :; done",
  "v=@; echo $((v))",
  "v=@; echo ${!v}",
  "v=@; echo ${HOME:v}",
  "declare -i v=@",
  "printf -v @ a",
  "read @ <<< a",
  "u=(1); unset @",
  "fine <<E\n@\nE\n:",
  "fine <<'E'\n@\nE\n:",
  "fine <<-E\n\t@\n\tE\n:",
  "fine # @\n:",
  "RANDOM=@",
  "echo >&@",
  "v=@; echo 1>&$v",
  "u=(); v=\\(@\\); declare u=$v",
  'v=@; [ -v "$v" ]',
  "v=([@]=a)",
  "fine <<E\n${u:-@}\nE\n:",
  'fine "${u:-@}"',
  'fine "${HOME%@}"',
  "fine ${HOME^@}",
  "fine <<@\na\n",
];
const COMPOUNDS = [
  "@; @",
  "@\n@",
  "@ && @",
  "@ || @",
  "@ | @",
  "@ & wait",
  "( @ )",
  "{ @; }",
  "! @",
  "time @",
  "coproc { @; }; wait",
  "if @; then @; else @; fi",
  "for v in a; do @; done",
  "while @; do break; done",
  "case a in a) @;& b) @;; esac",
];
const CODE_FORMS = [
  (code) => `bash -c ${quoted(code)}`,
  (code) => `sh -ec ${quoted(code)} a`,
  (code) => `bash <<< ${quoted(code)}`,
  (code) => `echo ${quoted(code)} | bash`,
  (code) => `eval ${quoted(code)}`,
  (code) => `trap ${quoted(code)} EXIT`,
  (code) => `source <(echo ${quoted(code)})`,
  (code) => `flock -s lock -c ${quoted(code)}`,
  (code) => `shopt -s expand_aliases; alias other=${quoted(code)}\nother`,
];
const NOISE = [..."'\"\\`$#;&|(){}[]<>!=-*\n\t\r ".split(""), "\\\n", "$(", "${", "<<E\n", "\nE\n", "$'", "))"];

export function shellLine(seed) {
  let state = seed >>> 0;
  const below = (count) => {
    state = (state + 0x9e3779b9) >>> 0;
    const mixed = Math.imul(state ^ (state >>> 16), 0x85ebca6b);
    return (Math.imul(mixed ^ (mixed >>> 13), 0xc2b2ae35) >>> 8) % count;
  };
  const pick = (choices) => choices[below(choices.length)];
  const filled = (form, make) => form.replaceAll("@", make);
  const simple = () => (below(3) === 0 ? `${pick(WRAPPERS)} ${simple()}` : pick(below(4) === 0 ? FORBIDDEN : HARMLESS));
  let functions = 0;
  const command = (depth) => {
    const inner = () => command(depth - 1);
    const kind = depth === 0 ? below(3) : below(12);
    if (kind < 2) return simple();
    if (kind < 3) return pick(SIMPLE_FORMS)(simple());
    if (kind < 7) return filled(pick(USES), () => filled(pick(EXPANSIONS), inner));
    if (kind < 9) return filled(pick(COMPOUNDS), inner);
    if (kind < 11) return pick(CODE_FORMS)(inner());
    const name = `f${functions++}`;
    return `${name}() { ${inner()}; }; ${name}`;
  };

  let line = command(1 + below(3));
  for (let changes = below(2) * (1 + below(3)); changes > 0; changes--) {
    const at = below(line.length + 1);
    line = line.slice(0, at) + (below(4) === 0 ? "" : pick(NOISE)) + line.slice(at + (below(3) === 0 ? 1 : 0));
  }
  return line;
}
