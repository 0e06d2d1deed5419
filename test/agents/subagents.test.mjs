import { describe, expect, test } from "vitest";
import { installed, meetingOf, pastedIntoClaude, sign, use } from "./support/setup.mjs";

const delegation = ({ prompt }, more) => ["Agent", { description: "Work", prompt, run_in_background: false, ...more }];
const ISOLATED = { isolation: "worktree" };

describe("Claude Code, once installed", () => {
  test("two subagents at once each work in their own worktree, with their own terminals", async () => {
    const machine = await installed("claude");
    const meet = meetingOf(2);
    const subagents = ["one", "two"].map((name) =>
      machine.model.script(async (model) => {
        await use(model, "execute_command", { command: `export WHO=${name}`, terminalId: "main" });
        await meet();
        const said = await use(model, "execute_command", { command: 'echo "I am $WHO"', terminalId: "main" });
        return { name, said, directory: await sign(model, name) };
      }),
    );
    const parent = await machine.run("claude", async (model) => {
      await model.callAll(subagents.map((subagent) => delegation(subagent, ISOLATED)));
      return sign(model, "parent");
    });

    const results = subagents.map((subagent) => subagent.result());
    expect(new Set([parent, ...results.map(({ directory }) => directory)]).size).toBe(3);
    for (const { name, said, directory } of results) {
      expect(directory).toContain(`${machine.repo}/.claude/worktrees/agent-`);
      expect(said).toContain(`I am ${name}`);
      expect([machine.read(directory, `${name}.copy`), machine.has(parent, `${name}.txt`)]).toEqual([name, false]);
    }
    expect([parent, machine.read(parent, "parent.copy")]).toEqual([machine.repo, "parent"]);
  });

  test("the parent works on in the checkout while a subagent runs in the background", async () => {
    const machine = await installed("claude");
    const meet = meetingOf(2);
    const job = (name) => async (model) => {
      await meet();
      const directory = await sign(model, name);
      await meet();
      return directory;
    };
    const subagent = machine.model.script(job("sub"));
    const parent = await machine.run("claude", async (model) => {
      await model.call(...delegation(subagent, { ...ISOLATED, run_in_background: true }));
      return job("parent")(model);
    });
    expect([parent, machine.has(parent, "parent.copy"), machine.has(parent, "sub.txt")]).toEqual([
      machine.repo,
      true,
      false,
    ]);
    expect([machine.has(subagent.result(), "sub.copy"), machine.has(subagent.result(), "parent.txt")]).toEqual([
      true,
      false,
    ]);
  });
});

describe("Claude Code, with an entry pasted by hand and no hook", () => {
  test("a worktree subagent's call is refused with the remedy, and calls work again once it has finished", async () => {
    const machine = await pastedIntoClaude();
    const subagent = machine.model.script((model) => use(model, "write_file", { path: "sub.txt", content: "sub" }));
    const directories = await machine.run("claude", async (model) => {
      const before = await sign(model, "before");
      await model.call(...delegation(subagent, ISOLATED));
      return [before, await sign(model, "after")];
    });
    expect(subagent.result()).toContain("workgate install claude");
    expect(directories).toEqual([machine.repo, machine.repo]);
    expect(machine.has(machine.repo, "sub.txt")).toBe(false);
  });

  test("a subagent without a worktree works in the checkout", async () => {
    const machine = await pastedIntoClaude();
    const subagent = machine.model.script((model) => sign(model, "sub"));
    await machine.run("claude", (model) => model.call(...delegation(subagent)));
    expect([subagent.result(), machine.read(machine.repo, "sub.copy")]).toEqual([machine.repo, "sub"]);
  });
});

const DELEGATE = {
  async codex(model, message) {
    await model.call("spawn_agent", { task_name: "work", message });
    await model.call("wait_agent", { timeout_ms: 120_000 });
  },
  gemini: (model, prompt) => model.call("invoke_agent", { agent_name: "generalist", prompt }),
  goose: (model, instructions) => model.call("delegate", { instructions }),
  opencode: (model, prompt) => model.call("task", { description: "Work", subagent_type: "general", prompt }),
};

test.each(Object.keys(DELEGATE))("a subagent of %s works in its parent's worktree", async (agent) => {
  const machine = await installed(agent);
  const cwd = machine.worktree("side");
  const subagent = machine.model.script((model) => sign(model, "sub"));
  await machine.run(agent, (model) => DELEGATE[agent](model, subagent.prompt), { cwd });
  expect([subagent.result(), machine.read(cwd, "sub.copy")]).toEqual([cwd, "sub"]);
  expect(machine.git("status", "--short")).toBe("");
});

test("a subagent of Goose works in the directory that it is given", async () => {
  const machine = await installed("goose");
  const worktree = machine.worktree("repo/trees/side");
  const subagent = machine.model.script((model) => sign(model, "sub"));
  const parent = await machine.run("goose", async (model) => {
    await model.call("delegate", { instructions: subagent.prompt, working_dir: worktree });
    return sign(model, "parent");
  });
  expect([subagent.result(), parent]).toEqual([worktree, machine.repo]);
  expect([machine.has(worktree, "sub.copy"), machine.has(parent, "sub.txt")]).toEqual([true, false]);
});
