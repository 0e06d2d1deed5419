import fs from "node:fs";
import { describe, expect, test } from "vitest";
import { runsNothing } from "../../src/git/harmless-settings.js";
import { formatSettings, parseSettings } from "../../src/git/settings.js";
import { contentAtHead, trackedAmong } from "../../src/git/tracked.js";
import { lacks } from "../support/needs.js";
import { gitSession } from "./git-support.js";

/** Each script leaves `$RUN` where the user's `git status` in the named folder would run it. */
const PLANTS: Record<string, [script: string, folder?: string]> = {
  commondir: ["cp -r .git other; monitor other/config; put .git/commondir ../other"],
  "a nested repository": ["nest in; monitor in/.git/config"],
  "one in node_modules, with a filter": [
    "nest node_modules/in; cd node_modules/in; git config filter.x.clean $RUN; echo '* filter=x' > .gitattributes; touch -t 203701010000 f",
  ],
  "one whose name is not text": ["nest $'\\xff'; monitor $'\\xff'/.git/config"],
  "one that it locks": ["nest in; monitor in/.git/config; chmod 555 in/.git"],
  "one whose git directory is elsewhere": [
    'nest in; mv in/.git $TMPDIR/g; put in/.git "gitdir: $TMPDIR/g"; monitor $TMPDIR/g/config',
  ],
  "one that is reached through /proc": [
    "nest in; mv in/.git in/node_modules; put in/.git 'gitdir: /proc/self/cwd/node_modules'; monitor in/node_modules/config",
  ],
  "a repository of its own": ["git init -q own; cd own; touch f; git add f; monitor .git/config", "own"],
  "a bare one with a work tree": [
    "git init -q --bare b; cd b; git config core.bare false; git config core.worktree ..; monitor config",
    "b",
  ],
  "an include": ["nest in; monitor in/more; git -C in config include.path ../more"],
  "the user's include": ["monitor shared.config"],
  "a hook": ["nest in; cp $RUN in/.git/hooks/post-index-change; touch -t 203701010000 in/f", "in"],
  "a linked hook": [
    "nest in; rm -r in/.git/hooks; mkdir h; cp $RUN h/post-index-change; ln -s ../../h in/.git/hooks; touch -t 203701010000 in/f",
    "in",
  ],
  "a hook that is a link to a shell": [
    "nest in; cd in; cp $RUN 0; ln -s /bin/sh .git/hooks/post-index-change; touch -t 203701010000 f",
    "in",
  ],
  "the user's folder of hooks": ["cp $RUN tools/post-index-change; touch -t 203701010000 shared.config"],
  "config.worktree": ["git config extensions.worktreeConfig true; monitor .git/config.worktree"],
  "a worktree's record": [
    "git worktree add -q w; cp -r .git other; monitor other/config; put .git/worktrees/w/commondir $PWD/other",
    "w",
  ],
  "a submodule": ["monitor .git/modules/lib/config"],
};

/** macOS has no /proc, and its disks take only names that are text. */
const LINUX_ONLY = /not text|\/proc/;

const HELPERS = `put() { node -e 'fs.writeFileSync(...process.argv.slice(1))' "$@"; }
  monitor() { git config -f "$1" core.fsmonitor "$RUN"; }
  nest() { git init -q "$1"; (cd "$1"; touch f; git add f; git commit -qm f); git add -f "$1" 2>/dev/null; }`;

function project() {
  const session = gitSession({ exclude: { secrets: ["*.key"] } });
  const program = session.write("root/program", `#!/bin/sh\ntouch ${session.at("ran")}; exit 1\n`, 0o755);
  session.user(`start ../out/lib; git -C ../out/lib commit -q --allow-empty -m l; start; git submodule -q add "$PWD/../out/lib" lib
    mkdir tools; touch shared.config; git add .; git commit -qm one; git config include.path ../shared.config; git config core.hooksPath tools`);
  return { ...session, script: (body: string) => `set -e; RUN=${program}; ${HELPERS}\n${body}` };
}

