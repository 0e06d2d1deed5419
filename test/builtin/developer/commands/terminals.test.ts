import { describe, expect, test } from "vitest";
import { SANDBOX_MODES, shellSession } from "../../../support/commands.js";
import { sleepers, uniqueSeconds } from "../../../support/processes.js";

const t = { terminalId: "t" };

describe.each(SANDBOX_MODES)("with the sandbox %s", (sandbox) => {
  test("a terminal keeps its directory, variables, functions and jobs, for its own session", async () => {
    const { run, call, root, dir, as } = shellSession({ sandbox });
    dir("root/sub");
    expect((await run("cd sub; MARK=kept; greet() { echo hi; }; sleep 300 &", t)).workingDir).toBe(`${root}/sub`);
    expect(await run("echo no >&2; (exit 4)", t)).toMatchObject({
      code: "command_failed",
      exitCode: 4,
      stderr: "no\n",
    });
    expect((await run('printf "%s" "$? $PWD $MARK $(greet)"; kill %1', t)).stdout).toBe(`4 ${root}/sub kept hi`);
    expect((await as("other", {})('echo "$PWD$MARK"', t)).stdout).toBe(`${root}\n`);
    expect((await call("list_terminals")).terminals).toMatchObject([
      { ...t, workingDir: `${root}/sub`, running: false },
    ]);
    expect((await call("close_terminal", t, { owner: "third" })).code).toBe("not_found");
  });

  test.each([
    "if then",
    "echo 'open",
    "cat",
    "continue",
    "break",
    "exec >/dev/null",
    "exec </dev/null",
    "set -e; false",
    "set -u; $NONE",
    "false || exit 1",
    "IFS=x; PATH=",
    "printf() { :; }; read() { :; }",
    "set -x",
    "kill -9 $$",
  ])("a terminal and its variables outlive %j", async (command) => {
    const { run } = shellSession({ sandbox });
    await run("MARK=kept", t);
    await run(command, t);
    expect((await run('[ "$MARK" = kept ]', { ...t, timeoutMs: 10_000 })).exitCode).toBe(0);
  });

  test("after exit it starts afresh", async () => {
    const { run, root, dir } = shellSession({ sandbox });
    dir("root/sub");
    await run("cd sub; MARK=kept", t);
    expect((await run("exit 5", t)).exitCode).toBe(5);
    expect((await run('echo "$PWD$MARK"', t)).stdout).toBe(`${root}\n`);
  });

  test("a timeout ends its processes, and keeps its state", async () => {
    const { run, root, dir } = shellSession({ sandbox });
    const seconds = uniqueSeconds();
    dir("root/sub");
    await run("cd sub; export MARK=$'a\\nb'; list=(1 '2 3'); unset HOME; f() { echo f; }", t);
    const result = await run(`echo so-far; sleep ${seconds} & while :; do sleep 0.1; done`, { ...t, timeoutMs: 1000 });
    expect([result.code, result.stdout, sleepers(seconds)]).toEqual(["timeout", "so-far\n", 0]);
    const { stdout } = await run('printenv MARK PWD; echo "${list[1]}${HOME-}"; f', t);
    expect(stdout).toBe(`a\nb\n${root}/sub\n2 3\nf\n`);
  });

  test("a background command's timeout spares the command that takes its turn", async () => {
    const { run } = shellSession({ sandbox });
    const seconds = uniqueSeconds();
    // The shell ends at once, and this job only when it is killed.
    await run(`(trap '' TERM; exec sleep ${seconds}) &`, t);
    await expect.poll(() => sleepers(seconds)).toBe(1);
    await run("sleep 300", { ...t, background: true, timeoutMs: 600 });
    expect(await run("sleep 1; echo next", t)).toMatchObject({ exitCode: 0, stdout: "next\n" });
    expect(sleepers(seconds)).toBe(0);
  });

  test("workingDir holds for one command, and parallel calls take turns", async () => {
    const { run, root, dir } = shellSession({ sandbox });
    dir("root/sub");
    const results = await Promise.all([
      run("sleep 0.1; pwd", t),
      run("pwd; false", { ...t, workingDir: "sub" }),
      run("pwd", t),
    ]);
    expect(results.map(({ stdout, exitCode }) => [stdout, exitCode])).toEqual([
      [`${root}\n`, 0],
      [`${root}/sub\n`, 1],
      [`${root}\n`, 0],
    ]);
  });

  test("a reply has all of its own output and none of the last one's", async () => {
    const { run } = shellSession({ sandbox });
    for (let n = 0; n < 20; n++) {
      const { stdout, stderr } = await run(`printf %020000d ${n}; printf %020000d ${n} >&2`, t);
      expect([stdout, stderr]).toEqual(Array(2).fill(`${n}`.padStart(20_000, "0")));
    }
  });

  test("a background command takes input, gives output, and is ended with its terminal", async () => {
    const { run, call } = shellSession({ sandbox });
    const seconds = uniqueSeconds();
    const { terminalId, running } = await run(`read word; echo "got $word"; sleep ${seconds}`, { background: true });
    const read = () => call("read_output", { id: terminalId });
    await call("send_input", { terminalId, input: "it\n" });
    await expect.poll(read).toMatchObject({ output: "got it\n", nextOffset: 7, hasMore: false, running: true });
    expect([running, (await run("true", { terminalId })).code]).toEqual([true, "busy"]);
    await call("close_terminal", { terminalId });
    expect([sleepers(seconds), (await read()).code]).toEqual([0, "not_found"]);
  });

  test("inputs that are sent at once arrive in order", async () => {
    const { run, call } = shellSession({ sandbox });
    const { terminalId } = await run("cat", { background: true });
    const lines = Array.from({ length: 12 }, (_, n) => `${n}\n`);
    await Promise.all(lines.map((input) => call("send_input", { terminalId, input })));
    await expect.poll(() => call("read_output", { id: terminalId })).toMatchObject({ output: lines.join("") });
  });

  test("input can be ended, and what is left unread is never run", async () => {
    const { run, call, has } = shellSession({ sandbox });
    const { terminalId } = await run("sort; exit 3", { background: true });
    await call("send_input", { terminalId, input: "b\na\n\x04" });
    await expect
      .poll(() => call("read_output", { id: terminalId }))
      .toMatchObject({ output: "a\nb\n", running: false, exitCode: 3 });
    expect((await call("send_input", { terminalId, input: "touch x\n" })).code).toBe("not_found");
    await run("read answer", { ...t, background: true });
    await call("send_input", { ...t, input: "yes\ntouch x\n" });
    expect([(await run("echo $answer", t)).stdout, has("root/x")]).toEqual(["yes\n", false]);
  });

  test("lines typed at the prompt run, and Ctrl-C interrupts", async () => {
    const { run, call } = shellSession({ sandbox });
    const seconds = uniqueSeconds();
    await run("true", t);
    for (const input of ["MARK=ty", `ped; sleep ${seconds}; MARK=late\n`]) await call("send_input", { ...t, input });
    await expect.poll(() => sleepers(seconds)).toBe(1);
    await call("send_input", { ...t, input: "\x03" });
    expect([(await run("echo $MARK", t)).stdout, sleepers(seconds)]).toEqual(["typed\n", 0]);
  });

  test("a background command has a timeout only if it is given one", async () => {
    const { run, call } = shellSession({ sandbox });
    const { terminalId } = await run("sleep 300", { background: true, timeoutMs: 600 });
    await expect.poll(() => call("read_output", { id: terminalId })).toMatchObject({ running: false, exitCode: 143 });
  });
});

