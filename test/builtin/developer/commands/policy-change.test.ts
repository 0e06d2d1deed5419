import { setImmediate as nextTurn } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { createPolicy, type PolicySettings } from "../../../../src/policy/policy.js";
import { whySandboxIsForbidden } from "../../../../src/sandbox/allowance.js";
import { confined } from "../../../support/bundled.js";
import { SANDBOX_MODES, shellSession } from "../../../support/commands.js";
import { lacks } from "../../../support/needs.js";
import { sleepers, uniqueSeconds } from "../../../support/processes.js";

const t = { terminalId: "t" };

function changing(before: PolicySettings) {
  const session = shellSession(before);
  session.dir("root/sub");
  /** Applies a policy, and gives the options for calls that are made under it. */
  const change = async (after: PolicySettings, allowedPaths?: string[]) => {
    const terms = { policy: createPolicy(after), allowedPaths };
    await session.toolset.applyPolicy("session", terms);
    return { confinement: { ...session.confinement, ...terms } };
  };
  return { ...session, change };
}

test.each<[PolicySettings, PolicySettings, string | undefined]>([
  [{}, { tools: { deny: ["x"] }, hosts: ["a"], exclude: { patterns: ["b"] }, sandbox: "required" }, undefined],
  [{ paths: { readable: ["/a/b"] } }, { paths: { writable: ["/a"] } }, undefined],
  [{ readOnly: true, network: false }, { sshAgent: true }, undefined],
  [{ network: { allow: ["a", "b"] } }, { network: { allow: ["a"] } }, undefined],
  [{ exclude: { secrets: ["a", "b"] } }, { exclude: { secrets: ["b", "!c"] } }, undefined],
  [{ exclude: { secrets: ["*.pem", "!a.pem"] } }, { exclude: { secrets: ["*.pem"] } }, "exclude.secrets"],
  [{}, { exclude: { secrets: ["a"] } }, "exclude.secrets"],
  [{ paths: { writable: ["/a"] } }, { paths: { readable: ["/a"] } }, "paths.writable"],
  [{ paths: { readable: ["/a"] } }, { paths: { readable: ["/a/b"] } }, "paths.readable"],
  [{}, { readOnly: true }, "readOnly"],
  [{ sshAgent: true }, {}, "sshAgent"],
  [{}, { network: { allow: ["*"] } }, "network"],
  [{ network: { allow: ["*"] } }, { network: false }, "network"],
])("from %j to %j, a running sandbox is forbidden by %s", (before, after, setting) => {
  const reason = whySandboxIsForbidden(confined(before).confinement, {
    policy: createPolicy(after),
    allowedPaths: undefined,
  });
  expect(reason).toEqual(setting && expect.stringContaining(`policy.${setting}`));
});

