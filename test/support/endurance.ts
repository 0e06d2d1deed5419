import { spawnSync } from "node:child_process";
import { expect, onTestFinished } from "vitest";
import type { AgentOptions, TestAgent } from "./agent.js";
import { BIN, world } from "./gateway.js";
import { inProcessWorld } from "./in-process.js";

export const WAYS = ["stdio", "http", "connect"] as const;

/** Each test pushes several times this much through a gateway, which dies if it keeps it. */
export const SMALL_HEAP = { NODE_OPTIONS: "--max-old-space-size=128" };

export const times = <T>(count: number, make: (index: number) => T) =>
  Promise.all(Array.from({ length: count }, (_, index) => make(index)));

export const nested = (levels: number) => "[".repeat(levels) + "]".repeat(levels);

/** An agent in directory `a`, on a gateway that it reaches in the given way. */
export async function reach(
  way: (typeof WAYS)[number],
  settings: (w: ReturnType<typeof world>) => object,
  options: AgentOptions & { env?: Record<string, string>; inProcess?: boolean } = {},
) {
  const w = options.inProcess ? inProcessWorld() : world();
  const config = w.config(settings(w));
  if (way === "connect")
    onTestFinished(() => void spawnSync(process.execPath, [BIN, "stop", "--config", config], { env: w.env }));
  if (way !== "http") {
    const agent = await w.stdio(config, { ...(way === "connect" && { command: way }), cwd: w.a, ...options });
    return { w, agent: agent as TestAgent, child: agent.child };
  }
  const { agent, child } = await w.serve(config, options);
  return { w, agent: (await agent({ query: { dir: w.a }, ...options })) as TestAgent, child };
}

/** The connection still carries a call to the mirror server named `m`, and nothing unforeseen has been logged. */
export async function expectAlive(agent: TestAgent, child: { log: string }) {
  expect((await agent.call("m__echo", { text: "alive" })).text).toBe("alive");
  expect(child.log).not.toMatch(/unexpectedly|Warning:/);
}
