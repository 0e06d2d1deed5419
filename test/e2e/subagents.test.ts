// Claude Code's subagents, replayed. `npm run test:agents` has the same with the real program.
import { execFileSync, spawn } from "node:child_process";
import { describe, expect, onTestFinished, test } from "vitest";
import { ancestorsOf, parentFromPs } from "../../src/platform/ancestors.js";
import { developer, mirror } from "../support/gateway.js";
import { inProcessWorld } from "../support/in-process.js";
import { sleepers, uniqueSeconds } from "../support/processes.js";

const config = { mcpServers: { m: mirror(), developer }, gateway: { toolsets: ["directory", "policy", "audit"] } };
/** The gateway runs in this process, so its parent stands for the agent. */
const AGENT_PID = process.ppid;
let lastId = 0;

function project() {
  const w = inProcessWorld();
  const git = (...args: string[]) =>
    execFileSync("git", ["-c", "user.name=n", "-c", "user.email=n@example.com", ...args], { cwd: w.a, stdio: "pipe" });
  const tree = `${w.a}/.claude/worktrees/agent-1`;
  git("init");
  git("commit", "--allow-empty", "-m", "first");
  git("worktree", "add", tree);
  const lock = (pid: number) => git("worktree", "lock", "--reason", `claude agent agent-1 (pid ${pid} start 1)`, tree);
  return { ...w, tree, sub: w.dir("projects/a/sub"), lock, unlock: () => git("worktree", "unlock", tree) };
}

/** One of Claude Code's workers. Without `cwd`, no hook announces its calls. */
function worker(agent, cwd?: string, agentId = "") {
  async function call(name: string, input = {}) {
    const toolUseId = `toolu_${++lastId}`;
    if (cwd) expect((await agent.call("workgate_caller", { toolUseId, cwd, agentId, uri: "" })).text).toBe("");
    return agent.call(name, input, { meta: { "claudecode/toolUseId": toolUseId } });
  }
  const meta = async () => (await call("m__inspect")).json.params._meta;
  return { call, meta, directory: async () => (await meta())["agent-working-dir"] };
}

