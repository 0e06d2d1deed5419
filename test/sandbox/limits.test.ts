import { spawnSync } from "node:child_process";
import fs from "node:fs";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { memoryFromPs, memoryOf } from "../../src/platform/process-table.js";
import { createPolicy } from "../../src/policy/policy.js";
import { policyChanged, startConfined } from "../../src/sandbox/index.js";
import { SANDBOX_MODES, shellSession } from "../support/commands.js";
import { sleepers, uniqueSeconds } from "../support/processes.js";
import { hosted, NOBODY, USERS } from "./hosted.js";

const holding = (megabytes: number, ms = 20_000) =>
  `const held = Buffer.alloc(${megabytes} * 2 ** 20, 1); console.log("held"); setTimeout(() => held, ${ms})`;
const hold = (megabytes: number, ms?: number, node = process.execPath) => `"${node}" -e '${holding(megabytes, ms)}'`;
const sleeping = (count: number, seconds: string) => `for each in $(seq ${count}); do sleep ${seconds} & done; wait`;

describe.each(SANDBOX_MODES)("policy.limits, with the sandbox %s", (sandbox) => {
  test("ends the largest process when all of the commands together pass memoryMb, and the session goes on", async () => {
    const { run, call } = shellSession({ sandbox, limits: { memoryMb: 250 } });
    const { terminalId } = await run(hold(90), { background: true });
    const output = () => call("read_output", { id: terminalId });
    await vi.waitFor(async () => expect((await output()).output).toContain("held"), 10_000);
    expect(await run(hold(180))).toMatchObject({ exitCode: 137, text: expect.stringMatching(/memoryMb.* 250/) });
    expect((await output()).running).toBe(true);
    expect(await run(hold(20, 1))).toMatchObject({ exitCode: 0, text: expect.not.stringContaining("memoryMb") });
  });

  test("ends the command that passes `processes`, and spares an earlier one", async () => {
    const { run } = shellSession({ sandbox, limits: { processes: 12 } });
    const [earlier, later] = [uniqueSeconds(), uniqueSeconds()];
    await run(sleeping(7, earlier), { background: true });
    await vi.waitFor(() => expect(sleepers(earlier)).toBe(7), 5000);
    expect(await run(sleeping(6, later))).toMatchObject({
      exitCode: 137,
      text: expect.stringMatching(/limits.processes allows 12/),
    });
    await vi.waitFor(() => expect([sleepers(earlier), sleepers(later)]).toEqual([7, 0]), 5000);
    expect((await run("echo on")).stdout).toBe("on\n");
  });

  test("counts processes and not threads, nor any of its own", async () => {
    const { run } = shellSession({ sandbox, limits: { processes: 1 } });
    expect(await run(hold(1, 700))).toMatchObject({ exitCode: 0 });
  });

  test("counts a terminal's shell as one, also while it reports its state", async () => {
    const { run } = shellSession({ sandbox, limits: { processes: 1 } });
    // With this many variables, most of each command's time goes to the report.
    const commands = ["for each in {1..3000}; do declare v$each=1; done", ...Array<string>(30).fill("true")];
    for (const command of commands)
      expect(await run(command, { terminalId: "t" })).toMatchObject({
        exitCode: 0,
        text: expect.not.stringContaining("limits"),
      });
    for (const command of ["sleep 20", "for each in 1 2 3; do (while :; do :; done) & done; wait"])
      expect((await run(command, { terminalId: "t" })).text).toContain("limits.processes");
  });

  test("holds what already runs to a new limit, and tells the next command", async () => {
    const { run } = shellSession({ sandbox });
    const seconds = uniqueSeconds();
    await run(`(${sleeping(6, seconds)}) >/dev/null 2>&1 &`);
    await vi.waitFor(() => expect(sleepers(seconds)).toBe(6), 5000);
    await policyChanged("session", createPolicy({ sandbox, limits: { processes: 3 } }));
    await vi.waitFor(() => expect(sleepers(seconds)).toBe(0), 5000);
    expect((await run("true")).text).toContain("policy.limits.processes");
    expect((await run("true")).text).not.toContain("policy.limits.processes");
  });

  test("counts each session by itself", async () => {
    const { run, as } = shellSession({ sandbox, limits: { processes: 6 } });
    const results = await Promise.all([run, as("other", {})].map((each) => each(sleeping(4, "0.8"))));
    expect(results.map(({ exitCode }) => exitCode)).toEqual([0, 0]);
  });

  test.runIf(process.platform === "linux")(
    "makes commands the kernel's first choice to kill, with no limit set",
    async () => {
      const { run } = shellSession({ sandbox });
      const ours = fs.readFileSync("/proc/self/oom_score_adj", "utf8");
      const score = "read -r score < <(cat /proc/self/oom_score_adj); echo $score";
      for (const input of [{}, { terminalId: "t" }]) expect((await run(score, input)).stdout).toBe("1000\n");
      expect(fs.readFileSync("/proc/self/oom_score_adj", "utf8")).toBe(ours);
    },
  );
});

