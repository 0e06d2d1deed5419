import { describe, expect, test } from "vitest";
import { runningCommands } from "../../../../src/builtin/developer/processes/session-processes.js";
import { SANDBOX_MODES, shellSession } from "../../../support/commands.js";
import { lacks } from "../../../support/needs.js";
import { sleepers, uniqueSeconds } from "../../../support/processes.js";

const t = { terminalId: "t" };
const NODE_REPL = `"${process.execPath}"`;

describe.each(SANDBOX_MODES)("with the sandbox %s", (sandbox) => {
  test("a command gets a real terminal, its status, and all of its output", async () => {
    const { run } = shellSession({ sandbox });
    const result = await run("[ -t 0 -a -t 1 -a -t 2 ] && stty size </dev/tty; read none; seq 4000; exit 3", {
      tty: true,
    });
    const numbers = Array.from({ length: 4000 }, (_, index) => `${index + 1}\n`).join("");
    expect([result.exitCode, result.stdout]).toEqual([3, `50 200\n${numbers}`]);
  });

  test("output that is slow to clean is all there when the command ends", async () => {
    const { run } = shellSession({ sandbox });
    const line = "yes $'\\r1%\\b\\b2%' | head -n 80000 | tr -d '\\n'; printf '\\rend'";
    for (const input of [{}, t, t, t, { ...t, tty: true }]) expect((await run(line, input)).stdout).toBe("end");
  });

  test("a REPL takes lines, Ctrl-C and Ctrl-D, under command rules too", async () => {
    const { run, call } = shellSession({ sandbox, commands: { deny: ["sudo"], ask: ["git push"] } });
    const { terminalId, found } = await run(NODE_REPL, { tty: true, until: "\n> " });
    const send = (input: string, until?: string) => call("send_input", { terminalId, input, until });
    expect([found, runningCommands("session")]).toMatchObject([true, [{ terminalId, command: NODE_REPL }]]);
    const late = "void setTimeout(() => console.log('answer', 6 * 7, process.stdin.isTTY), 500)\n";
    expect((await send(late, "answer")).output).toContain("answer 42 true\n");
    await send("console.log('looping'); for (;;);\n", "looping");
    expect((await send("\x03", "interrupted")).running).toBe(true);
    expect(await send("\x04", "never printed")).toMatchObject({ found: false, running: false, exitCode: 0 });
  });

  test("a password prompt reads the terminal and shows nothing of the answer", async () => {
    const { run, call } = shellSession({ sandbox });
    const { terminalId } = await run('read -s -p "Password: " p </dev/tty; echo "${#p}"', {
      tty: true,
      until: "Password:",
    });
    await call("send_input", { terminalId, input: "hunter2\n", until: "never printed" });
    expect((await call("read_output", { id: terminalId })).output).toBe("Password: 7\n");
  });

  test("a named terminal's state reaches the command, and keeps what the command changes", async () => {
    const { run, root, dir } = shellSession({ sandbox });
    dir("root/sub/deep");
    const before = await run('cd sub; A=1; GONE=1; f() { echo "f$1"; }; sleep 300 & echo "$TERM $SHELL"', t);
    const line = "f $A; cd deep; export B=2; unset GONE; false";
    expect(await run(line, { ...t, tty: true })).toMatchObject({
      stdout: "f1\n",
      exitCode: 1,
      workingDir: `${root}/sub/deep`,
    });
    expect((await run("pwd", { ...t, tty: true, workingDir: root })).stdout).toBe(`${root}\n`);
    const after = await run('echo "$TERM $SHELL"; echo "$PWD $B ${GONE-unset}"; kill %1', t);
    expect([after.exitCode, after.stdout]).toEqual([0, `${before.stdout}${root}/sub/deep 2 unset\n`]);
  });

  test("Ctrl-C, a timeout and close_terminal each end what runs on the terminal", async () => {
    const { run, call } = shellSession({ sandbox });
    const seconds = uniqueSeconds();
    const line = `echo started; sleep ${seconds}`;
    await run(line, { ...t, tty: true, until: "started" });
    await expect.poll(() => sleepers(seconds)).toBe(1);
    expect(await call("send_input", { ...t, input: "\x03", until: "never printed" })).toMatchObject({ exitCode: 130 });
    expect((await run(line, { tty: true, timeoutMs: 1000 })).code).toBe("timeout");
    await run(line, { ...t, tty: true, until: "started" });
    await call("close_terminal", t);
    expect(sleepers(seconds)).toBe(0);
  });

  test("the bundled rg is on the PATH", async () => {
    const { stdout } = await shellSession({ sandbox }).run(
      "echo a | rg a",
      {},
      { environment: { PATH: "/usr/bin:/bin" } },
    );
    expect(stdout).toBe("a\n");
  });

  test("a session's env reaches fresh shells and terminals, from the next call", async () => {
    const { run, confinement } = shellSession({ sandbox });
    const echo = async (env: object, input: object, first = "") =>
      (
        await run(`${first}echo "$API_TOKEN \${OLD-gone} $MINE"`, input, {
          confinement: { ...confinement, pinned: true, env },
        })
      ).stdout;
    expect(await echo({ API_TOKEN: "one", OLD: "old" }, {})).toBe("one old \n");
    expect(await echo({ API_TOKEN: "one", OLD: "old" }, t, "MINE=mine; ")).toBe("one old mine\n");
    expect(await echo({ API_TOKEN: "two" }, t)).toBe("two gone mine\n");
  });
});