describe("with the hook", () => {
  test.each(["legacy", "modern"])("each call of a %s agent runs where its caller works", async (era) => {
    const w = project();
    w.lock(AGENT_PID);
    const agent = await w.stdio(config, { modern: era === "modern", roots: [w.a] });
    const [main, isolated] = [worker(agent, w.a), worker(agent, w.tree, "1")];
    const run = async (who, command: string) =>
      (await who.call("developer__execute_command", { command, terminalId: "t" })).data.stdout;

    await run(main, "cd sub; KEPT=main");
    expect(await Promise.all([main, isolated, worker(agent, w.sub, "2")].map((each) => each.directory()))).toEqual([
      w.a,
      w.tree,
      w.sub,
    ]);
    expect(await run(isolated, 'echo "$PWD $KEPT"')).toBe(`${w.tree} \n`);
    expect(await run(main, 'echo "$PWD $KEPT"')).toBe(`${w.sub} main\n`);
    const escape = await isolated.call("developer__write_file", { path: `${w.a}/f`, content: "" });
    expect(escape.code).toBe("path_not_allowed");
    expect((await isolated.meta())["agent-session-id"]).not.toBe((await main.meta())["agent-session-id"]);
    expect(await agent.toolNames()).not.toContain("workgate_caller");
    expect((await main.call("get_audit_log")).text).not.toContain("workgate_caller");
  });

  test("a move holds until the main agent's own directory changes, and no subagent makes or ends it", async () => {
    const w = project();
    const deep = w.dir("projects/a/deep");
    const agent = await w.stdio(config, { roots: [w.a] });
    expect((await worker(agent, w.a).call("set_current_directory", { path: "deep" })).code).toBe("ok");
    expect((await worker(agent, w.a, "2").call("set_current_directory", { path: w.a })).code).toBe(
      "directory_not_allowed",
    );
    const seen = [];
    for (const [cwd, id] of [[w.a, "2"], [w.sub, "2"], [w.tree, "1"], [w.a], [w.sub], [w.a]])
      seen.push(await worker(agent, cwd, id).directory());
    expect(seen).toEqual([deep, w.sub, w.tree, deep, w.sub, w.a]);
  });

  test("a further root belongs to the session, and a subagent leaves its parent's terminals in another root alone", async () => {
    const w = project();
    const agent = await w.stdio(config, { roots: [w.a, w.b] });
    const run = async (cwd: string, command: string) =>
      (await worker(agent, cwd).call("developer__execute_command", { command, terminalId: "t" })).data.stdout;
    await run(w.a, "KEPT=yes");
    expect(await run(w.dir("projects/b/inner"), "echo $KEPT")).toBe("yes\n");
    await worker(agent, w.a).call("set_current_directory", { path: w.b });
    await run(w.a, "KEPT=again");
    expect(await worker(agent, w.sub, "2").directory()).toBe(w.sub);
    expect(await run(w.a, "echo $KEPT")).toBe("again\n");
  });

  test("a read of a resource goes to the directory that announced its URI, and is refused if two did", async () => {
    const w = project();
    w.lock(AGENT_PID);
    const agent = await w.stdio(
      { mcpServers: { m: mirror({}, { scope: "directory" }) } },
      { roots: [w.a], modern: true },
    );
    const meta = { "io.modelcontextprotocol/clientInfo": { name: "claude-code", version: "2" } };
    const uri = "mirror://anything";
    const announce = (cwd: string) =>
      agent.call("workgate_caller", { toolUseId: `r${++lastId}`, cwd, agentId: "1", uri });
    const refusal = async () =>
      (await agent.request("resources/read", { uri }, { meta })).error?.data?.["workgate/error"]?.code;
    await Promise.all([announce(w.tree), announce(w.tree)]);
    expect([await refusal(), await refusal(), await refusal()]).toEqual([undefined, undefined, "directory_not_set"]);
    await Promise.all([announce(w.tree), announce(w.a)]);
    expect(await refusal()).toBe("directory_not_set");
  });

  test.each([
    ["stdio", "idles out"],
    ["serve", "idles out"],
    ["connect", "loses its gateway"],
  ])("under %s, a worktree's session that %s is not reset in silence", async (way) => {
    const w = project();
    const inner = w.dir("projects/a/.claude/worktrees/agent-1/inner");
    const settings = w.config({ ...config, limits: { idleSessionSeconds: way === "connect" ? 1800 : 1 } });
    const agent =
      way === "serve"
        ? await (await w.serve(settings)).agent({ modern: true, query: { dir: w.a } })
        : await w[way](settings, { roots: [w.a] });
    const isolated = worker(agent, w.tree, "1");
    const run = (command: string) => isolated.call("developer__execute_command", { command, terminalId: "t" });
    const seconds = uniqueSeconds();
    expect((await isolated.call("set_current_directory", { path: inner })).code).toBe("ok");
    await run(`KEPT=yes; sleep ${seconds} &`);
    await expect.poll(() => sleepers(seconds)).toBe(1);
    await worker(agent, w.a).directory();
    if (way === "connect") await w.run(["stop", "--config", settings]);
    await expect.poll(() => sleepers(seconds)).toBe(0);
    expect([(await run("true")).code, (await run("true")).code]).toEqual(["state_lost", "ok"]);
    // Without a connection, nothing tells this agent from the next one in that worktree.
    expect(await isolated.directory()).toBe(way === "serve" ? w.tree : inner);
  });

  test("a call that waited for the user while the background gateway stopped still runs where its caller works", async () => {
    const w = project();
    const file = w.config(config);
    const agent = await w.connect(file, { roots: [w.a] });
    const places = [w.sub, w.tree];
    for (const cwd of places) await agent.call("workgate_caller", { toolUseId: cwd, cwd, agentId: "", uri: "a:b" });
    await w.run(["stop", "--config", file]);
    const seen = await Promise.all(places.map((id) => agent.directory({ meta: { "claudecode/toolUseId": id } })));
    expect([seen, agent.unclaimed]).toEqual([places, []]);
  });

  test.each(["legacy", "modern", "pinned"])("a %s agent's call over HTTP does so after a restart", async (way) => {
    const w = project();
    const file = w.config(config);
    const first = await w.serve(file, { env: {} });
    const { token } = (await first.api("POST", "/v1/sessions", { workingDir: w.a })).body;
    const options = way === "pinned" ? { token } : { modern: way === "modern", roots: [w.a] };
    const before = await first.agent(options);
    const places = [w.sub, w.tree];
    for (const cwd of places) await before.call("workgate_caller", { toolUseId: cwd, cwd, agentId: "1" });
    await first.child.crash();
    const second = await w.serve(file);
    const ask = (agent, id: string) => agent.directory({ meta: { "claudecode/toolUseId": id } });
    const after = await second.agent(options);
    expect(await Promise.all(places.map((id) => ask(after, id)))).toEqual(places);
    expect(await ask(await second.pinned({ workingDir: w.a }), w.sub)).toBe(w.a);
  });

  test("an announcement that cannot be stored still holds", async () => {
    const w = project();
    w.write("state/callers", "not a folder");
    const agent = await (await w.serve(config)).agent({ roots: [w.a] });
    expect((await agent.call("workgate_caller", { toolUseId: "1", cwd: w.sub })).code).toBe("ok");
    expect(await agent.directory({ meta: { "claudecode/toolUseId": "1" } })).toBe(w.sub);
  });

  test("a subagent is held to its parent's blocked commands, and to allowedPaths", async () => {
    const w = project();
    const agent = await w.stdio({ ...config, workspace: { allowedPaths: [w.projects] } }, { roots: [w.a] });
    await worker(agent, w.a).call("add_blocked_command", { pattern: "touch" });
    const touch = await worker(agent, w.tree, "1").call("developer__execute_command", { command: "touch x" });
    const outside = await worker(agent, w.outside, "3").call("m__inspect");
    expect([touch.code, outside.code]).toEqual(["command_not_allowed", "directory_not_allowed"]);
  });

  test("--dir outranks the main agent's directory, and a pinned session stays in its root", async () => {
    const w = project();
    const flagged = await w.stdio(config, { args: ["--dir", w.b] });
    expect([await worker(flagged, w.a).directory(), await worker(flagged, w.tree, "1").directory()]).toEqual([
      w.b,
      w.tree,
    ]);
    const { pinned } = await w.serve(config);
    expect(await worker(await pinned({ workingDir: w.a }), w.tree, "1").directory()).toBe(w.tree);
    const elsewhere = await worker(await pinned({ workingDir: w.b }), w.tree, "1").call("m__inspect");
    expect(elsewhere.code).toBe("directory_not_allowed");
  });
});

