import { describe, expect, test } from "vitest";
import { judgeCommand, judgeInput } from "../../../src/policy/commands/index.js";
import { narrowPolicy } from "../../../src/policy/policy.js";
import { judging, outcomeOf, table } from "./judge.js";

const REFUSED = "command_not_allowed";

describe("deny", () => {
  const denying = (setting = {}) => judging({ commands: { deny: ["touch", "git push", "mk*"] } }, setting);

  async function unmatched(lines: string[], rule = "touch") {
    const { decide } = denying();
    const decisions = await Promise.all(lines.map(decide));
    return lines.filter((_, at) => decisions[at].failure?.details.matchedPattern !== rule);
  }

  test("finds a command wherever it stands", async () => {
    const lines = table`
      TOUCH x
      /usr/bin/touch x
      touch.exe x
      t'ou'"ch" x
      \touch x
      $'\x74ouch' x
      to\⏎uch x
      A=1 >f touch x
      true; touch x
      true⏎touch x
      true | touch x
      ! time touch x &
      echo $(touch x)
      echo "´touch x´"
      cat <(touch x)
      echo > "$(touch x)"
      if a; then b; elif c; then d; else touch x; fi
      case a in $(touch x)) ;; esac
      f() { touch x; }
      coproc touch x
      cat <<E⏎$(touch x)⏎E
      echo §{A:-$(touch x)} 
      echo $((1 + $(touch x)))
      a[$(touch x)]=1
      export a=(1 $(touch x))
      [[ a =~ $(touch x) ]]
      for ((i = $(touch x); ; )); do :; done`;
    expect(await unmatched(lines)).toEqual([]);
  });

  test("follows wrappers, with GNU's options and BSD's", async () => {
    const lines = table`
      env -i -u B A=1 touch x
      env - touch x
      env -S 'A=1 touch x'
      command -p builtin exec touch x
      timeout -k 1 --signal=KILL 5 nice -n 5 nohup touch x
      nice -10 stdbuf -oL setsid -w ionice -c3 taskset 1 chrt -i 0 touch x
      /usr/bin/time -f %e touch x
      xargs -n1 -P 4 touch
      xargs -I{} touch {}
      xargs -J % touch % x
      find . -name a -exec echo {} \; -execdir touch {} +
      find . -exec echo "$end" -exec touch x \;
      find . "$action" touch x \;
      bash -lc 'touch x'
      bash -o pipefail -ec -- 'sh -c "touch x"'
      zsh -c 'touch x'
      bash <<'E'⏎touch x⏎E
      sh <<< 'touch x'
      bash ./touch
      source ./touch
      sudo -u root A=1 touch x
      su -c 'touch x' root
      flock lock touch x
      flock lock -c 'touch x'
      watch -n 1 'touch x'
      script -qc 'touch x' /dev/null
      script -q /dev/null touch x
      chroot / touch x
      caffeinate -i arch -arm64 touch x
      setarch x86_64 -R touch x
      busybox touch x
      trap 'touch x' EXIT
      jobs -x touch x
      eval 'touch x'
      sort --compress-program=touch
      split --filter 'touch x'
      rg --pre touch a
      rsync -avze 'touch x' a b:
      rsync -avetouch a b:
      tar -cI touch -f a .
      tar cf a --checkpoint-action=exec='touch x' .
      at now <<< 'touch x'`;
    expect(await unmatched(lines)).toEqual([]);
  });

  test("refuses a program named among tar's options without dashes", async () => {
    expect(await denying().exceptions(REFUSED, ["tar cIf touch a .", "tar czf a ."])).toEqual([
      ["tar czf a .", "allow"],
    ]);
  });

  test("matches across options, and where a computed word could complete the rule", async () => {
    const lines = table`
      git -C x push
      git - push
      git -c a=b --no-pager --git-dir x push origin
      git --git-dir=x push
      git "$verb"
      git p§{rest}
      git -C $dir status
      git pus?
      git {push,origin}
      git ~
      echo push | xargs git`;
    expect(await unmatched(lines, "git push")).toEqual([]);
  });

  test("refuses what cannot be read", async () => {
    const lines = table`
      $c x
      "$(which ls)"
      l? x
      {ls,x}
      ~ x
      eval "$x"
      eval ls
      ls 'x
      echo $(if)
      echo ls | sh
      bash -s a
      bash /dev/stdin
      source <(echo ls)
      bash -c "$code"
      bash <<E⏎$code⏎E
      env $x ls
      env A=$x ls
      env --unheard-of ls
      env -S 'l\s'
      timeout $t ls
      find . $x
      find . -exec {} \;
      xargs env
      xargs -I{} sh -c 'echo {}'
      alias ls=id
      hash -p /bin/id ls
      enable -f x.so ls
      BASH_CMDS[ls]=/bin/id
      declare 'BASH_ALIASES[ls]=id'
      printf -v "$name" x
      declare -n a=b
      env 'BASH_FUNC_ls%%=() { id; }' bash -c ls
      exec -a git-push git
      set -k
      set -o history -H
      mapfile -C id
      compgen -C id
      PS4='$(id)'; set -x
      BASH_ENV='$(id)' bash -c :
      echo §{x@P}
      $\⏎"id"
      echo "§{HOME%<({id,a})}"
      $\⏎unset id
      v=(a $(id))x
      v=(<(id))x
      echo "§{HOME%§{u:-<(id)}}"
      echo "§{u:-$'$(id)'}"
      echo "§{u:-"´echo \; id´"}"
      echo $((1 + #(⏎id)))
      echo >&'$(id)'
      a=(); v='($(id))'; declare a=$v
      xargs -P"$n" 1 id
      cat <<E⏎§{u:-'$(id)'}⏎E
      x='a[$(id)]'; echo $((x))
      [[ 1 -eq 'a[$(id)]' ]]
      test -v 'a[$(id)]'
      printf -v 'a[$(id)]' x
      declare -a 'a=($(id))'
      sh -c '((id))'
      zsh -c '=id'
      parallel id ::: a`;
    expect(await denying().exceptions(REFUSED, [...lines, "i\0d"])).toEqual([]);
    expect(await judging({}).exceptions("allow", lines)).toEqual([]);
  });

  test("takes text for text", async () => {
    const lines = table`
      echo 'a; touch b'
      git log --format=%H touch
      cat <<'E'⏎$(touch x)⏎E
      true # touch x
      git stash push
      echo \$a "\$(touch) \´a\´ 5$" a$ $
      cat <<E⏎\$(touch x) $a $⏎E
      echo "§{text//$'\n'/ }" $((16#ff + $# + §{#a}))
      git --no-pager log push
      git -C "$dir" status
      git commit -m push
      command -v touch
      find . -name touch
      timeout 5 echo touch
      sh -c 'echo "$1"' _ touch
      n=$(wc -l < f); echo $((n + 1))`;
    expect(await denying().exceptions("allow", lines)).toEqual([]);
  });

  test("finds a rule's options in any order and place", async () => {
    const { exceptions } = judging({ commands: { deny: ["rm -rf", "git push --force", "./bin/*", "python -m pip"] } });
    const refused = [
      "rm -fr a",
      "rm -r -v -f a",
      "rm a -rf",
      "rm $a",
      "git push o m --force",
      "bin/x",
      "python -m pip",
    ];
    expect(await exceptions(REFUSED, refused)).toEqual([]);
    const passed = [
      "rm -r a",
      'rm -f "$a"',
      "rm *.o",
      "rm -- -rf",
      'git push origin "$b"',
      "x",
      "python -m pytest pip",
    ];
    expect(await exceptions("allow", passed)).toEqual([]);
  });

  test("a computed word that can only be a file is not taken for rm's options", async () => {
    const { exceptions } = judging({ commands: { deny: ["rm -rf", "git push"] } });
    const passed = table`
      for f in *.tmp; do rm "$f"; done
      ls *.tmp | xargs -I{} rm {}
      find . -name '*.pyc' | xargs rm -f
      find build -type f -print0 2>/dev/null | xargs -0 rm`;
    expect(await exceptions("allow", passed)).toEqual([]);
    const refused = table`
      rm "$a" b
      rm "$@"
      echo -rf a | xargs rm
      find . -name a | xargs rm -rf
      find . -printf '-rf a' | xargs rm
      find . -exec echo -rf a ';' | xargs rm
      find . -type f | xargs rm < list
      find . -type f | xargs -a list rm
      find . -type f | sed s/./-rf/ | xargs rm
      find . -type f | sh
      find push -type d | xargs git`;
    expect(await exceptions(REFUSED, refused)).toEqual([]);
  });

  test("names the command and the rule, with control characters made visible", async () => {
    const { failure } = await denying().decide("ls && env touch '\u001b[2J'");
    expect(failure.message).toBe("`touch '\\u001b[2J'` is not allowed: it matches 'touch' in commands.deny.");
    expect(failure.details).toEqual({
      setting: "commands.deny",
      matchedPattern: "touch",
      command: "touch '\\u001b[2J'",
    });
  });

  test("keeps code out of the variables of a terminal, where a later line could evaluate it", async () => {
    expect(await denying({ persistent: true }).exceptions(REFUSED, ["x='a[$(id)]'"])).toEqual([]);
  });
});

