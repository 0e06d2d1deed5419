// What an instance is told and given, and what its session hears when it has gone.
import { describe, expect, test } from "vitest";
import { runningGateways } from "../../src/store/run-records.js";
import { isRunning, mirror, world } from "../support/gateway.js";
import { published } from "../support/sdk-clients.js";

const ASK_ROOTS = { request: { method: "roots/list" } };
const FAILING = { rest: '"result":{"content":[{"type":"text","text":"no such page"}],"isError":true,"n":1.0}' };
const ERROR = { rest: '"error":{"code":-32000,"message":"no such page"}' };

describe("roots", () => {
  test("the filesystem server keeps the folders in its arguments, and gets the directory only if it has none", async () => {
    const w = world();
    const signing = "const { error } = console; console.error = (...words) => error(`${process.cwd()}:`, ...words);";
    const env = { NODE_OPTIONS: `--require ${JSON.stringify(w.write("signing.cjs", signing))}` };
    const mcpServers = {
      notes: { ...published("filesystem", w.outside), env },
      bare: published("filesystem"),
      told: { ...published("filesystem", w.outside), roots: true },
    };
    const agent = await w.stdio({ mcpServers }, { cwd: w.a });
    const folders = async (name: string) =>
      (await agent.call(`${name}__list_allowed_directories`)).text.split("\n").slice(1);
    for (const name of ["bare", "told"]) await expect.poll(() => folders(name)).toEqual([w.a]);
    await folders("notes");
    // It says so once it has had its answer. Its scratch instance may too, unless that is stopped first.
    await expect.poll(() => agent.child.log).toContain(`${w.a}: No valid root directories`);
    expect(await folders("notes")).toEqual([w.outside]);
  });

  test.each(["legacy", "modern"])(
    "a %s server hears of its own workspace's folders, unless roots is false",
    async (era) => {
      const w = world();
      const m = mirror({ era }, { scope: "directory" });
      // A folder among the arguments proves nothing by itself.
      const config = w.config({
        mcpServers: { m: { ...m, args: [...m.args, w.outside] }, off: { ...m, roots: false } },
      });
      const [wide, narrow] = [
        await w.connect(config, { roots: [w.a, w.b] }),
        await w.connect(config, { roots: [w.a] }),
      ];
      const told = async (agent, name: string) =>
        (await agent.call(`${name}__ask`, ASK_ROOTS)).json.result?.roots.map((root) => root.name) ?? [];
      expect([await told(wide, "m"), await told(narrow, "m"), await told(wide, "off")]).toEqual([
        ["a", "b"],
        ["a"],
        [],
      ]);
    },
  );

  test("extraPaths keeps a server's own folder usable under pathArguments, for the owner alone", async () => {
    const w = world();
    const [note, secret] = [w.write("outside/note", "noted"), w.write("outside/.env", "KEY=1")];
    const fs = { ...published("filesystem", w.outside), pathArguments: ["path"], extraPaths: [w.outside] };
    const { agent, pinned } = await w.serve({ mcpServers: { fs } });
    const [owner, guest] = [await agent({ query: { dir: w.a } }), await pinned({ workingDir: w.a })];
    expect((await owner.call("fs__read_text_file", { path: note })).text).toBe("noted");
    expect((await owner.call("fs__read_text_file", { path: secret })).code).toBe("path_excluded");
    expect((await guest.call("fs__read_text_file", { path: note })).code).toBe("path_not_allowed");
  });
});

test("under connect, a directory's server has its own window's variables, and equal windows share it", async () => {
  const w = world();
  const config = w.config({ mcpServers: { m: mirror({}, { scope: "directory", inheritEnv: ["VIRTUAL_ENV"] }) } });
  const windowIn = (cwd: string, more = {}) =>
    w.connect(config, {
      cwd,
      env: { VIRTUAL_ENV: `${cwd}/.venv`, PATH: `${cwd}/.venv/bin:${process.env.PATH}`, ...more },
    });
  // The first window reaches into the other project before that has a window of its own.
  await (await windowIn(w.a)).call("m__inspect", {}, { dir: w.b });
  const { env, pid } = (await (await windowIn(w.b)).call("m__inspect")).json;
  expect([env.VIRTUAL_ENV, env.PATH]).toEqual([`${w.b}/.venv`, `${w.b}/.venv/bin:${process.env.PATH}`]);
  expect((await (await windowIn(w.b, { TERM: "other", WINDOW: "2" })).call("m__inspect")).json.pid).toBe(pid);
});