test("a list of processes does not show a value from the session's env", async () => {
  const { run, call, confinement } = shellSession({ sandbox: "off" });
  const options = { confinement: { ...confinement, env: { TOKEN: "from-the-host" } } };
  await run('sh -c "sleep 300; :" "$TOKEN" >/dev/null 2>&1 &', {}, options);
  await expect.poll(async () => (await call("list_processes")).text).toContain("sleep 300; : [redacted]");
});

test("read_output waits for new output, for a text, and for the end", async () => {
  const { run, call, write } = shellSession({ sandbox: "off" });
  const step = (name: string) => `until [ -e ${name} ]; do sleep 0.05; done`;
  const { terminalId: id } = await run(
    `echo one; ${step("a")}; echo two; ${step("b")}; printf 'Ready> '; ${step("c")}`,
    { background: true },
  );
  const read = (input: object, file?: string) => {
    if (file) setTimeout(() => write(`root/${file}`, ""), 100);
    return call("read_output", { id, waitMs: 20_000, ...input });
  };
  expect(await read({ until: "one" })).toMatchObject({ output: "one\n", found: true });
  expect(await read({ until: "one", waitMs: 50 })).toMatchObject({ output: "", found: false, running: true });
  expect(await read({}, "a")).toMatchObject({ output: "two\n", running: true });
  expect(await read({ until: "ready>" }, "b")).toMatchObject({ output: "Ready> ", found: true });
  expect(await read({}, "c")).toMatchObject({ output: "", running: false, exitCode: 0 });
  expect(await read({ until: "two", offset: 0 })).toMatchObject({ output: "one\ntwo\nReady> ", found: true });
});

test("the response to input follows what has not been read, or says where that is", async () => {
  const { run, call, write, has } = shellSession({ sandbox: "off" });
  const respond = async (name: string, print: string) => {
    const line = `until [ -e ${name} ]; do sleep 0.05; done; ${print}; touch ${name}.done; cat`;
    const { terminalId } = await run(line, { background: true });
    write(`root/${name}`, "");
    await expect.poll(() => has(`root/${name}.done`)).toBe(true);
    await call("read_output", { id: terminalId, search: "anything" });
    return (await call("send_input", { terminalId, input: "now\n", until: "now" })).text;
  };
  expect(await respond("a", "echo earlier")).toMatch(/^earlier\nnow\n/);
  expect(await respond("b", "seq 2000")).toMatch(/^now\n.*Earlier output from offset 0 is unread/);
});

test("a result has no colours and one state of a progress line, and a secret is found under its colours", async () => {
  const { run, write } = shellSession({ sandbox: "off" });
  write("root/.env", "KEY=sk-live-4f9a81c2d7e6b350\n");
  const progress: string[] = [];
  const line = "printf 10%%; sleep 0.2; printf '\\r100%%\\n'; grep -rh --color=always 4f9a .";
  expect((await run(line, {}, { progress: (text) => progress.push(text) })).stdout).toBe("100%\nKEY=[redacted]\n");
  expect(progress.join("")).toMatch(/^(10%\n)?100%\nKEY=\[redacted\]\n$/);
});

test("under deny, input is judged where a shell may read it, and under allow always", async () => {
  const { run, call, write, has, confinement } = shellSession({ sandbox: "off", commands: { deny: ["touch"] } });
  write(
    "root/console.js",
    'require("node:child_process").spawnSync("bash", ["-c", "echo up; exec bash"], { stdio: "inherit" });',
  );
  const send = async (command: string, input: string, options = {}) => {
    const { terminalId } = await run(command, { until: "up" });
    return (await call("send_input", { terminalId, input }, options)).code;
  };
  expect(await send("echo up; cat", "print(6*7); touch")).toBeUndefined();
  expect(await send(`${NODE_REPL} console.js`, "touch x\n")).toBe("command_not_allowed");
  expect(await send("echo up; read n; echo $((n))", "a[$(touch x)]\n")).toBe("command_not_allowed");
  const policy = { ...confinement.policy, commands: { ...confinement.policy.commands, allow: [["echo", "cat"]] } };
  const allowing = { confinement: { ...confinement, policy } };
  expect([await send("echo up; cat", "id\n", allowing), await send("echo up; cat", "\x03", allowing)]).toEqual([
    "command_not_allowed",
    undefined,
  ]);
  expect(has("root/x")).toBe(false);
});

test("a terminal's variables are followed until a line may have changed what they mean", async () => {
  const { run } = shellSession({ sandbox: "off", commands: { deny: ["git push"] } });
  const line = "d=aXpush; git -C $d --version || true";
  expect((await run(line, t)).code).toBeUndefined();
  await run("IFS=X", t);
  expect((await run(line, t)).code).toBe("command_not_allowed");
});

test.skipIf(lacks("bubblewrap"))("the sandbox shows nothing of the gateway's other packages with ripgrep", async () => {
  const { run, confinement } = shellSession({ sandbox: "required" });
  const options = { environment: { PATH: "/usr/bin:/bin" }, confinement: { ...confinement, pinned: true } };
  const line = 'cd "$(dirname "$(command -v rg)")"/../../..; ls -A . ..';
  expect((await run(line, {}, options)).stdout).toBe(".:\n@vscode\n\n..:\nnode_modules\n");
});