describe("allow", () => {
  const allowing = () =>
    judging({ commands: { allow: ["ls", "echo", "git status", "npm run test:*", "export", "read", "unset", "["] } });

  test("passes listed commands, also behind wrappers that only run them", async () => {
    const lines = table`
      ls -a | echo "$(git status -s)" 2>&1
      LANG=C GIT_PAGER=cat git status
      IFS= read -r line
      npm run "test:$kind"
      timeout 5 env A=1 ls
      echo a | xargs ls
      bash -c 'ls; echo'
      find . -exec ls {} +
      for i in 1 2; do echo $((i + 1)); done
      [ "$a" = "$b" ]`;
    expect(await allowing().exceptions("allow", lines)).toEqual([]);
  });

  test("refuses all else, and whatever changes what a listed name runs", async () => {
    const lines = table`
      ls; id
      lsblk
      LS
      ./ls
      git -C x status
      git "$x"
      npm run build
      env
      ./env ls
      sudo ls
      bash ls
      bash --rcfile x -ic ls
      time -p /usr/bin/time -o f ls
      find . -delete -exec ls \;
      PATH=. ls
      PATH=.; ls
      env LD_PRELOAD=x.so ls
      export PATH=.
      export "$x"
      read PATH
      unset PATH
      for PATH in .; do ls; done
      echo §{BASH_ENV:=x}
      echo $((PATH = 0))
      ls {PATH}>f
      GIT_CONFIG_COUNT=1 git status
      x=$(echo); echo $((x))
      echo $(($(echo)))
      echo §{!x}
      [ $x ]`;
    expect(await allowing().exceptions(REFUSED, lines)).toEqual([]);
  });

  test("an empty list allows nothing, and every layer must match", async () => {
    expect(await judging({ commands: { allow: [] } }).exceptions(REFUSED, ["ls", "> f", "[[ a ]] > f"])).toEqual([]);
    const { confinement, root } = allowing();
    const policy = narrowPolicy(confinement.policy, { commands: { allow: ["ls", "id"] } });
    const judge = (line: string) => judgeCommand(line, { ...confinement, policy }, { cwd: root, sandboxed: false });
    expect((await Promise.all(["ls", "id", "echo"].map(judge))).map(outcomeOf)).toEqual(["allow", REFUSED, REFUSED]);
  });
});