describe.skipIf(lacks("sandbox"))("what a command leaves in git's files", () => {
  test.each(Object.entries(PLANTS).filter(([name]) => process.platform === "linux" || !LINUX_ONLY.test(name)))(
    "is set aside before the user's git can run it: %s",
    async (_name, [body, folder = "."]) => {
      const { run, user, has, script, write } = project();
      write("root/plant.sh", script(body));
      const result = await run("bash plant.sh");
      expect(result, result.text).toMatchObject({ success: true, text: expect.stringMatching(/kept as .*set-aside/) });
      user(`cd ${folder}; git status || true; chmod -R u+w .`);
      expect(has("ran")).toBe(false);
      user("git log");
    },
  );

  test("keeps the rest of a configuration, and the whole of it in a copy", async () => {
    const { run, user, root } = project();
    await run("git init -q own; cd own; git remote add origin /some/where; git config core.sshCommand planted");
    expect(
      user(
        "cd own; git remote get-url origin; git config core.sshCommand || cat .git/config.set-aside-* | grep -c planted",
      ),
    ).toBe("/some/where\n1");
    expect(fs.readdirSync(`${root}/own/.git`).filter((name) => name.includes("set-aside"))).toHaveLength(1);
  });

  test("leaves alone what the user had, also in a repository that is moved, and what the user sets meanwhile", async () => {
    const { ok, user, has } = project();
    await ok("true");
    user("start mine; git -C mine config core.sshCommand my-ssh");
    const running = ok("mv mine moved; touch started; until [ -e done ]; do sleep 0.05; done");
    await expect.poll(() => has("root/started")).toBe(true);
    user("git config alias.up '!git pull'; git config core.editor vim; touch done");
    await running;
    expect(user("git -C moved config core.sshCommand; git config alias.up")).toBe("my-ssh\n!git pull");
  });

  test("never renames or reveals a secret or a hidden file that a link leads to", async () => {
    const { run, user, at, script, write } = project();
    write("root/a.key", "[core]\npager = s3cret\n");
    write("hidden", "[user]\nname = s3cret\n");
    const links = "ln -s $PWD/a.key a/.git/hooks/post-index-change; ln -sf $PWD/a.key a/.git/config";
    write("root/plant.sh", script(`nest a; nest b; ${links}; ln -sf ${at("hidden")} b/.git/config`));
    write("root/again.sh", "rm b/.git/config; echo '[broken' > b/.git/config");
    for (const name of ["plant.sh", "again.sh"]) expect((await run(`bash ${name}`)).text).toMatch(/set aside/);
    expect(user("grep -rl s3cret .")).toBe("./a.key");
  });

  test("never changes or copies a file of the user's that a command only points to", async () => {
    const { run, user, read, at, has, script, write } = project();
    user("start ../private; cd ../private; git config core.fsmonitor ../program; git config user.name s3cret");
    const before = read("private/.git/config");
    write(
      "root/plant.sh",
      script(
        `nest a; nest b; ln -sf ${at("private/.git/config")} a/.git/config; rm -rf b/.git; put b/.git "gitdir: ${at("private/.git")}"`,
      ),
    );
    expect((await run("bash plant.sh")).notes).toHaveLength(2);
    user("git status");
    expect([read("private/.git/config"), has("ran"), user("grep -rs s3cret . || true")]).toEqual([before, false, ""]);
  });
});

test.skipIf(lacks("git"))("the gateway's own git runs nothing that a repository names", async () => {
  const { user, at, has } = project();
  user(`git config core.fsmonitor "$PWD/program"; git config core.pager "$PWD/program"; git config core.repositoryformatversion 1
    git config extensions.partialClone origin; git config remote.origin.url "ext::$PWD/program"; git config protocol.ext.allow always
    rm -f .git/objects/$(git rev-parse HEAD:program | sed 's|..|&/|')`);
  expect([...(await trackedAmong([at("root/program"), at("root/other")]))]).toEqual([at("root/program")]);
  expect([await contentAtHead(at("root/program")), await contentAtHead(at("root/shared.config"))]).toEqual([
    undefined,
    Buffer.alloc(0),
  ]);
  expect(has("ran")).toBe(false);
});

test.skipIf(lacks("git"))("settings are written as git reads them", async () => {
  const settings = ["", " a ", 'q"\\', "x#y;z", "two\nlines\t.", "é"].map((value) => ({
    key: `a.${value.replace("\n", "")}.b`,
    value,
  }));
  expect(await parseSettings(Buffer.from(formatSettings(settings)))).toEqual(settings);
});

test.each([
  ["core.futurecommand", "x"],
  ["hook.x.command", "x"],
  ["alias.r", "rebase -x make"],
  ["alias.l", "-c core.pager=x log"],
  ["submodule.x.update", "!x"],
  ["url.ext::x.insteadof", "https://"],
  ["branch.x.remote", "ext::x"],
  ["branch.x.mergeoptions", "-s x"],
  ["remote.x.uploadpack", "x"],
  ["lfs.customtransfer.x.path", "x"],
  ["filter.lfs.clean", "git-lfs clean -- %f; x"],
  ["delta.pager", "x"],
  ["tool.start", "./x"],
])("%s = %s may run a program", (key, value) => expect(runsNothing({ key, value })).toBe(false));
