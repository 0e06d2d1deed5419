import { describe, expect, test } from "vitest";
import { createPolicy, narrowPolicy } from "../../src/policy/policy.js";
import { lacks } from "../support/needs.js";
import { gitSession, succeeding } from "./git-support.js";

/** A repository `main` with a linked worktree `tree`, and a way to run commands as a pinned session's descendant. */
function family() {
  const session = gitSession();
  session.user(
    `start main && cd main && mkdir -p web/deep && echo 1 | tee top web/page web/deep/file
    git add . && git commit -qm one && git worktree add -q ../tree`,
    session.base,
  );
  const policy = createPolicy({ sandbox: "required" });
  const child = (roots: string[]) =>
    session.as(roots.join().replaceAll("/", "-"), {
      pinned: true,
      root: session.dir(roots.at(-1) ?? ""),
      policy,
      ancestors: roots.slice(0, -1).map((root) => ({ address: root, root: session.at(root), policy, vars: undefined })),
    });
  return { ...session, child };
}

describe.skipIf(lacks("sandbox"))("a child session", () => {
  test.each(["main", "tree"])("in a subfolder of %s commits, and changes only that folder", async (top) => {
    const { child, user, at, read } = family();
    const run = child([top, `${top}/web`, `${top}/web/deep`]);
    expect(await succeeding(run)("echo 2 > file && git status --short && git commit -qam two")).toBe("M file");
    expect(user("git show --format=%s --name-only && git status --short", at(top))).toBe("two\n\nweb/deep/file");
    await run("f=../page; echo 2 > $f");
    expect(read(`${top}/web/page`)).toBe("1\n");
    expect((await run("git config core.fsmonitor planted")).success).toBe(false);
    expect((await run(`d=${at("")}; cat $d/*/top`)).stdout).toBe("1\n");
  });

  test("has no repository that its parent lacks", async () => {
    const run = family().child(["main/web", "main/web/deep"]);
    expect(await run("d=../..; cat $d/top; git log")).toMatchObject({ success: false, stdout: "" });
  });

  test.each([".git", ".git/hooks", ".git/hooks/deep", ".git/worktrees/tree"])(
    "with its root at %s changes nothing that its parent cannot",
    async (folder) => {
      const { child, at, has, dir } = family();
      dir("main/.git/hooks/deep");
      const targets = ["hooks/planted", "hooks/deep/planted", "worktrees/tree/planted"];
      const run = child(["main", `main/${folder}`]);
      expect((await run(`cd ${at("main/.git")}; echo ${targets.join(" ")} | xargs touch; echo ran`)).stdout).toBe(
        "ran\n",
      );
      expect(targets.filter((name) => has(`main/.git/${name}`))).toEqual([]);
    },
  );

  test("cannot change a file that its parent's repository includes", async () => {
    const { child, user, at, read } = family();
    user("start web/own && touch web/own/settings && git config include.path ../web/own/settings", at("main"));
    await child(["main", "main/web/own"])("f=settings; echo '[a]' > $f");
    expect(read("main/web/own/settings")).toBe("");
  });

  test("opens no credentials by narrowing a wide grant to them", async () => {
    const { as, at, write } = family();
    const files = [write("home/.ssh/id", "s3cret"), write("home/.npmrc", "_authToken=s3cret\n")];
    const wide = createPolicy({ sandbox: "required", paths: { readable: [at("home")] } });
    const run = as("narrow", {
      policy: narrowPolicy(wide, { paths: { readable: [at("home/.ssh"), at("home/.npmrc")] } }),
    });
    expect((await run(`echo ${files.join(" ")} | xargs cat; echo ran`)).stdout.trim()).toBe("ran");
  });
});