describe("ask", () => {
  test("deny beats ask, and ask beats allow", async () => {
    const { decide, exceptions } = judging({
      commands: { allow: ["git"], ask: ["git push", "curl"], deny: ["git push -f"] },
    });
    expect(await decide("git status && git -C x push")).toEqual({
      verdict: "ask",
      rule: "git push",
      matches: [{ setting: "commands.ask", rule: "git push", command: "git -C x push" }],
    });
    expect(await exceptions("ask", ["git status; timeout 1 git push"])).toEqual([]);
    expect(await exceptions(REFUSED, ["git push; git push -f", "git push; id", "curl x"])).toEqual([]);
    expect(await exceptions("path_not_allowed", ["git push > ../x"])).toEqual([]);
  });

  test("names every rule that the person is agreeing to", async () => {
    const { decide } = judging({ commands: { ask: ["git push", "curl"] } });
    expect(await decide('git "$verb"; curl x; curl y')).toMatchObject({ verdict: "ask", rule: "git push, curl" });
  });
});

describe("terminal input", () => {
  async function outcomes(policy: object, inputs: string[]) {
    const { confinement, root } = judging(policy);
    const judge = (input: string) => judgeInput(input, confinement, { cwd: root, sandboxed: false });
    return (await Promise.all(inputs.map(judge))).map(outcomeOf);
  }
  const pieces = ["tou", "ls\ntou", "tou\\\n", "echo 'a\n", "ls |\n", "cat <<E\n", "ls\rtouch x\n", "x\u0015touch\n"];

  test("is whole lines under command rules, each judged", async () => {
    const policy = { commands: { deny: ["touch"] } };
    const refused = [...pieces, "ls\ntouch x\n", "cat <<'E'\ntouch x\nE\n"];
    expect(await outcomes(policy, refused)).toEqual(refused.map(() => REFUSED));
    expect(await outcomes(policy, ["y\n", "\n", "ls\npwd\n"])).toEqual(["allow", "allow", "allow"]);
  });

  test("is free without rules, except for the paths that it names", async () => {
    expect(await outcomes({}, pieces)).toEqual(pieces.map(() => "allow"));
    expect(await outcomes({}, ["cd ..\necho > x\n"])).toEqual(["path_not_allowed"]);
  });
});

describe("size", () => {
  const fill = (piece: string, share = 1) => piece.repeat(Math.floor(((256 << 10) * share) / piece.length));

  test("refuses deep nesting, whatever the rules", async () => {
    const nest = (open: string, close: string) => `${open.repeat(10_000)}ls${close.repeat(10_000)}`;
    const lines = [
      nest("$(", ")"),
      nest("( ", " )"),
      nest("{ ", "; }"),
      nest("${a:-", "}"),
      nest('"$(', ')"'),
      fill("env "),
      fill("$("),
      fill("<("),
      fill("<<E "),
      fill("$(: ')'; "),
    ];
    expect((await judging({}).exceptions(REFUSED, lines)).map(([line]) => line.slice(0, 20))).toEqual([]);
  });

  test("reads a long line to its end", async () => {
    const { decide } = judging({ commands: { deny: ["touch"] } });
    for (const piece of ["ls a; ", "ls | ", "ls && ", "cd a; ", "A=1 "]) {
      expect((await decide(`${fill(piece)}touch x`)).failure.details.matchedPattern).toBe("touch");
    }
  });
});
