import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { world } from "../support/gateway.js";

test("the demo shows each agent in its own worktree, and one refusal", async () => {
  const { stdout } = await promisify(execFile)(process.execPath, ["examples/demo.mjs"], { env: world().env });
  for (const branch of ["checkout", "search"]) {
    expect(stdout).toMatch(
      new RegExp(`${branch} calls developer__execute_command .*\\n +## ${branch}\\n +\\?\\? ${branch}\\.js`),
    );
    expect(stdout).toMatch(
      new RegExp(`${branch} calls everything__get-env .*\\n +GOOSE_WORKING_DIR=…/trees/${branch}\\n`),
    );
  }
  expect(stdout.match(/retrying will not help/g)).toHaveLength(1);
});

test("the configuration that `npm start` serves works", async () => {
  const w = world();
  const agent = await (await w.serve(`${process.cwd()}/gateway.config.json`)).agent({ query: { dir: w.a } });
  expect((await agent.call("developer__execute_command", { command: "pwd" })).data.stdout).toBe(`${w.a}\n`);
});
