import fc from "fast-check";
import { expect, test } from "vitest";
import { scratch } from "../../support/scratch.js";
import { STAND_IN_RULES, standIns } from "../../support/stand-ins.mjs";
import { judging, table } from "./judge.js";

const SAMPLE_RULES = { commands: { deny: ["sudo"], ask: ["git push"] } };

test("a variable that the line sets to a literal is followed", async () => {
  const lines = table`
    d=src; find $d -name '*.ts'
    D=../repo && git -C $D status
    cd app && D=repo && git -C §{D} status || true
    # Look⏎set -e⏎D=repo⏎git -C $D status⏎git -C $D/sub log
    export D=repo; git -C $D status
    top=repo; sub=$top/lib; git -C $sub status
    for d in src test; do find $d -type f; git -C $d status; done
    d=src; find $d; d=test; find $d
    all="src test"; find $all -type f; for d in $all; do find $d; done
    cc=gcc; $cc main.c
    t=5; timeout $t make
    verb=status; git "$verb"
    d=src; if [ -d $d ]; then echo "$(find $d | wc -l)"; fi
    d=src; find $d | while IFS= read -r f; do wc "$f"; done
    d=src; log() { echo "$1"; }; trap 'echo done' EXIT; find $d`;
  expect(await judging(SAMPLE_RULES).exceptions("allow", lines)).toEqual([]);
});

test("what the variable holds is judged", async () => {
  const { exceptions, decide } = judging(SAMPLE_RULES);
  expect(await exceptions("ask", ["v=push; git $v", "D='repo push'; git -C $D status"])).toEqual([]);
  expect((await decide("c=sudo; $c ls")).failure.details.matchedPattern).toBe("sudo");
});

test("a variable that may hold something else is not followed", async () => {
  const lines = table`
    git -C $D status
    D=$(pwd); git -C $D status
    D='*'; git -C $D status
    D=~/repo; git -C $D status
    D=repo git -C $D status
    test -d repo && D=repo; git -C $D status
    true || D=repo && git -C $D status
    (D=repo); git -C $D status
    D=repo & git -C $D status
    D=repo | git -C $D status
    D=repo; read D; git -C $D status
    D=repo; . ./settings; git -C $D status
    D=repo; while true; do git -C $D status; D='repo push'; done
    load() { . ./settings; }; D=repo; load; git -C $D status
    D=repo; bash -c 'git -C $D status'
    D=aXpush; IFS=X; git -C $D status
    D=repo; git -C $D{1,2} status
    echo $((1 / 0)); D=repo⏎git -C $D status
    REPLY=repo; read; git -C $REPLY status
    v=h; git pus[$v]`;
  expect(await judging(SAMPLE_RULES).exceptions("ask", lines)).toEqual([]);
});

const SETS = table`
  v=status
  v=status
  v=log
  export v=status
  v=aXpush
  v=PUSH
  v=pu
  v=h
  v=fine
  w=status; v=$w
  v=
  v='a push'
  v='pus?'
  v=push`;
const UPSETS = table`
  :
  unset v
  v+=sh
  export 'v+=sh'
  read v <<< push
  printf -v v push
  v=(push)
  v=([1]=a)
  v[0]=push
  IFS=X
  declare -l v
  readonly v
  UID=0
  echo $((1 / 0))
  shift 1 2
  for v in push; do :; done
  trap v=push DEBUG
  f() { v=push; }; f
  export() { :; }
  c=read; $c v <<< push
  w='v=0'; ((w))
  echo v=push > f; . ./f`;
const USES = table`
  tool $v
  tool $v push
  tool -C $v push
  tool -C $v status
  tool "$v"
  tool §{v}sh
  tool pus[$v]
  tool $v{a,b} push
  $v denied
  bash -c 'tool $v push'`;
const SHAPES = table`
  @; @
  @; @
  @⏎@
  @⏎@
  @ && @
  @ || @
  @ | @
  { @; } & wait; @
  (@); @
  if @; then @; fi
  if fine; then :; else @; fi; @
  for n in 1 2; do @; @; done
  for v in status log; do @; done; @
  g() { @; }; @; g
  echo "$(@⏎@)"`;

test("no line that passes by a followed variable makes a denied call in real bash", async () => {
  const { decide } = judging({ commands: STAND_IN_RULES[0] });
  const forbiddenCalls = standIns(scratch().base);
  const pick = (choices: string[]) => fc.constantFrom(...choices);
  const join = (shape: string, ...pieces: string[]) => shape.replaceAll("@", () => pieces.shift() ?? "");
  const lines = fc
    .tuple(pick(SHAPES), pick(SHAPES), pick(SETS), fc.oneof(pick(UPSETS), pick([":", "fine"])), pick(USES), fc.nat(3))
    .map(([outer, inner, set, upset, use, order]) =>
      [
        join(outer, join(inner, set, upset), use),
        join(outer, join(inner, upset, set), use),
        join(outer, set, join(inner, use, upset)),
        join(outer, set, join(inner, upset, use)),
      ].at(order),
    );
  const passed = [];
  for (const line of fc.sample(lines, { seed: 18, numRuns: 2500 }))
    if ((await decide(line)).verdict === "allow") passed.push(line);
  const offending = [];
  for (const line of passed) if ((await forbiddenCalls(line)).length > 0) offending.push(line);
  expect(offending).toEqual([]);
  expect(passed.length).toBeGreaterThan(100);
});
