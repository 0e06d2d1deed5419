import { describe, expect, test, vi } from "vitest";
import { createToolset } from "../../../../src/builtin/developer/commands/index.js";
import { toolsetOptions } from "../../../support/bundled.js";
import { SANDBOX_MODES, shellSession } from "../../../support/commands.js";
import { scatter, sleepers, uniqueSeconds } from "../../../support/processes.js";

describe.each(SANDBOX_MODES)("with the sandbox %s", (sandbox) => {
  test("gives both streams, the status and the directory", async () => {
    const { run, root } = shellSession({ sandbox });
    expect(await run("pwd; echo é > /dev/stderr; echo two > /dev/stdout")).toMatchObject({
      success: true,
      exitCode: 0,
      stdout: `${root}\ntwo\n`,
      stderr: "é\n",
      workingDir: root,
    });
    const failed = await run("echo out; echo err >&2; exit 3");
    expect(failed).toMatchObject({ code: "command_failed", exitCode: 3, stdout: "out\n" });
    expect(failed.text).toMatch(/out\n\[stderr\]\nerr\n\[Exit code 3/);
    expect((await run("kill -9 $$")).exitCode).toBe(137);
    expect((await run("-x")).stderr).toMatch(/-x: command not found/);
  });

  test("each command has a fresh shell with no start-up files and no input", async () => {
    const { run, write, root, dir } = shellSession({ sandbox });
    const environment = { ...process.env, BASH_ENV: write("home/.bashrc", "echo started") };
    dir("root/sub");
    await run("cd sub; export MARK=1");
    expect((await run('cat; read line; echo "$PWD$MARK"', {}, { environment })).stdout).toBe(`${root}\n`);
    expect(await run("pwd", { workingDir: "sub" })).toMatchObject({
      stdout: `${root}/sub\n`,
      workingDir: `${root}/sub`,
    });
  });

  test("the environment has the session, and secrets only where they are listed", async () => {
    const { run, root, confinement } = shellSession({ sandbox }, { inheritEnv: ["NPM_*", "WORKGATE_*"] });
    const kept = { PLAIN: "a 'b'\n$c", NPM_TOKEN: "listed", "dotted.name": "1", GIT_CONFIG_KEY_0: "a.b" };
    const environment = { PATH: process.env.PATH, ...kept, my_api_key: "x", WORKGATE_TOKEN: "x", WORKGATE_CONFIG: "x" };
    const { stdout } = await run(
      "node -p 'JSON.stringify(process.env)'",
      {},
      { environment: { ...environment, GIT_CONFIG_COUNT: "1" } },
    );
    const seen = JSON.parse(stdout);
    expect(seen).toMatchObject({
      ...kept,
      AGENT_SESSION_ID: "session",
      GOOSE_WORKING_DIR: root,
      TMPDIR: confinement.tempDir,
    });
    expect(Object.values(seen)).not.toContain("x");
  });

  test("neither an editor, a pager nor a child left behind holds up the reply", async () => {
    const { run, toolset, read, has } = shellSession({ sandbox });
    const seconds = uniqueSeconds();
    const git = await run(
      "git init -q && git commit --allow-empty -qm one && git commit --allow-empty --amend && git -p log",
    );
    expect(git.success).toBe(true);
    await run(`sleep ${seconds} & (until [ -e go ]; do sleep 0.05; done; seq 100000 && echo lived > late) &`);
    await run("touch go");
    await expect.poll(() => has("root/late") && read("root/late")).toBe("lived\n");
    expect(sleepers(seconds)).toBe(1);
    await toolset.release("session");
    expect(sleepers(seconds)).toBe(0);
    expect((await run("echo again")).stdout).toBe("again\n");
  });

  test("a timeout gives the output so far", async () => {
    const { run } = shellSession({ sandbox });
    const seconds = uniqueSeconds();
    const result = await run(`echo so-far; trap '' TERM; sleep ${seconds}`, { timeoutMs: 1500 });
    expect(result).toMatchObject({ code: "timeout", stdout: "so-far\n", text: expect.stringContaining("so-far") });
    expect(sleepers(seconds)).toBe(0);
  });

  test("cancellation ends the command's whole tree, and no other's", async () => {
    const { run } = shellSession({ sandbox });
    const [seconds, other] = [uniqueSeconds(), uniqueSeconds()];
    await run(`sleep ${other} &`);
    const controller = new AbortController();
    const result = run(scatter(seconds), {}, { signal: controller.signal });
    await expect.poll(() => sleepers(seconds)).toBe(4);
    controller.abort();
    await result;
    expect([sleepers(seconds), sleepers(other)]).toEqual([0, 1]);
  });

  test("output streams as progress before the command ends", async () => {
    const { run, write } = shellSession({ sandbox });
    let heard = "";
    const command = "printf 'one\\303'; until [ -e go ]; do sleep 0.05; done; printf '\\251two'";
    const result = run(command, {}, { progress: (text) => (heard += text) });
    await expect.poll(() => heard).toBe("one");
    write("root/go", "");
    expect([(await result).stdout, heard]).toEqual(["oneétwo", "oneétwo"]);
  });

  test("a command past one argument's size runs, and one past the limit does not", async () => {
    const { run } = shellSession({ sandbox });
    expect((await run(`wc -c <<'E'\n${"😀$'".repeat(40_000)}\nE\necho $#`)).stdout.trim()).toBe("240001\n0");
    expect((await run("é".repeat(140_000))).code).toBe("too_large");
    expect((await run("echo \0")).code).toBe("invalid_arguments");
  });

  test("parallel commands keep their outputs apart", async () => {
    const { run } = shellSession({ sandbox });
    const numbers = Array.from({ length: 60 }, (_, n) => `${n}`);
    const results = await Promise.all(numbers.map((n) => run(`printf ${n}; printf ${n} >&2`)));
    expect(results.map(({ stdout, stderr }) => [stdout, stderr])).toEqual(numbers.map((n) => [n, n]));
  });

  test("the process tools see and end this session's processes alone", async () => {
    const { run, call, as } = shellSession({ sandbox });
    const [mine, theirs] = [uniqueSeconds(), uniqueSeconds()];
    await as("other", {})(`sleep ${theirs} &`);
    const pid = Number((await run(`trap '' TERM; sleep ${mine} & echo $!`)).stdout);
    await expect
      .poll(async () => (await call("list_processes")).processes)
      .toMatchObject([{ pid, command: `sleep ${mine}` }]);
    for (const foreign of [process.pid, 1])
      expect((await call("kill_process", { pid: foreign })).code).toBe("not_found");
    expect((await call("kill_process", { pid })).running).toBe(true);
    expect((await call("kill_process", { pid, force: true })).running).toBe(false);
    expect([sleepers(mine), sleepers(theirs)]).toEqual([0, 1]);
  });
});

test("long output keeps a fifth of the start and the end, and all of it can be paged and searched", async () => {
  const { run, call } = shellSession({ sandbox: "off" });
  const { stdout, stderr, truncated, outputId } = await run("echo warning >&2; sleep 0.1; seq 30000");
  const [head, tail] = stdout.split(/\n\[\d+ bytes left out\]\n/);
  expect([truncated, stderr, head.slice(0, 4), tail.slice(-6)]).toEqual([true, "warning\n", "1\n2\n", "30000\n"]);
  expect(tail.length / head.length).toBeCloseTo(4, 1);
  let whole = "";
  for (let page = { output: "", hasMore: true, nextOffset: 0 }; page.hasMore; whole += page.output) {
    page = await call("read_output", { id: outputId, offset: page.nextOffset });
  }
  expect(whole).toBe(`warning\n${Array.from({ length: 30_000 }, (_, n) => `${n + 1}\n`).join("")}`);
  expect((await call("read_output", { id: outputId, search: "23456" })).output).toBe(
    `${whole.indexOf("23456")}: 23456\n`,
  );
  expect((await call("read_output", { id: outputId, offset: -6 })).output).toBe("30000\n");
  expect((await call("read_output", { id: outputId }, { owner: "other" })).code).toBe("not_found");
});

test("64 MiB of an output is kept, and the latest sixteen outputs", async () => {
  const { run, call } = shellSession({ sandbox: "off" });
  const { outputId, stdout } = await run("head -c 70000000 /dev/zero | tr '\\0' x; echo end");
  expect(stdout.slice(-5)).toBe("xend\n");
  expect(await call("read_output", { id: outputId, offset: -1 })).toMatchObject({
    nextOffset: 64 << 20,
    hasMore: false,
  });
  for (let n = 0; n < 16; n++) await run("seq 20000");
  expect((await call("read_output", { id: outputId })).code).toBe("not_found");
});

test("policy is asked first", async () => {
  const { run, root, has } = shellSession({ sandbox: "off", commands: { deny: ["touch"], ask: ["mkdir"] } });
  expect((await run("true; touch x")).code).toBe("command_not_allowed");
  expect((await run("mkdir x")).code).toBe("approval_denied");
  expect(has("root/x")).toBe(false);
  const approve = vi.fn(async () => {});
  await run("mkdir x", {}, { approve });
  expect([has("root/x"), approve.mock.calls]).toMatchObject([true, [["mkdir", { workingDir: root }]]]);
});

test("with no directory, only a command that names one it may visit runs", async () => {
  const { run, confinement: set, root } = shellSession({ sandbox: "off" });
  const confinement = { ...set, root: undefined, workingDir: undefined };
  expect(await run("pwd", {}, { confinement })).toMatchObject({
    code: "directory_not_set",
    text: expect.stringContaining("Start the agent"),
  });
  expect(
    (await run("pwd", { workingDir: root }, { confinement: { ...confinement, allowedPaths: [root] } })).stdout,
  ).toBe(`${root}\n`);
  expect((await run("pwd", { workingDir: "/" })).code).toBe("directory_not_allowed");
});

test.each([{ readOnly: true }, { network: false }])("%j never runs without a sandbox", async (policy) => {
  const { run, has } = shellSession({ sandbox: "off", ...policy });
  expect([(await run("touch ran")).code, has("root/ran")]).toEqual(["sandbox_unavailable", false]);
});

test("the tools are described in 3 KB", () => {
  expect(JSON.stringify(createToolset(toolsetOptions).tools.map((tool) => tool.describe())).length).toBeLessThan(3000);
});
