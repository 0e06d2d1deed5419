// Prints the table in docs/reference/commands.md, and fails if workgate's tools cost an agent more than its own.
import { expect, test } from "vitest";
import { JOBS, writeProject } from "./support/jobs.mjs";
import { installed, newMachine } from "./support/setup.mjs";

/** With a model that it does not know, Codex writes each result itself. Its own models choose what to print of one. */
const ARGS = { claude: [], codex: ["--model", "another"] };

/** The calls and the bytes of their results, for each job. */
async function measure(agent, tools) {
  const machine = await (tools === "workgate" ? installed(agent) : newMachine());
  writeProject(machine);
  const play = async (model) => {
    const costs = [];
    for (const job of Object.values(JOBS)) {
      const results = [];
      const call = async (name, input) => results[results.push((await model.call(name, input)).text) - 1];
      await job[tools](call, machine);
      job.check(results.join("\n"), machine);
      costs.push({ calls: results.length, bytes: Buffer.byteLength(results.join("")) });
    }
    return costs;
  };
  return machine.run(agent, play, { args: ARGS[agent] });
}

test.each(Object.keys(ARGS))(
  "in %s, workgate's tools need no more calls for any job, and no more bytes in all",
  async (agent) => {
    const [own, ours] = [await measure(agent, agent), await measure(agent, "workgate")];
    const total = (costs, key) => costs.reduce((sum, cost) => sum + cost[key], 0);
    const cell = (calls, bytes) => `${calls}, ${bytes.toLocaleString("en")}`;
    const column = (costs) => [
      ...costs.map(({ calls, bytes }) => cell(calls, bytes)),
      cell(total(costs, "calls"), total(costs, "bytes")),
    ];
    const rows = [...Object.keys(JOBS), "In all"].map(
      (job, at) => `| ${job} | ${column(own)[at]} | ${column(ours)[at]} |`,
    );
    console.log([`| Calls, bytes | ${agent}'s own | workgate's |`, ...rows].join("\n"));

    for (const [at, { calls }] of ours.entries()) expect(calls).toBeLessThanOrEqual(own[at].calls);
    expect(total(ours, "bytes")).toBeLessThanOrEqual(total(own, "bytes"));
  },
);
