import { exec } from "node:child_process";
import { promisify } from "node:util";
import { describe, expect, test } from "vitest";
import { lacks } from "../support/needs.js";
import { HAS_MOUNTS, IS_MODEL } from "./back-end.js";
import { gitSession, succeeding } from "./git-support.js";

/** Git 2.25.0 forgets to make that folder in a linked worktree. */
const SPARSE = 'mkdir -p "$(git rev-parse --git-dir)/info" && git sparse-checkout init --cone';

/** A clone of a project with a second branch, two folders and a submodule. */
function cloned() {
  const session = gitSession();
  session.user(
    `start lib; (cd lib; echo lib > l; git add .; git commit -qm l)
    start up; (cd up; mkdir p q; touch p/f q/f; git submodule -q add ../lib lib; git add .; git commit -qm one; git branch topic)
    git clone -q --bare up up.git; git clone -q up.git ../root`,
    session.out,
  );
  return session;
}

describe.skipIf(lacks("sandbox"))("git in a sandbox", () => {
  test("changes settings that run nothing, keeps the file's comments, and refuses the others", async () => {
    const { ok, run, user, read } = cloned();
    user("echo '# my note' >> .git/config; git config core.editor vim");
    await ok(`git config user.name 'Zoë "Z" Ray' && git config pull.rebase true && git config alias.co checkout
      git config --add notes.displayRef a && git config --add notes.displayRef b && git config my-tool.level 3`);
    await ok("git config --unset pull.rebase && git co -qb made origin/topic");
    expect(user("git config user.name; git config --get-all notes.displayRef; git config branch.made.merge")).toBe(
      'Zoë "Z" Ray\na\nb\nrefs/heads/topic',
    );
    const before = read("root/.git/config");
    expect(before).toMatch(/# my note/);
    expect(before).not.toMatch(/rebase|hooksPath/);
    for (const setting of [
      "core.fsmonitor x",
      "alias.x '!x'",
      "include.path x",
      "--unset core.editor",
      "remote.origin.url ext::x",
    ]) {
      expect(await run(`git config ${setting}`)).toMatchObject({
        exitCode: 1,
        stderr: expect.stringMatching(/not changed.*git -c/),
      });
    }
    expect((await run("echo x >> .git/config")).success).toBe(false);
    expect(read("root/.git/config")).toBe(before);
  });

  test("tracks, renames and deletes branches, and manages remotes", async () => {
    const { ok, user, out } = cloned();
    await ok("git checkout -q topic && git pull -q --ff-only");
    await ok(
      "git switch -qc new && git push -qu origin new && git pull -q --ff-only && git branch -m newer && git commit -q --allow-empty -m two",
    );
    await ok(`git remote add -f other ${out}/up 2>&1 && git remote rename other third && git branch -q --track t third/topic
      git remote set-url origin ${out}/up && git branch -qD topic && git init -q`);
    expect(
      user("git branch --show-current; git rev-parse --abbrev-ref @{u} t@{u}; git remote get-url origin; git fsck"),
    ).toBe(`newer\norigin/new\nthird/topic\n${out}/up`);
    await ok("git remote remove third");
    expect(user("git remote; git config --get-regexp '^branch.(topic|new|t)[.]' || true")).toBe("origin");
  });

  test("runs the user's hooks as usual meanwhile, and follows a relative include", async () => {
    const { ok, user, write, out, root } = cloned();
    const hook =
      '#!/bin/sh\necho "${0##*/} $1 $(cd "$TMPDIR" && git init -q x && cd x && git rev-parse --git-common-dir)"\n';
    write("root/.git/hooks/pre-push", hook, 0o755);
    write("root/shared.config", `[remote "included"]\nurl = ${out}/up.git\n`);
    user("git config include.path ../shared.config");
    expect(await ok("git push -qu included main:one 2>&1 | grep -v track")).toBe("pre-push included .git");
    write("root/tools/pre-push", `${hook}echo moved`, 0o755);
    user("git config core.hooksPath tools");
    expect(await ok("cd p && git push -qu origin main:two 2>&1 | grep -v track")).toBe("pre-push origin .git\nmoved");
    expect(
      user("git config --get-all core.hooksPath; git config include.path; git config branch.main.merge", root),
    ).toBe("tools\n../shared.config\nrefs/heads/two");
  });

  test("adds, updates and removes submodules, also one that was there before", async () => {
    const { ok, as, user, out } = cloned();
    expect(await ok("git submodule -q update --init && cat lib/l")).toBe("lib");
    const later = succeeding(as("later", {}));
    await later(`git submodule -q add ${out}/lib vendor/more && git commit -qm more && git submodule -q sync`);
    await later(
      "git -C lib commit -q --allow-empty -m two && git submodule -q update && git submodule -q deinit vendor/more",
    );
    expect(user("git status --short; git submodule status | cut -c1; git -C lib log --format=%s").split("\n")).toEqual([
      "-",
      "l",
    ]);
  });

  test("adds, uses and removes a worktree inside the root, and makes a sparse checkout", async () => {
    const { ok, user, has, root } = cloned();
    await ok(
      "git worktree add -q .trees/x topic && cd .trees/x && git commit -q --allow-empty -m x && git push -qu origin HEAD:x",
    );
    await ok(`cd .trees/x && git branch -m y && ${SPARSE} && git sparse-checkout set p`);
    expect(user("git -C .trees/x log -1 --format=%s y; git -C .trees/x rev-parse --abbrev-ref @{u}; git fsck")).toBe(
      "x\norigin/x",
    );
    expect(["root/.trees/x/p", "root/.trees/x/q", "root/q"].map(has)).toEqual([true, false, true]);
    const aside = HAS_MOUNTS ? "/tmp/wg-aside" : "$TMPDIR/wg-aside";
    await ok(`git worktree remove .trees/x && git worktree add -q .trees/gone && git worktree add -q ${aside}`);
    await ok(`rm -r .trees/gone; git -C ${aside} commit -q --allow-empty -m x && git worktree remove ${aside}`);
    await ok("git worktree prune");
    expect(user("git worktree list --porcelain | grep ^worktree")).toBe(`worktree ${root}`);
  });

  test.for(["absolute", "relative"])(
    "prunes no worktree that the user adds by %s paths while a command runs",
    async (kind) => {
      const { run, user, has, at } = cloned();
      const running = run("touch started; until [ -e added ]; do sleep 0.05; done; git worktree prune");
      await expect.poll(() => has("root/started")).toBe(true);
      const relative = kind === "relative" ? "echo ../../../../tree/.git > .git/worktrees/tree/gitdir;" : "";
      user(`git worktree add -q ../tree; ${relative} touch added`);
      expect((await running).stderr).toContain(`nothing was pruned, since the sandbox hides ${at("tree/.git")},`);
      expect(user("git -C ../tree branch --show-current")).toBe("tree");
    },
  );

  test.skipIf(IS_MODEL)(
    "goes on changing settings in a terminal after the user has saved the configuration",
    async () => {
      const { run, user } = cloned();
      const inTerminal = (command: string) => run(command, { terminalId: "one" });
      await inTerminal("git config a.b one");
      user("git config core.pager less");
      const result = await inTerminal(
        "git config a.b two && ! git config core.pager x && ! git config -f .git/c*g a.b x",
      );
      expect([result.exitCode, user("git config a.b; git config core.pager")]).toEqual([0, "two\nless"]);
    },
  );

  test("loses no setting when many commands change them at once", async () => {
    const { ok, user } = cloned();
    await ok("for n in 1 2 3 4 5 6; do git branch -q --track b$n origin/topic & done; wait");
    expect(user("git config --get-regexp '^branch.b.*merge' | wc -l")).toBe("6");
  });

  test("keeps a pinned session's settings to its own worktree, and its siblings' out of its reach", async () => {
    const { as, user, at, out, base } = cloned();
    user(
      "git clone -q --bare out/up.git bare.git; cd bare.git; git worktree add -q ../one topic; git worktree add -q ../two -b two",
      base,
    );
    user("git remote add up ../out/up; git fetch -q up; git branch -qu up/main two", at("bare.git"));
    const run = as("one", { root: at("one"), pinned: true });
    await succeeding(
      run,
    )(`git config user.name pinned && git remote add fork ${out}/up.git && git push -qu fork topic:mine
      git submodule -q update --init && git branch -m mine`);
    expect((await run(SPARSE)).success).toBe(true);
    expect(user("git config user.name; git config branch.mine.remote; cat lib/l", at("one"))).toBe("pinned\nfork\nlib");
    await succeeding(run)("git worktree add -q inner && git -C inner config user.name inner");
    await succeeding(run)("git -C inner commit -q --allow-empty -m x && git worktree remove --force inner");
    for (const command of [
      "git remote set-url up /else",
      "git remote remove up",
      "git config branch.two.remote fork",
    ]) {
      expect((await run(command)).stderr).toMatch(/Other worktrees share it/);
    }
    for (const command of [
      "echo x > ../bare.git/worktrees/two/HEAD",
      "echo x >> ../bare.git/info/exclude",
      "cat ../two/p/f",
    ]) {
      expect((await run(command)).success).toBe(false);
    }
    expect(
      user("git config user.name; git remote; git rev-parse --abbrev-ref @{u}; git status --short", at("two")),
    ).toBe("n\norigin\nup\nup/main");
  });

  test("gives each pinned worktree its own entries of the stash", async () => {
    const { as, user, at, read } = cloned();
    user("git worktree add -q ../one topic; git worktree add -q ../two -b two; git config alias.back 'stash pop -q'");
    const [one, two] = [as("one", { root: at("one"), pinned: true }), as("two", { root: at("two"), pinned: true })];
    await succeeding(one)("echo first > p/f; git stash -q; echo one > q/f; touch new; git stash push -qum mine");
    await succeeding(two)("echo two > p/f; git stash -q");
    user("echo user > p/f; git stash -q");

    expect(await succeeding(one)("git stash list")).toMatch(/^stash@\{2\}: On topic: mine\nstash@\{3\}: WIP[^\n]*$/);
    expect(await succeeding(one)("git stash list --format=%gd; git stash show --name-only 3")).toBe(
      "stash@{2}\nstash@{3}\np/f",
    );
    for (const command of ["pop stash@{0}", "drop 1", "apply refs/stash@{0}"])
      expect((await one(`git stash ${command}`)).stderr, command).toContain("theirs are left alone");
    await succeeding(one)("git stash pop && git stash clear && test -e new");
    expect((await one("git stash pop")).exitCode).toBe(1);
    await succeeding(two)("git back && git stash -q && git stash branch other");
    expect([read("one/p/f"), read("one/q/f"), read("two/p/f")]).toEqual(["", "one\n", "two\n"]);
    expect(user("git stash pop -q; cat p/f; git stash list")).toBe("user");
  });

  test.each([true, false])(
    "keeps the main checkout's HEAD and index from a worktree, also while the user works there (pinned: %s)",
    async (pinned) => {
      const { as, user, at, root } = cloned();
      user("git worktree add -q ../tree topic");
      const run = as("one", { root: at("tree"), pinned });
      const inMain = `git --git-dir=${root}/.git`;
      for (const command of [
        `${inMain} symbolic-ref HEAD refs/heads/topic`,
        `${inMain} read-tree --empty`,
        "git branch -m main x",
      ]) {
        expect((await run(command)).success, command).toBe(false);
        user("git checkout -q --detach; git checkout -q main");
      }
      const busy = promisify(exec)("for n in $(seq 40); do git read-tree HEAD; done", { cwd: root });
      await succeeding(as("two", { root: at("tree"), pinned }))("git commit -q --allow-empty -m x && git branch -m y");
      await busy;
      expect(user("git branch --show-current; git status --short; git log -1 --format=%s y")).toBe("main\nx");
    },
  );

  test("lets worktrees that a host put below a pinned root commit, also later ones", async () => {
    const { as, user, dir, root } = cloned();
    const pinned = dir("task");
    const ok = succeeding(as("one", { root: pinned, pinned: true }));
    for (const name of ["front", "deep/back"]) {
      user(`git worktree add -q -b ${name} ${pinned}/${name}`);
      await ok(`cd ${name} && git commit -q --allow-empty -m ${name} && ! cat ${root}/p/f 2>&1`);
    }
    expect(user("git log -1 --format=%s front; git log -1 --format=%s deep/back")).toBe("front\ndeep/back");
  });

  test("lets an unpinned session read its repository's other worktrees, but none that a record only names", async () => {
    const { as, user, at, write } = cloned();
    write("root/node_modules/x/index.js", "shared");
    write("private/.git/HEAD", "s3cret");
    user("git worktree add -q ../tree topic; ln -s ../root/node_modules ../tree/node_modules");
    write("root/.git/worktrees/forged/gitdir", at("private/.git"));
    const run = as("one", { root: at("tree") });
    expect((await run("cat node_modules/x/index.js ../private/.git/HEAD; touch ../root/new")).stdout).toBe("shared");
    expect(user("ls")).not.toContain("new");
  });
});