describe("a session's own instance", () => {
  async function started(entry: object, settings = {}) {
    const w = world();
    const agent = await w.stdio(
      { mcpServers: { m: mirror({}, { scope: "session", ...entry }) }, ...settings },
      { cwd: w.a },
    );
    const call = (name: string, input = {}, session = "one", dir = w.a) =>
      agent.call(`m__${name}`, input, { session, dir });
    return { w, agent, call, pid: (await call("inspect")).json.pid };
  }

  test("that was evicted is named in the log, and in that session's next failing result alone", async () => {
    const { agent, call } = await started({ maxInstances: 1 });
    expect((await call("verbatim", FAILING, "two")).result.content).toHaveLength(1);
    await expect.poll(() => agent.child.log).toMatch(/instance of server 'm' was stopped to make room/);
    expect((await call("echo", { text: "fine" })).result.content).toHaveLength(1);
    const failed = await call("verbatim", FAILING);
    expect(failed.result.content.map(({ text }) => text)).toEqual([
      "no such page",
      expect.stringContaining("maxInstances"),
    ]);
    expect(failed.wire).toContain('"n":1.0');
    expect((await call("verbatim", FAILING)).result.content).toHaveLength(1);
  });

  test.each([
    ["idleSeconds", { idleSeconds: 0.5 }, {}],
    ["limits.idleSessionSeconds", {}, { limits: { idleSessionSeconds: 0.5 } }],
  ])("that idled out by %s explains the next error", async (cause, entry, settings) => {
    const { agent, call, pid } = await started(entry, settings);
    // A connection attends the session that called last.
    await call("inspect", {}, "two");
    await expect.poll(() => isRunning(pid)).toBe(false);
    await expect.poll(() => agent.child.log).toContain(`(${cause})`);
    expect((await call("verbatim", ERROR)).error.message).toMatch(new RegExp(`^no such page\n.*\\(${cause}\\)`));
  });

  test("says nothing after a move", async () => {
    const { w, call } = await started({ maxInstances: 1 });
    expect((await call("verbatim", FAILING, "one", w.b)).result.content).toHaveLength(1);
  });

  test.skipIf(process.platform === "win32")("outlasts a sleep that is longer than idleSeconds", async () => {
    const w = world();
    const agent = await w.connect(
      { mcpServers: { m: mirror({}, { scope: "session", idleSeconds: 3 }) } },
      { cwd: w.a },
    );
    const { pid } = (await agent.call("m__inspect")).json;
    const gateway = runningGateways(w.stateDir)[0].pid;
    process.kill(gateway, "SIGSTOP");
    await new Promise((resolve) => setTimeout(resolve, 3500));
    process.kill(gateway, "SIGCONT");
    await agent.request("ping");
    expect((await agent.call("m__inspect")).json.pid).toBe(pid);
  });

  test("is not evicted by other sessions by default", async () => {
    const w = world();
    const script = `while read -r line; do id=\${line#*'"id":'}; case $line in *'"id":'*)
      echo '{"jsonrpc":"2.0","id":'\${id%%,*}',"result":{"protocolVersion":"2025-11-25","capabilities":{},"content":[{"type":"text","text":"'$$'"}]}}';; esac; done`;
    const m = { command: "sh", args: [w.write("outside/tiny", script)], scope: "session", protocol: "legacy" };
    const agent = await w.stdio({ mcpServers: { m } }, { cwd: w.a });
    const pidOf = async (session: number) => Number((await agent.call("m__pid", {}, { session: `s${session}` })).text);
    const first = await pidOf(0);
    for (let session = 1; session < 70; session++) await pidOf(session);
    expect(await pidOf(0)).toBe(first);
    expect(first).toBeGreaterThan(0);
  });
});
