import { describe, expect, test } from "vitest";
import { PathPolicy } from "../../src/policy/paths.js";
import { lacks } from "../support/needs.js";
import { HAS_MOUNTS, IS_MODEL } from "./back-end.js";
import { gitSession } from "./git-support.js";

const GUARDED = ["gateway.config.json", "a b[1].key", "vault/deep/pin"];
const UNTRACKED = "loose.key";
/** Git as a program finds it that does not use the PATH. */
const REAL_GIT = '"$(git --exec-path)/git"';

/** A repository that tracks the live configuration and secrets, each with an edit of the user's that is not committed. */
function withMasks() {
  const session = gitSession({ exclude: { secrets: ["*.key", "vault/"] } });
  const { write, user, at, read } = session;
  for (const name of [...GUARDED, "file"]) write(`root/${name}`, "one\n");
  Object.assign(session.confinement, { configFile: at("root/gateway.config.json") });
  user("start; git add .; git commit -qm one");
  for (const name of [...GUARDED, UNTRACKED]) write(`root/${name}`, "edited\n");
  const expectUntouched = () => {
    expect([...GUARDED, UNTRACKED].map((name) => read(`root/${name}`))).toEqual(Array(4).fill("edited\n"));
    expect(user("git log --all --format= --name-only | sort -u | grep -v ^file")).toBe(GUARDED.toSorted().join("\n"));
    expect(user("git log --all --format=%s -- . ':!file*'")).toBe("one");
    expect(
      user("git ls-files -v | grep -v ^H || :; ls .git | grep workgate || :; git status --short | cut -c1-2 | xargs"),
    ).toBe("M M M ??");
  };
  return { ...session, expectUntouched };
}

describe.skipIf(lacks("sandbox"))("masks", () => {
  test("are neither staged nor lost by everyday git, and leave no trace in the user's index", async () => {
    const { ok, expectUntouched } = withMasks();
    expect(await ok("git status --short; git diff; git grep edited -- ':!*.json' || true")).toBe("");
    await ok(
      "echo 2 > file && git add -A && git commit -qm two && echo 3 > file && mkdir sub && cd sub && git commit -qam three",
    );
    await ok(
      "echo 4 > file; touch file2; git stash -q -u && git checkout -qb side HEAD~ && git checkout -q main && git stash pop -q",
    );
    await ok(
      "git checkout -q -- . && git reset -q --hard && git clean -qfd && git checkout -q side && git commit -q --allow-empty -m x",
    );
    await ok("git rebase -q main && git checkout -q main && git merge -q side");
    expectUntouched();
  });

  test.runIf(HAS_MOUNTS)(
    "are not staged by force, against a .gitignore, in a sparse checkout, or by a git that skips the PATH",
    async () => {
      const { ok, run, user, expectUntouched } = withMasks();
      await ok(`echo 2 > file && ${REAL_GIT} add -A && ${REAL_GIT} commit -qam two`);
      expect((await run(`${REAL_GIT} add -f loose.key`)).success).toBe(false);
      expect((await run("echo '!*.key' > .gitignore; git add -A; git rm -qf .gitignore")).stderr).toMatch(
        /not staged.*loose.key/,
      );
      user("git config core.sparseCheckout true; echo '/*' > .git/info/sparse-checkout");
      await ok("echo 3 > file && git add -A && git commit -qam three");
      await ok("echo 4 > file && git stash -q && git stash pop -q && git reset -q --hard");
      expectUntouched();
    },
  );

  test.skipIf(IS_MODEL)("make git refuse a checkout that would have to change them", async () => {
    const { run, user } = withMasks();
    user("git checkout -q -- .");
    for (const [index, name] of GUARDED.entries()) {
      user(
        `git checkout -qb b${index}; echo two > '${name}'; git commit -qam two; git checkout -q main; touch -t 200101010000 '${name}'; git status`,
      );
      expect((await run(`git checkout b${index}`)).stderr).toContain("would be overwritten");
      expect(user("git branch --show-current; git status --short")).toBe("main\n?? loose.key");
    }
  });

  test("leave the user's own marks and global ignore file in force", async () => {
    const { ok, user, write } = withMasks();
    write("home/.config/git/ignore", "*.log\n");
    user("git update-index --skip-worktree gateway.config.json; git update-index --assume-unchanged vault/deep/pin");
    expect(await ok("touch x.log; git add -A; git status --short")).toBe("");
    expect(user("git ls-files -v | grep -v ^H")).toBe("S gateway.config.json\nh vault/deep/pin");
  });

  test("leave no mark when git is killed", async () => {
    const { run, write, expectUntouched } = withMasks();
    write("root/.git/hooks/post-checkout", "#!/bin/sh\nkill -9 0\n", 0o755);
    expect((await run("git checkout -qb side")).exitCode).toBe(137);
    await run("true");
    expectUntouched();
  });
});