describe.each(SANDBOX_MODES)("with the sandbox %s", (sandbox) => {
  test("a new command rule ends the commands that it refuses, and no others", async () => {
    const { run, call, change, root } = changing({ sandbox });
    const [kept, job, background, leftBehind] = [uniqueSeconds(), uniqueSeconds(), uniqueSeconds(), uniqueSeconds()];
    await run(`cd sub; MARK=kept; sleep ${job} &`, t);
    await run("date", t);
    await run(`sleep ${kept}`, { background: true });
    const { terminalId } = await run(`sleep ${background}`, { background: true });
    await run(`sleep ${leftBehind} >/dev/null 2>&1 &`);
    await expect.poll(() => [kept, job, background, leftBehind].map(sleepers)).toEqual([1, 1, 1, 1]);
    const now = await change({
      sandbox,
      commands: { deny: [`sleep ${background}`, `sleep ${leftBehind}`, "date"], ask: ["sleep"] },
    });
    expect([kept, job, background, leftBehind].map(sleepers)).toEqual([1, 1, 0, 0]);
    const { stdout, text } = await run('echo "$PWD $MARK"', t, now);
    expect(stdout).toBe(`${root}/sub kept\n`);
    expect(text).toContain(`Terminal ${terminalId}: Its processes were ended, because the policy changed`);
    expect((await call("read_output", { id: terminalId }, now)).notes).toEqual([
      expect.stringContaining("commands.deny"),
    ]);
  });

  test("a terminal whose command is cut short, or whose functions hide a refused one, fails once", async () => {
    const { run, change, root, has } = changing({ sandbox });
    await run("cd sub && sleep 300", { ...t, background: true });
    await run("cd sub; ship() { date; }", { terminalId: "defined" });
    const now = await change({ sandbox, commands: { deny: ["sleep", "date"] } });
    for (const terminal of [t, { terminalId: "defined" }]) {
      expect(await run("touch x", terminal, now)).toMatchObject({
        code: "state_lost",
        reason: expect.stringContaining("commands.deny"),
      });
      expect([(await run("pwd", terminal, now)).stdout, has("root/x")]).toEqual([`${root}\n`, false]);
    }
  });

  test("a call in flight keeps its policy, and what it leaves running does not", async () => {
    const { run, change, write, has } = changing({ sandbox });
    const seconds = uniqueSeconds();
    const flying = run(`sleep ${seconds} >/dev/null 2>&1 & touch began; until [ -e go ]; do sleep 0.05; done`);
    await expect.poll(() => has("root/began")).toBe(true);
    await change({ sandbox, commands: { deny: ["sleep"] } });
    write("root/go", "");
    expect((await flying).success).toBe(true);
    await expect.poll(() => sleepers(seconds)).toBe(0);
  });

  test("nothing goes on in a root that has left allowedPaths", async () => {
    const { run, change, dir } = changing({ sandbox });
    const seconds = uniqueSeconds();
    await run(`sleep ${seconds} &`, t);
    await expect.poll(() => sleepers(seconds)).toBe(1);
    await change({ sandbox }, [dir("other")]);
    expect([sleepers(seconds), (await run("true", t)).reason]).toEqual([0, expect.stringContaining("allowedPaths")]);
  });
});

describe.skipIf(lacks("bubblewrap"))("when the sandbox must be stricter", () => {
  test.each<[PolicySettings, PolicySettings]>([
    [{}, { readOnly: true }],
    [{ sandbox: "off" }, { readOnly: true }],
  ])("from %j to %j, processes end and an idle terminal moves with its state", async (before, after) => {
    const { run, change, root } = changing(before);
    const seconds = uniqueSeconds();
    await run("cd sub; MARK=kept", t);
    await run(`sleep ${seconds}`, { background: true });
    await expect.poll(() => sleepers(seconds)).toBe(1);
    const now = await change(after);
    expect(sleepers(seconds)).toBe(0);
    expect(await run('echo "$PWD $MARK"; touch x', t, now)).toMatchObject({
      code: "command_failed",
      stdout: `${root}/sub kept\n`,
    });
  });

  test.each([{}, t])(
    "a command with %j keeps its policy, at whatever point of its start that changes",
    async (input) => {
      const { run, change } = changing({});
      const seconds = uniqueSeconds();
      let hasReturned = false;
      const flying = run(`touch x && { sleep ${seconds} >/dev/null 2>&1 & }`, input).finally(
        () => (hasReturned = true),
      );
      for (; !hasReturned; await nextTurn()) await change({ readOnly: true });
      expect(await flying).toMatchObject({ exitCode: 0 });
      await change({ readOnly: true });
      expect(sleepers(seconds)).toBe(0);
    },
  );

  test("a terminal in a folder that is no longer shown fails once", async () => {
    const { run, change, dir, root } = changing({});
    const granted = dir("home/granted");
    await run(`cd ${granted}`, t, await change({ paths: { readable: [granted] } }));
    const now = await change({});
    expect((await run("pwd", t, now)).code).toBe("state_lost");
    expect((await run("pwd", t, now)).stdout).toBe(`${root}\n`);
  });
});
