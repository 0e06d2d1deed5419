import { expect, test, vi } from "vitest";
import { CONFIG, newMachine, use } from "./support/setup.mjs";

test.each(["goose", "claude", "codex"])(
  "headless %s waits for an approval that is given from a terminal",
  async (agent) => {
    const machine = await newMachine();
    machine.write(CONFIG, { approvals: { via: "inbox" }, policy: { commands: { ask: ["touch"] } } });
    await machine.workgate("install", agent);
    async function answer(...flags) {
      const waiting = () => machine.workgate("approvals", "--json").then((text) => JSON.parse(text).approvals[0]);
      const held = await vi.waitUntil(waiting, { timeout: 60_000, interval: 500 });
      await machine.workgate("approvals", held.id.slice(0, 8), ...flags);
      return held;
    }
    await machine.run(agent, async (model) => {
      const touch = (name) => use(model, "execute_command", { command: `touch ${name}` });
      const [refusal, held] = await Promise.all([touch("no"), answer("--deny", "--reason", "use a branch")]);
      expect(refusal).toContain("use a branch");
      expect(held).toMatchObject({ agent: expect.stringContaining(agent), toolCallId: expect.any(String) });
      await Promise.all([touch("yes"), answer("--approve")]);
    });
    expect([machine.has(machine.repo, "no"), machine.has(machine.repo, "yes")]).toEqual([false, true]);
  },
);
