import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { withProjects } from "../../../src/builtin/developer/projects.js";
import { projectsOf } from "../../../src/session/notes.js";
import { FileStore } from "../../../src/store/file-store.js";
import { confined, toolsetOptions } from "../../support/bundled.js";
import { shellSession } from "../../support/commands.js";

function scaffolding({ stateDir, root }) {
  const store = new FileStore(stateDir, toolsetOptions.log);
  const config = {
    variables: [],
    limits: { commandBytes: 1000 },
    workspace: { projectCommands: ["init.sh", "cargo new"] },
  };
  return { stored: () => projectsOf(store, root), options: { config, store } };
}

function workspace() {
  const world = confined();
  const { root, confinement, write } = world;
  // Each makes a directory of its last argument, and leaves a mark for every run.
  const body = `#!/bin/sh\necho >> '${world.at("runs")}'\nfor last; do :; done\nmkdir -p "$last"\n`;
  write("root/tools/init.sh", body, 0o755);
  write("bin/cargo", body, 0o755);
  const { stored, options } = scaffolding(confinement);
  const run = (command: string, cwd = root) =>
    withProjects(command, cwd, confinement, { ...options, signal: new AbortController().signal }, async () => {
      const env = { PATH: `${world.at("bin")}:${process.env.PATH}` };
      await promisify(execFile)("bash", ["--norc", "-c", command], { cwd, env });
      return { text: "done", data: { exitCode: 0 } };
    });
  return { ...world, stored, run, runs: () => world.read("runs").length };
}

test.for([
  ["bash tools/init.sh demo", "demo", "demo"],
  ["./tools/init.sh ./demo/", "demo", "demo"],
  ["cd tools && sh -e init.sh 'my app'", "my app", "tools/my app"],
  ["cargo new --lib demo", "demo", "demo"],
  ["A=1 timeout=1 env cargo -q new --vcs none crates/demo 2>&1", "crates/demo", "crates/demo"],
])("%s makes a project", async ([command, name, place]) => {
  const { run, stored, root } = workspace();
  const { text, data } = await run(command);
  expect(await stored()).toEqual([{ name, path: `${root}/${place}` }]);
  expect(data).toEqual({ exitCode: 0, projects: await stored() });
  expect(text).toContain(`${root}/${place}`);
});

test("a name is scaffolded once, from anywhere in the root", async () => {
  const { run, runs, root } = workspace();
  await run("cargo new demo");
  for (const command of ["bash init.sh demo", "cargo new --lib ../demo", `cargo new ${root}/demo`]) {
    const refusal = { code: "project_exists", message: expect.stringContaining(`${root}/demo`) };
    await expect(run(command, `${root}/tools`)).rejects.toMatchObject(refusal);
  }
  expect(runs()).toBe(1);
});

test("only a directory that the command made, inside the root, is stored", async () => {
  const { run, stored } = workspace();
  for (const command of ["cargo new tools", "cargo new ../outside", "cargo build other", "mkdir a; echo cargo new a"]) {
    expect(await run(command)).toEqual({ text: "done", data: { exitCode: 0 } });
  }
  await run("true || cargo new skipped");
  await expect(run("cargo new failed && false")).rejects.toThrow("Command failed");
  expect(await stored()).toEqual([]);
});

test("of several at once for one name, one runs", async () => {
  const { run, runs } = workspace();
  const results = await Promise.allSettled([1, 2, 3].map(() => run("cargo new demo")));
  expect(results.flatMap(({ reason }) => reason?.code ?? [])).toEqual(["project_exists", "project_exists"]);
  expect(runs()).toBe(1);
});

test("a failure leaves the name to the next in line", async () => {
  const { run, stored } = workspace();
  await Promise.allSettled([run("false && cargo new demo"), run("cargo new demo")]);
  expect((await stored()).map(({ name }) => name)).toEqual(["demo"]);
});

test("a background command makes a project only when it has succeeded", async () => {
  const { run, call, write, root, confinement } = shellSession({ sandbox: "off" });
  write("root/init.sh", 'mkdir "$1"; read status; exit "$status"');
  const { stored, options } = scaffolding(confinement);
  await run("bash init.sh quick <<< 1", { background: true }, options);
  for (const [name, input] of Object.entries({ failed: "1\n", slow: "0\n" })) {
    const { terminalId } = await run(`bash init.sh ${name}`, { background: true }, options);
    expect(await stored()).toEqual([]);
    await call("send_input", { terminalId, input });
  }
  await expect.poll(stored).toEqual([{ name: "slow", path: `${root}/slow` }]);
});

test("a line typed at a terminal's prompt makes a project, and only once", async () => {
  const { run, call, write, root, confinement } = shellSession({ sandbox: "off" });
  write("root/init.sh", 'mkdir -p "$1"');
  const { stored, options } = scaffolding(confinement);
  await run("true", { terminalId: "t" });
  const type = () => call("send_input", { terminalId: "t", input: "bash init.sh app\n" }, options);
  await type();
  await expect.poll(stored).toEqual([{ name: "app", path: `${root}/app` }]);
  expect((await type()).code).toBe("project_exists");
});