test("commands and input are judged where the terminal is now", async () => {
  const { run, call, write } = shellSession({ sandbox: "off", commands: { deny: ["touch"] } });
  write("root/sub/.env", "s3cret");
  expect((await run("touch x", { terminalId: "refused" })).code).toBe("command_not_allowed");
  await run("cd sub", t);
  expect((await run("cat .env", t)).code).toBe("path_excluded");
  for (const input of ["touch x\n", "tou"])
    expect((await call("send_input", { ...t, input })).code).toBe("command_not_allowed");
  expect((await call("list_terminals")).terminals).toMatchObject([t]);
});

test("with no command rules, input is held to the path rules only where a shell may read it", async () => {
  const { run, call, write } = shellSession({ sandbox: "off" });
  write("root/.env", "s3cret");
  const send = async (command: string, input: string) => {
    const { terminalId } = await run(command, { background: true });
    return (await call("send_input", { terminalId, input })).code;
  };
  expect(await send("cat", "<p>Copy .env to the server</p>\n")).toBeUndefined();
  for (const shell of ["bash", "env A=1 /bin/sh -s", "$SHELL"])
    expect(await send(shell, "cat .env\n")).toBe("path_excluded");
});

test("a line typed in pieces is judged whole", async () => {
  const { run, call, write } = shellSession({ sandbox: "off" });
  write("root/.env", "s3cret");
  await run("true", t);
  await call("send_input", { ...t, input: "cat .e" });
  expect((await call("send_input", { ...t, input: "nv\n" })).code).toBe("path_excluded");
});

test("a session has 32 terminals, and finished background commands make room", async () => {
  const { run, call, toolset } = shellSession({ sandbox: "off" });
  const { terminalId } = await run("true", { background: true });
  await expect.poll(async () => (await call("read_output", { id: terminalId })).running).toBe(false);
  for (let n = 0; n < 32; n++) expect((await run("true", { terminalId: `t${n}` })).success).toBe(true);
  expect((await run("true", t)).code).toBe("busy");
  await toolset.release("session");
  expect((await call("list_terminals")).terminals).toEqual([]);
});