describe.skipIf(lacks("sandbox"))("guarded files that git tracks", () => {
  function withIgnoreFile() {
    const session = gitSession();
    session.user(`start; echo a > .gooseignore; mkdir tools; echo one > tools/hook; echo mine > tools/local; git add .gooseignore tools/hook
      ln -s ../../tools/hook .git/hooks/pre-rebase; ln -s ../../tools/local .git/hooks/post-merge; git commit -qm one
      git checkout -qb newer; echo b > .gooseignore; echo two > tools/hook; git commit -qam two; git checkout -q main; sleep 0.05`);
    const excluded = () =>
      ["a", "b"].filter((name) => !new PathPolicy(session.confinement).shows(session.at(`root/${name}`), false));
    return { ...session, excluded };
  }

  test("are updated by a checkout, while untracked ones stay read-only", async () => {
    const { ok, run, user, excluded } = withIgnoreFile();
    await ok("git checkout -q newer");
    expect([user("git status --short -uno; cat tools/hook"), excluded()]).toEqual(["two", ["b"]]);
    expect((await run("echo x > tools/local")).success).toBe(false);
  });

  test("are told from an ignore file that a command makes, which the result names once", async () => {
    const { run, user } = withIgnoreFile();
    user(
      "git checkout -qb more; mkdir old; echo c > old/.gooseignore; git add old; git commit -qm c; git checkout -q main; sleep 0.05",
    );
    const made = await run("git checkout -q more; mkdir new; f=new/.goose; echo '*' > ${f}ignore");
    expect(made.notes).toEqual([expect.stringContaining("appeared while a command ran: new/.gooseignore.")]);
    expect((await run("true")).notes).toBeUndefined();
  });

  test("keep excluding when there are too many to make read-only", async () => {
    const { run, write, at, confinement } = withIgnoreFile();
    for (let n = 0; n < 130; n++) write(`root/many/${n}/.gooseignore`, "a\n");
    write("root/many/z/deepest/.gooseignore", "a\n");
    write("root/remove.sh", "rm many/z/deepest/.gooseignore");
    expect((await run("bash remove.sh")).text).toMatch(/stay in force/);
    expect(new PathPolicy(confinement).shows(at("root/many/z/deepest/a"), false)).toBe(false);
  });

  test.each([
    "node -e 'fs.writeFileSync(`.goose${``}ignore`, ``)'",
    "node -e 'fs.appendFileSync(`.goose${``}ignore`, `!a`)'",
    "git rm -q '.goose*' && git commit -qm gone",
  ])("keep excluding after `%s`, until the user saves the file", async (command) => {
    const { run, write, excluded } = withIgnoreFile();
    expect((await run(command)).text).toMatch(/stay in force/);
    await run("node -e 'fs.writeFileSync(`.goose${``}ignore`, `b`)'");
    expect(excluded()).toEqual(["a", "b"]);
    write("root/.gooseignore", "b\n");
    expect(excluded()).toEqual(["b"]);
  });
});
