import { expect, test } from "vitest";
import { isRunning, MIRROR, world } from "../support/gateway.js";

test("wrap stands in for its server, and runs it in each call's directory", async () => {
  const w = world();
  w.write("home/.config/workgate/gateway.config.json", "not even JSON");
  const settings = JSON.stringify({ instructions: "As it was.\n" });
  const args = ["--", process.execPath, MIRROR, settings, "${workingDir}", "${HOME}", "~", "--help"];
  const agent = await w.stdio(undefined, { command: "wrap", args, env: { API_KEY: "k" } });
  expect(agent.hello.result.instructions).toBe("As it was.\n");
  const names = await agent.toolNames();
  expect([names[0], names.includes("get_current_directory")]).toEqual(["inspect", false]);
  for (const dir of [w.a, w.b]) {
    const seen = (await agent.call("inspect", {}, { dir })).json;
    expect(seen).toMatchObject({
      cwd: dir,
      argv: [dir, "${HOME}", "~", "--help"],
      env: { API_KEY: "k", GOOSE_WORKING_DIR: dir },
    });
    expect(seen.env.WORKGATE_TOKEN).toBeUndefined();
  }
});

test.each(["directory", "shared"])("wrap --scope %s runs a script of the project's own", async (scope) => {
  const w = world();
  w.write("projects/a/server.mjs", `import ${JSON.stringify(MIRROR)};`);
  const args = ["--scope", scope, "--", process.execPath, "./server.mjs", '{"instructions":"Mine."}'];
  const agent = await w.stdio(undefined, { command: "wrap", args, cwd: w.a, roots: [w.a] });
  expect(agent.hello.result.instructions).toBe("Mine.");
  expect(await agent.toolNames()).toContain("inspect");
  expect((await agent.call("inspect")).json.cwd).toBe(w.a);
});

test("a relative script that another directory lacks fails there with the remedy", async () => {
  const w = world();
  w.write("projects/a/server.mjs", `import ${JSON.stringify(MIRROR)};`);
  const agent = await w.stdio(undefined, { command: "wrap", args: ["--", process.execPath, "server.mjs"], cwd: w.a });
  expect((await agent.call("inspect", {}, { dir: w.b })).text).toMatch(/'server\.mjs' is relative.*absolute path/);
});

test("wrap sees through a launcher that chatters and stays, and ends all of it", async () => {
  const w = world();
  w.write("projects/a/launch", '#!/bin/sh\necho "Need to install 1 package"\n"$@"\nexit\n', 0o755);
  const args = ["--", "./launch", process.execPath, MIRROR, '{"stubborn":true}'];
  const agent = await w.stdio(undefined, { command: "wrap", args, cwd: w.a });
  const { pid, cwd } = (await agent.call("inspect", {}, { dir: w.b })).json;
  expect(cwd).toBe(w.b);
  agent.child.stdin.end();
  expect(await agent.child.exited).toBe(0);
  await expect.poll(() => isRunning(pid)).toBe(false);
});

test("wrap refuses bad usage with the remedy", async () => {
  const w = world();
  const cases = {
    "--scope all -- x": "directory, session, shared",
    "--scope shared -- x ${root}": "narrower scope",
    "--": "COMMAND",
  };
  for (const [args, remedy] of Object.entries(cases))
    expect(await w.run(["wrap", ...args.split(" ")])).toMatchObject({
      status: 2,
      stdout: "",
      stderr: expect.stringContaining(remedy),
    });
});

test("options after the program's name are the program's, also without --", async () => {
  const w = world();
  const args = ["--scope", "session", process.execPath, "--no-warnings", MIRROR, "{}", "--config", "its-own.json"];
  const agent = await w.stdio(undefined, { command: "wrap", args, cwd: w.a });
  expect((await agent.call("inspect")).json.env).toMatchObject({
    GOOSE_WORKING_DIR: w.a,
    AGENT_SESSION_ID: expect.any(String),
  });
});

test("it follows no file unasked, and its remedy for no directory is one that it takes", async () => {
  const w = world();
  w.write("home/.config/workgate/gateway.config.json", "{ broken");
  const wrap = (env = {}) => w.stdio(undefined, { command: "wrap", args: ["--", process.execPath, MIRROR], env });
  const { text } = await (await wrap()).call("inspect");
  expect([text.includes("MCP_WORKSPACE"), text.includes("--dir")]).toEqual([true, false]);
  expect((await (await wrap({ MCP_WORKSPACE: w.a })).call("inspect")).json.env.GOOSE_WORKING_DIR).toBe(w.a);
  expect((await (await wrap({ MCP_WORKSPACE: "nowhere" })).call("inspect")).text).toMatch(
    /MCP_WORKSPACE.*correct that/,
  );
});

test("a server that fails shows neither the secrets in its arguments nor those that it inherited", async () => {
  const w = world();
  const dies = w.write("dies.sh", 'echo "refused $API_KEY for $LOGIN" >&2; exit 1');
  const args = ["--", "sh", dies, "--token", "in-an-argument"];
  const env = { API_KEY: "in-a-variable", LOGIN: "somebody-here" };
  const agent = await w.stdio(undefined, { command: "wrap", args, env, cwd: w.a });
  const said = JSON.stringify(await agent.call("anything"));
  expect(said).toMatch(/--token \[redacted\].*refused \[redacted\] for somebody-here/);
  expect(said + agent.child.log).not.toMatch(/in-an?-/);
});
