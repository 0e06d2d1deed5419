import fs from "node:fs";
import { expect, test } from "vitest";
import { AGENTS } from "./support/agents.mjs";
import { installed, meetingOf, pastedIntoClaude, sign, use } from "./support/setup.mjs";

test.each(Object.keys(AGENTS))("%s does a job in two worktrees at once", async (agent) => {
  const machine = await installed(agent);
  const meet = meetingOf(2);
  const firstIsUp = meetingOf(2);
  const job = (branch) => async (model) => {
    if (branch === "one") await firstIsUp();
    await meet();
    await use(model, "execute_command", { command: `export WHO=${branch}`, terminalId: "main" });
    await use(model, "replace_in_file", { path: "README.md", search: "A project", replace: branch });
    await meet();
    const command = 'git commit -qam "By $WHO" && git log -1 --format="%s on %D"';
    return [
      await use(model, "execute_command", { command, terminalId: "main" }),
      await use(model, "read_file", { path: "README.md" }),
    ];
  };
  const run = (branch) => machine.run(agent, job(branch), { cwd: machine.worktree(branch) });
  // An agent sets up its own files on its first start, and two copies of opencode collide over their database then.
  const sent = await Promise.all([run("one"), firstIsUp().then(() => run("two"))]);

  for (const [index, branch] of ["one", "two"].entries()) {
    const [committed, read] = sent[index];
    expect(committed).toContain(`By ${branch} on HEAD -> ${branch}\n[Exit code 0`);
    expect(committed).toContain(`Directory: ${machine.at("src", branch)}]`);
    expect(read).toContain(`\n1\t# ${branch}`);
    expect(machine.read("src", branch, "README.md")).toBe(`# ${branch}\n`);
    expect(machine.git("show", "--format=%s", "--name-only", branch)).toBe(`By ${branch}\n\nREADME.md\n`);
  }
  expect([machine.read(machine.repo, "README.md"), machine.git("status", "--short")]).toEqual(["# A project\n", ""]);
});

const OWN_WORKTREE = {
  claude: () => ["--worktree", "side"],
  codex: () => ["--worktree"],
  gemini(machine) {
    const settings = JSON.parse(machine.read(".gemini/settings.json"));
    machine.write(".gemini/settings.json", { ...settings, experimental: { worktrees: true } });
    return ["--worktree", "side"];
  },
  opencode: (machine) => ["--dir", machine.worktree("side")],
};

test.each(Object.keys(OWN_WORKTREE))("%s is started in the checkout, and told to work in a worktree", async (agent) => {
  const machine = await installed(agent);
  const directory = await machine.run(agent, (model) => sign(model, "a"), { args: OWN_WORKTREE[agent](machine) });
  expect(directory).not.toBe(machine.repo);
  expect(fs.statSync(`${directory}/.git`).isFile()).toBe(true);
  expect([machine.read(directory, "a.copy"), machine.has(machine.repo, "a.txt")]).toEqual(["a", false]);
});

test.each(["with", "without"])(
  "Claude Code enters a worktree in mid-session and leaves it, %s the hook",
  async (hook) => {
    const machine = await (hook === "with" ? installed("claude") : pastedIntoClaude());
    const [inside, after] = await machine.run("claude", async (model) => {
      await sign(model, "before");
      await model.call("EnterWorktree", { name: "side" });
      const directory = await sign(model, "inside");
      await model.call("ExitWorktree", { action: "keep" });
      return [directory, await sign(model, "after")];
    });
    expect([inside, after]).toEqual([`${machine.repo}/.claude/worktrees/side`, machine.repo]);
    expect([machine.has(inside, "inside.copy"), machine.has(after, "inside.txt")]).toEqual([true, false]);
  },
);
