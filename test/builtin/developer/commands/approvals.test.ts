import { spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import type { ApprovalOptions } from "../../../../src/outbound/link.js";
import { inspectWithLsof } from "../../../../src/platform/working-directory.js";
import { mergeFacts } from "../../../../src/store/audit.js";
import type { AuditFacts } from "../../../../src/telemetry/audit-entry.js";
import { SANDBOX_MODES, shellSession } from "../../../support/commands.js";
import { developer, world } from "../../../support/gateway.js";
import { lacks } from "../../../support/needs.js";
import { scratch } from "../../../support/scratch.js";

/** Command rules refuse a bare `bash`, so this script stands in for one. */
const REPL = 'while read -r line; do eval "$line"; done';
const t = { terminalId: "t" };

/** A person who agrees to everything, after `meanwhile` has happened the first time. */
function person(meanwhile = async () => {}) {
  const seen = { asked: [] as (string | undefined)[], rules: [] as string[], facts: {} as AuditFacts };
  const approve = async (rule: string, { workingDir }: ApprovalOptions = {}) => {
    seen.rules.push(rule);
    if (seen.asked.push(workingDir) === 1) await meanwhile();
  };
  return { seen, approve, report: (facts: AuditFacts) => void (seen.facts = mergeFacts(seen.facts, facts)) };
}

describe.each(SANDBOX_MODES)("with the sandbox %s", (sandbox) => {
  test("an approval and the audit name the directory in which the command runs", async () => {
    const { run, call, dir, has, write } = shellSession({ sandbox, commands: { ask: ["touch"] } });
    write("root/repl", REPL);
    const sub = dir("root/sub");
    await run("cd sub", t);
    const { terminalId } = await run("cd sub && bash ../repl", { background: true });
    await expect.poll(async () => (await call("send_input", { terminalId, input: "pwd\n" })).output).toContain(sub);
    for (const [name, tool, input] of [
      ["a", "execute_command", { command: "touch a", ...t }],
      ["b", "execute_command", { command: "touch b", workingDir: "sub" }],
      ["c", "send_input", { input: "touch c\n", ...t }],
      ["d", "send_input", { input: "touch d\n", terminalId }],
    ] as const) {
      const { seen, ...grant } = person();
      await call(tool, input, grant);
      await expect.poll(() => has(`root/sub/${name}`)).toBe(true);
      expect([name, seen.asked, seen.facts.workingDir]).toEqual([name, [sub], sub]);
    }
  });

  test("if the terminal moves while the call is held, the person is asked again", async () => {
    const { run, call, dir, has, root, at, write } = shellSession({ sandbox, commands: { ask: ["touch"] } });
    write("root/repl", REPL);
    const sub = dir("root/sub");
    const { terminalId } = await run("bash repl", { background: true });
    const typing = person(async () => {
      await call("send_input", { terminalId, input: "cd sub; mkdir moved\n" });
      await expect.poll(() => has("root/sub/moved")).toBe(true);
    });
    await call("send_input", { terminalId, input: "touch x\n" }, typing);
    expect([typing.seen.asked, typing.seen.facts.workingDir]).toEqual([[root, sub], sub]);

    await run("cd sub", t);
    const renaming = person(async () => fs.renameSync(sub, at("root/renamed")));
    await run("touch y", t, renaming);
    expect([renaming.seen.asked, has("root/renamed/y")]).toEqual([[sub, `${root}/renamed`], true]);
  });
});

test("a named directory that is swapped for a link while the call is held is refused", async () => {
  const { run, dir, link, has } = shellSession({ sandbox: "off", commands: { ask: ["touch"] } });
  const sub = dir("root/sub");
  const swapping = person(async () => {
    fs.rmdirSync(sub);
    link("root/sub", dir("root/other"));
  });
  expect([(await run("touch x", { workingDir: "sub" }, swapping)).code, has("root/other/x")]).toEqual([
    "directory_invalid",
    false,
  ]);
});

test("a tool rule is asked about once, with the terminal's directory, and the audit has it", async () => {
  const w = world();
  const sub = w.dir("projects/a/sub");
  const answer = vi.fn((_request) => ({ action: "accept", content: {} }));
  const policy = { sandbox: "off", tools: { ask: ["developer__execute_command", "developer__send_input"] } };
  const { agent: connect, api } = await w.serve({ mcpServers: { developer }, policy });
  const agent = await connect({ answer, query: { dir: w.a } });
  await agent.call("developer__execute_command", { command: "cd sub", ...t });
  await agent.call("developer__execute_command", { command: "read line", background: true, ...t });
  await agent.call("developer__send_input", { input: "text\n", ...t });
  const shown = answer.mock.calls.map(([request]) => /Directory: (.*)/.exec(request.params.message)?.[1]);
  expect(shown).toEqual([w.a, sub, sub]);
  const audited = async () => (await api("GET", "/v1/audit")).body.entries.map(({ workingDir }) => workingDir).sort();
  await expect.poll(audited).toEqual([w.a, sub, sub]);
});

describe("outsideSandbox", () => {
  const outside = { outsideSandbox: true };

  test.skipIf(lacks("bubblewrap"))("runs one command unconfined, if a person agrees", async () => {
    const { run, call, dir, has } = shellSession({ commands: { deny: ["rm"], ask: ["touch"] } });
    const command = `touch ${dir("elsewhere")}/made`;
    expect((await run(command, outside)).code).toBe("approval_denied");
    expect([(await run(command, {}, person())).code, has("elsewhere/made")]).toEqual(["command_failed", false]);
    const { seen, ...grant } = person();
    expect((await run("rm x", outside, grant)).code).toBe("command_not_allowed");
    expect([(await run(command, outside, grant)).success, has("elsewhere/made")]).toEqual([true, true]);
    expect([seen.rules, seen.facts.outsideSandbox]).toEqual([["running outside the sandbox, touch"], true]);

    const { terminalId } = await run("sleep 300", { ...outside, background: true }, grant);
    expect((await call("send_input", { terminalId, input: "ls\n" })).code).toBe("busy");
    expect((await run("true", { ...outside, ...t }, grant)).code).toBe("invalid_arguments");
  });

  test.each([
    ["pinned", {}, true],
    ["policy.sandbox", { sandbox: "required" }, false],
    ["policy.readOnly", { readOnly: true }, false],
    ["policy.network", { network: false }, false],
    ["policy.network", { network: { allow: ["*"] } }, false],
  ] as const)("is refused, and nobody is asked: %s", async (reason, policy, pinned) => {
    const { run, confinement, has } = shellSession(policy);
    const { seen, ...grant } = person();
    const { code, error } = await run("touch x", outside, { ...grant, confinement: { ...confinement, pinned } });
    expect([code, error, seen.asked, has("root/x")]).toEqual([
      "command_not_allowed",
      expect.stringContaining(reason),
      [],
      false,
    ]);
  });
});

test.skipIf(lacks("lsof"))("without /proc, lsof tells a process's directory and input", async () => {
  const cwd = scratch().dir("with space");
  const child = spawn("sleep", ["300"], { cwd, stdio: "ignore" });
  onTestFinished(() => void child.kill());
  await once(child, "spawn");
  expect(await inspectWithLsof([child.pid as number])).toEqual([{ directory: cwd, input: "/dev/null" }]);
});
