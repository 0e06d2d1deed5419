// A plan is used again while nothing that it read has changed. These tests hold it against one that is made afresh.
import { execSync } from "node:child_process";
import { expect, onTestFinished, test } from "vitest";
import { GitService } from "../../src/sandbox/git/service.js";
import { Planner } from "../../src/sandbox/planner.js";
import { ProjectSettingsGuard } from "../../src/sandbox/project-settings.js";
import type { View } from "../../src/sandbox/view.js";
import { gitSession } from "./git-support.js";

const CHANGES = [
  "echo s3cret > root/deep/new.key",
  "echo s3cret > root/saved && mv root/saved root/deep/new.key",
  "echo private > root/.workgateignore",
  "mkdir root/.vscode && echo '{}' > root/.vscode/tasks.json",
  "touch root/more && git -C root config include.path ../more",
  "touch root/hook && ln -s ../../hook root/.git/hooks/pre-commit",
  "git -C root add .workgateignore",
  "git -C root worktree add -q ../sibling",
  "echo '_authToken=s3cret' > home/.npmrc",
  "echo 'fund=false' >> home/.npmrc",
  "mkdir home/.aws",
  "echo 20 > .nvmrc",
  "rm -r temp/session",
];

test("a plan that is used again never differs from a fresh one", async () => {
  const { confinement, user, base, dir } = gitSession({ exclude: { secrets: ["*.key"] } });
  dir("root/deep");
  user("start && git commit -q --allow-empty -m one");
  const context = { ...confinement, otherRoots: [dir("home")] };
  const git = new GitService();
  const newPlanner = () => new Planner([git, new ProjectSettingsGuard()], true);
  const planner = newPlanner();
  onTestFinished(() => planner.close().then(() => git.close()));
  const plan = (by = planner) => by.plan(context, { PATH: process.env.PATH }, undefined);

  let last: View | undefined;
  for (const change of CHANGES) {
    // Nothing is relied on until the disk's clock has moved past its last change.
    await expect.poll(async () => last === (last = (await plan()).view)).toBe(true);
    const before = last?.key;
    execSync(change, { cwd: base });
    const fresh = newPlanner();
    const [key, expected] = [(await plan()).key, (await plan(fresh)).key];
    await fresh.close();
    expect([key === expected, key === before], change).toEqual([true, false]);
  }
});