describe.runIf(SANDBOX_MODES.length > 1)("policy.limits in a sandbox", () => {
  test.runIf(process.platform === "linux")(
    "counts a daemon that has left its command's group and environment",
    async () => {
      const { run } = shellSession({ sandbox: "required", limits: { processes: 4 } });
      const seconds = uniqueSeconds();
      // Whichever command ends next is told, and that may be this one.
      let { text } = await run(`env -i setsid bash -c '${sleeping(6, seconds)}' >/dev/null 2>&1 &`);
      await expect.poll(async () => (text += (await run("sleep 0.3")).text)).toContain("policy.limits.processes");
      await vi.waitFor(() => expect(sleepers(seconds)).toBe(0), 5000);
    },
  );

  test("does not count what starts a command, at whatever moment it looks", async () => {
    const { run } = shellSession({ sandbox: "required", limits: { processes: 1 } });
    for (let count = 0; count < 150; count++)
      expect(await run("true")).toMatchObject({ exitCode: 0, text: expect.not.stringContaining("limits") });
  });

  test("leaves a sandboxed server out", async () => {
    const { run, root, confinement } = shellSession({ sandbox: "required", limits: { memoryMb: 60 } });
    const launch = { command: process.execPath, args: ["-e", holding(100)], cwd: root, env: process.env };
    const server = await startConfined("session", confinement, launch);
    onTestFinished(() => server.end(0));
    await new Promise((resolve) => server.stdout.once("data", resolve));
    expect((await run("sleep 0.7")).text).not.toContain("memoryMb");
    expect(await Promise.race([server.exited, Promise.resolve("running")])).toBe("running");
  });
});

test.skipIf(process.platform === "win32")("ps gives a process's memory where there is no /proc", async () => {
  const [fromPs, usual] = [await memoryFromPs([process.pid]), await memoryOf([process.pid], true)];
  expect(usual.get(process.pid)).toBeGreaterThan(10 << 20);
  expect(fromPs.get(process.pid)).toBeGreaterThan(10 << 20);
  expect(fromPs.get(process.pid)).toBeLessThan(10 * (usual.get(process.pid) ?? 0));
});

/** This process's own cgroups of version 1. In version 2 a cgroup that holds a process can have no limited children. */
function ownCgroups() {
  if (process.platform !== "linux" || process.getuid?.() !== 0) return [];
  const lines = fs.readFileSync("/proc/self/cgroup", "utf8").matchAll(/^\d+:(memory|pids):(.*)$/gm);
  const folders = [...lines].map(([, controller, own]) => `/sys/fs/cgroup/${controller}${own}`);
  return folders.filter((folder) => spawnSync("test", ["-w", folder]).status === 0);
}

// Only root can make one. Elsewhere the same tests show that the limits hold without it.
const cgroupCount = ownCgroups().length;

describe.each(SANDBOX_MODES)("policy.limits in a cgroup, with the sandbox %s", (sandbox) => {
  const CGROUPS = "grep -E ':(memory|pids):' <(cat /proc/self/cgroup); true";
  const below = (folder: string) => fs.readdirSync(folder).filter((name) => name.startsWith("workgate-"));

  /** A gateway in a new cgroup, below the test's own. */
  async function inCgroup(user: string, isDelegated: boolean) {
    const folders = ownCgroups().map((own) => fs.mkdtempSync(`${own}/test-`));
    onTestFinished(() => vi.waitFor(() => folders.filter(fs.existsSync).forEach((each) => fs.rmdirSync(each)), 10_000));
    const host = hosted(user);
    for (const folder of folders) {
      fs.chmodSync(folder, 0o755);
      for (const name of isDelegated ? ["", "/cgroup.procs", "/tasks"] : [])
        fs.chownSync(folder + name, NOBODY, NOBODY);
      fs.writeFileSync(`${folder}/cgroup.procs`, String(host.child.pid));
    }
    await host.outside("mkdir a");
    return { ...host, folders };
  }

  test("lets the kernel keep the limits in one that was delegated, and leaves nothing in it", async () => {
    const { run, ok, folders, execPath } = await inCgroup(USERS.at(-1) ?? "", true);
    const policy = { sandbox, limits: { memoryMb: 100, processes: 20 } };
    expect((await ok("a", CGROUPS, policy)).match(/\/workgate-\d+-\w+$/gm) ?? []).toHaveLength(cgroupCount);
    const result = await run("a", hold(400, undefined, execPath), policy);
    expect(result).toMatchObject({
      exitCode: 137,
      ...(cgroupCount > 0 && { stdout: "" }),
      notes: [expect.stringContaining("policy.limits.memoryMb")],
    });
    expect(await ok("a", hold(150, 1, execPath), { sandbox, limits: { memoryMb: 300 } })).toBe("held\n");
    expect(folders.flatMap(below)).toHaveLength(cgroupCount);
  });

  test.each(USERS)("leaves one alone that was not delegated to %s", async (user) => {
    const { ok, folders } = await inCgroup(user, false);
    expect(await ok("a", CGROUPS, { sandbox, limits: { memoryMb: 100 } })).not.toContain("workgate-");
    expect(folders.flatMap(below)).toEqual([]);
  });
});