describe("without the hook", () => {
  test("calls are refused with the remedy, for as long as this agent's subagent runs", async () => {
    const w = project();
    const agent = await w.stdio(config, { modern: true, roots: [w.a] });
    const main = worker(agent);
    expect(await main.directory()).toBe(w.a);
    w.lock(AGENT_PID);
    const refused = await main.call("developer__write_file", { path: "f", content: "" });
    expect(refused).toMatchObject({
      code: "directory_not_set",
      text: expect.stringContaining("workgate install claude"),
    });
    // Another kind of agent has no such subagents.
    expect(await agent.directory()).toBe(w.a);
    w.unlock();
    expect(await main.directory()).toBe(w.a);
  });

  test("another window's subagent, and a lock that outlived its agent, refuse nothing", async () => {
    const w = project();
    const other = spawn("sleep", ["600"]);
    onTestFinished(() => void other.kill());
    w.lock(other.pid);
    expect(await worker(await w.stdio(config, { roots: [w.a] })).directory()).toBe(w.a);

    // Over HTTP nothing tells one window from another.
    const remote = worker(await (await w.serve(config)).agent({ roots: [w.a] }));
    expect((await remote.call("m__inspect")).code).toBe("directory_not_set");
    other.kill();
    await expect.poll(async () => (await remote.call("m__inspect")).code).toBe("ok");
  });

  test("a process's ancestors are found without /proc too", async () => {
    const ancestors = await ancestorsOf(process.pid, parentFromPs);
    expect([ancestors[0], ancestors]).toEqual([process.ppid, await ancestorsOf(process.pid)]);
  });
});
