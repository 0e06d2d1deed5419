import { execSync } from "node:child_process";
import { expect, test } from "vitest";
import { branchOf } from "../../src/git/branch.js";
import { scratch } from "../support/scratch.js";

test("a folder's branch is that of its own worktree, or the commit when it is on none", () => {
  const { base, at, dir } = scratch();
  const script = `git init -q main && cd main && git checkout -qb trunk &&
    git -c user.name=n -c user.email=n@example.com commit -q --allow-empty -m one &&
    git worktree add -q -b fix/größe ../tree && git worktree add -q --detach ../loose && git rev-parse HEAD`;
  const commit = execSync(script, { cwd: base, encoding: "utf8" }).slice(0, 7);
  expect([dir("main/deep"), at("tree"), at("loose"), base].map(branchOf)).toEqual([
    "trunk",
    "fix/größe",
    commit,
    undefined,
  ]);
});
