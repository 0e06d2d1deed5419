import fs from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { judgeCommand } from "../../../src/policy/commands/index.js";
import { judging, outcomeOf, table } from "./judge.js";

function project(setting = {}) {
  const world = judging({ exclude: { paths: ["sub/key"] } }, setting);
  for (const name of [".env", "sub/key", "sub/plain", ".git/config"]) world.write(`root/${name}`, "");
  world.link("root/out", world.dir("other"));
  world.link("root/alias", ".env");
  return world;
}

test("a literal redirection stays within the session's paths", async () => {
  const { exceptions, at } = project();
  const lines = table`
    echo > ../f
    echo >> out/f
    echo > out/../f
    cat < ../f
    echo &> ../f
    echo >& ../f
    exec 3<> ../f
    { echo; } >| '../f'
    echo $(echo > ../f)
    bash -c 'echo > ../f'
    echo > ~/f
    echo > .git/config
    cd .. && echo > f
    (cd sub); echo > ../f
    cd sub | cat; echo > ../f
    cd missing; echo > ../f
    pushd sub; popd; echo > ../f
    cd sub; cd -; echo > ../f`;
  expect(await exceptions("path_not_allowed", [...lines, `echo > ${at("other/f")}`])).toEqual([]);
});

test("devices, descriptors, computed targets and paths reached by cd pass", async () => {
  const lines = table`
    echo > f 2>/dev/null >/dev/stderr 3>&1 4>&- </dev/urandom
    echo > "$TMPDIR/f"
    echo > >(cat)
    echo > '~'
    cd sub && echo > ../f
    mkdir new && cd new && echo > ../f
    cd "$somewhere" && echo > ../f
    { cd ..; } > f
    echo '> ../f'`;
  expect(await project().exceptions("allow", lines)).toEqual([]);
});

test("no argument or redirection opens an excluded file", async () => {
  const lines = table`
    cat .env
    cat < ./.env
    echo >> .env.local
    cat alias
    cat '.e'nv
    node --key=sub/key
    curl -d @.env
    cd sub && cat key
    cd missing; cat .env
    env -C sub cat key
    echo "$(sh -c 'cat sub/../.env')"`;
  const { exceptions, decide } = project();
  expect(await exceptions("path_excluded", lines)).toEqual([]);
  expect((await decide("cd sub; cat key")).failure.message).toBe("Path 'sub/key' is excluded by project configuration");
  const harmless = ["echo .env.absent", "cat key", "cd sub; cat plain .env", "grep -r a --exclude=.env", "cat ../f"];
  expect(await exceptions("allow", [...harmless, `echo ${"a".repeat(5000)} ${"b".repeat(300)}`])).toEqual([]);
});

test("programs may use and name a .env file, and commands may not print or change it", async () => {
  const { exceptions, decide, write } = project();
  for (const name of ["py/.env/pyvenv.cfg", "py/.env/bin/activate", "sub/.env.d/production"]) write(`root/${name}`, "");
  const allowed = table`
    node --env-file=.env app.js
    node --env-file alias app.js
    set -a; . ./.env; source sub/.env.d/production
    timeout 5 docker compose --env-file .env up
    echo .env sub/key >> .gitignore
    grep -qxF .env .gitignore
    grep -e .env .gitignore
    test -f .env && ls -l .env
    git check-ignore .env; git rm --cached .env
    git commit -m .env
    find . -name .env
    cd py; source .env/bin/activate; cat .env/pyvenv.cfg; rm -r .env`;
  const refused = table`
    head -1 .env
    grep KEY .env
    grep -e KEY .env
    grep -f .env notes
    sed -i s/a/b/ .env
    awk 1 .env
    sudo tee .env
    cp .env.example .env
    mv .env plain
    rm .env
    git add -f .env
    git diff --no-index /dev/null .env
    find .env -delete
    cat sub/.env.d/production`;
  expect([await exceptions("allow", allowed), await exceptions("path_excluded", refused)]).toEqual([[], []]);
  expect((await decide("cat .env")).failure.message).toContain("Programs may load it");
});

test("a .env file that is a secret, or lies in an excluded folder, is closed to programs too", async () => {
  const { exceptions, write } = judging({ exclude: { secrets: [".env.production"], paths: ["vendor"] } });
  for (const name of [".env.production", "vendor/.env"]) write(`root/${name}`, "");
  expect(await exceptions("path_excluded", ["source .env.production", "node --env-file=vendor/.env"])).toEqual([]);
});

test("the word after --exclude is left alone, and no other", async () => {
  const { exceptions } = project();
  expect(await exceptions("allow", ["rsync -a --exclude .env . out", "tar cf a.tar --exclude .env ."])).toEqual([]);
  expect(await exceptions("path_excluded", ["rg a --no-ignore .env", "grep --exclude x a .env"])).toEqual([]);
});

test("/tmp is open at its top, and in the sandbox all the way down", async () => {
  const [open, sandboxed] = [project(), project({ sandboxed: true })];
  expect(await open.exceptions("allow", ["echo > /tmp/f"])).toEqual([]);
  expect(await open.exceptions("path_not_allowed", ["echo > /tmp/a/f"])).toEqual([]);
  expect(await sandboxed.exceptions("allow", ["echo > /tmp/a/f"])).toEqual([]);
  expect(await sandboxed.exceptions("path_not_allowed", ["echo > /tmp/../f"])).toEqual([]);
});

test("a root under /tmp keeps its protections, and a link in /tmp is followed", async () => {
  const root = fs.realpathSync(fs.mkdtempSync("/tmp/wgt-"));
  const { confinement, at } = project();
  fs.symlinkSync(at("other/f"), `${root}.link`);
  onTestFinished(() => [root, `${root}.link`].forEach((made) => fs.rmSync(made, { recursive: true })));
  const judge = async (line: string, sandboxed: boolean) =>
    outcomeOf(await judgeCommand(line, { ...confinement, root, workingDir: root }, { cwd: root, sandboxed }));
  expect(await judge("echo > .workgateignore", true)).toBe("path_not_allowed");
  expect(await judge(`echo > ${root}.link`, false)).toBe("path_not_allowed");
});

test("the configuration and an ignore file are not scratch files, even directly in /tmp", async () => {
  const { confinement, root, at } = project();
  const real = `/tmp/wgt-${process.pid}.json`;
  fs.symlinkSync(real, at("linked.json"));
  const linked = { ...confinement, configFile: at("linked.json") };
  for (const line of [`echo > ${real}`, "echo > /tmp/.gooseignore"]) {
    expect(outcomeOf(await judgeCommand(line, linked, { cwd: root, sandboxed: false }))).toBe("path_not_allowed");
  }
});

test("a relative target needs a directory", async () => {
  const confinement = { ...project().confinement, root: undefined, workingDir: undefined };
  const judge = async (line: string) =>
    outcomeOf(await judgeCommand(line, confinement, { cwd: undefined, sandboxed: false }));
  expect([await judge("echo > f"), await judge("echo a > /dev/null")]).toEqual(["directory_not_set", "allow"]);
});

test("a relative target is refused for a server that runs elsewhere", async () => {
  const { confinement, root } = project();
  const judge = async (line: string) =>
    outcomeOf(await judgeCommand(line, confinement, { cwd: undefined, sandboxed: false }));
  const lines = ["echo > f", `echo > ${root}/f`, `cd ${root} && echo > f`, "ls 2>&1"];
  expect(await Promise.all(lines.map(judge))).toEqual(["path_not_allowed", "allow", "allow", "allow"]);
});
