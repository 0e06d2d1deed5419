import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { pathToFileURL } from "node:url";
import { describe, expect, onTestFinished, test } from "vitest";
import { developer, mirror, world } from "../support/gateway.js";
import { inProcessWorld } from "../support/in-process.js";

const m = mirror();
const RUN = "developer__execute_command";

describe("the sources of a directory", () => {
  test("each yields to the one before it", async () => {
    const w = inProcessWorld();
    const names = ["call", "codex", "flag", "root", "goose", "workspace", "claude", "default", "launch"];
    const at = Object.fromEntries(names.map((name) => [name, w.dir(`projects/${name}`)]));
    const env = { GOOSE_WORKING_DIR: at.goose, MCP_WORKSPACE: at.workspace, CLAUDE_PROJECT_DIR: at.claude };
    const start = (options = {}, workspace: object = { defaultDir: at.default }) =>
      w.stdio({ mcpServers: { m }, workspace }, { cwd: at.launch, ...options });
    const meta = { "codex/sandbox-state-meta": { sandboxCwd: pathToFileURL(at.codex).href } };

    const flagged = await start({ env, roots: [at.root], args: ["--dir", at.flag] });
    expect(await flagged.directory({ dir: at.call, meta })).toBe(at.call);
    expect(await flagged.directory({ dir: "", meta })).toBe(at.codex);
    expect(await flagged.directory({ dir: null })).toBe(at.flag);
    expect(flagged.heardOf("roots/list")).toEqual([]);

    const rooted = await start({ env, roots: [at.root, "https://example.com/"] });
    expect([await rooted.directory(), await rooted.directory({ dir: at.call }), await rooted.directory()]).toEqual([
      at.root,
      at.call,
      at.call,
    ]);

    const agents = await Promise.all([
      start({ env }),
      start({ env: { ...env, GOOSE_WORKING_DIR: "" } }),
      start({ env: { CLAUDE_PROJECT_DIR: at.claude } }),
      start(),
      start({}, {}),
      start({ cwd: "/" }, {}),
      start({ cwd: w.home }, {}),
    ]);
    const found = await Promise.all(agents.map((agent) => agent.directory()));
    expect(found).toEqual([at.goose, at.workspace, at.claude, at.default, at.launch, undefined, undefined]);
  });

  test("serve takes nothing from its own variables or launch directory", async () => {
    const w = inProcessWorld();
    const { agent } = await w.serve({ mcpServers: { m } }, { cwd: w.a, env: { GOOSE_WORKING_DIR: w.a } });
    const named = w.dir("projects/项目 & more+");
    expect(await (await agent()).directory()).toBeUndefined();
    expect(await (await agent({ query: { dir: named } })).directory()).toBe(named);
  });

  test("a bad value leaves the session not set, and the log says why", async () => {
    const w = inProcessWorld();
    const config = { mcpServers: { m, developer }, workspace: { allowedPaths: [w.projects], defaultDir: w.b } };
    const starts = [
      { args: ["--dir", ""] },
      { args: ["--dir", "${workspaceFolder}"] },
      { args: ["--dir", w.outside] },
      { roots: [w.at("projects/missing")] },
      { roots: ["untitled:nothing", w.b] },
      { roots: ["vscode-vfs://github/someone/project"] },
      { env: { MCP_WORKSPACE: "relative" } },
    ];
    for (const options of starts) {
      const agent = await w.stdio(config, { cwd: w.a, ...options });
      expect(await agent.directory()).toBeUndefined();
      const refused = await agent.call(RUN, { command: "pwd" });
      expect([refused.code, refused.data.success]).toEqual(["directory_not_set", false]);
      expect(refused.text).toContain(`set_current_directory with a directory in: ${w.projects}`);
      await expect.poll(() => agent.child.log).toMatch(/no good.*/);
      expect(agent.child.log).toContain(`"allowedPaths":["${w.projects}"]`);
    }
  });

  test("the log and the instructions name the directory, and --dir may be relative", async () => {
    const w = inProcessWorld();
    const agent = await w.stdio({ mcpServers: {} }, { cwd: w.a, args: ["--dir", "../b"] });
    expect(agent.hello.result.instructions).toContain(w.b);
    await expect.poll(() => agent.child.log).toContain(`Working in ${w.b}, from --dir`);
    const unknown = await w.stdio({ mcpServers: {} }, { cwd: w.a, roots: [w.b] });
    expect(unknown.hello.result.instructions).toMatch(/^[^/]*get_current_directory[^/]*$/);
  });

  test("without allowedPaths, the remedy is the user's", async () => {
    const w = inProcessWorld();
    const agent = await w.stdio({ mcpServers: { m: mirror({}, { scope: "directory" }) } });
    const refused = await agent.call("m__inspect");
    expect([refused.code, refused.data]).toEqual(["directory_not_set", undefined]);
    expect(refused.text).toMatch(/--dir/);
    expect(refused.text).not.toMatch(/set_current_directory/);
    expect((await agent.call("set_current_directory", { path: w.a })).code).toBe("directory_not_allowed");
  });

  test("a refused report changes nothing", async () => {
    const w = inProcessWorld();
    const agent = await w.stdio({ mcpServers: { m }, workspace: { allowedPaths: [w.projects] } });
    await agent.directory({ dir: w.a });
    const bad = [w.outside, w.write("projects/file", ""), "file://elsewhere/x", {}];
    const codes = await Promise.all(bad.map(async (dir) => (await agent.call("m__inspect", {}, { dir })).code));
    expect(codes).toEqual(["directory_not_allowed", "directory_invalid", "directory_invalid", "directory_invalid"]);
    expect((await agent.call("m__inspect", {}, { dir: w.b, meta: { "AGENT-WORKING-DIR": w.a } })).code).toBe(-32602);
    expect(await agent.directory()).toBe(w.a);
  });

  test("an empty allowedPaths allows nothing", async () => {
    const w = inProcessWorld();
    const agent = await w.stdio({ mcpServers: { m }, workspace: { allowedPaths: [] } }, { cwd: w.a });
    expect(await agent.directory()).toBeUndefined();
    expect((await agent.call("m__inspect", {}, { dir: w.a })).code).toBe("directory_not_allowed");
  });
});

describe("roots", () => {
  test("a legacy client is asked once, and again after it announces a change", async () => {
    const w = inProcessWorld();
    const agent = await (await w.serve({ mcpServers: { m } })).agent({ roots: [w.a] });
    expect(await Promise.all([agent.directory(), agent.directory(), agent.directory()])).toEqual([w.a, w.a, w.a]);
    agent.options.roots = [w.b];
    expect([await agent.directory(), agent.heardOf("roots/list").length]).toEqual([w.a, 1]);
    await agent.notify("notifications/roots/list_changed");
    expect(await agent.directory()).toBe(w.b);
  });

  test("a client that never answers is not waited for twice", async () => {
    const w = inProcessWorld();
    const agent = await w.stdio({ mcpServers: { m } }, { cwd: w.a, capabilities: { roots: {} } });
    expect([await agent.directory(), await agent.directory(), agent.heardOf("roots/list").length]).toEqual([
      w.a,
      w.a,
      1,
    ]);
  });

  test("an answer that comes late counts from then on", async () => {
    const w = inProcessWorld();
    let release: (answer: object) => void;
    const late = new Promise((resolve) => (release = resolve));
    const agent = await w.stdio({ mcpServers: { m } }, { cwd: w.a, capabilities: { roots: {} }, answer: () => late });
    expect(await agent.directory()).toBe(w.a);
    release({ roots: [{ uri: w.b }] });
    await expect.poll(() => agent.directory()).toBe(w.b);
  });

  test("a bare path and a remote editor's URI are understood", async () => {
    const w = inProcessWorld();
    const spaced = w.dir("projects/a b#é");
    let uri: string;
    const answer = () => ({ roots: [{ uri }] });
    const agent = await w.stdio({ mcpServers: { m } }, { cwd: w.a, modern: true, capabilities: { roots: {} }, answer });
    const encoded = pathToFileURL(spaced).pathname;
    for (uri of [spaced, `vscode-remote://wsl%2Bdistro${encoded}`, `vscode-remote://ssh-remote+box${encoded}`])
      expect(await agent.directory()).toBe(spaced);
  });

  test("a workspace's further folders are open for as long as it has them, within allowedPaths", async () => {
    const w = inProcessWorld();
    const open = async (workspace: object) => {
      const agent = await w.stdio({ mcpServers: { m }, workspace }, { roots: [w.a, "untitled:x", w.outside, w.b] });
      return { agent, otherRoots: (await agent.call("get_current_directory")).data.otherRoots };
    };
    expect((await open({ allowedPaths: [w.projects] })).otherRoots).toEqual([w.b]);
    expect((await open({ lockRoot: true })).otherRoots).toBeUndefined();

    const { agent, otherRoots } = await open({});
    expect(otherRoots).toEqual([w.outside, w.b]);
    expect((await agent.call("set_current_directory", { path: w.b })).code).toBe("ok");
    expect((await agent.call("get_current_directory")).data).toMatchObject({ root: w.b, otherRoots: [w.a, w.outside] });
    agent.options.roots = [w.a];
    await agent.notify("notifications/roots/list_changed");
    expect(await agent.directory()).toBe(w.a);
    expect((await agent.call("set_current_directory", { path: w.b })).code).toBe("directory_not_allowed");
  });

  test.each([false, true])(
    "a remote server gets them if it declares the capability (%s), and never a lower source",
    async (declares) => {
      const w = inProcessWorld();
      const seen = [];
      const experimental = declares ? { "agent-working-dir": {} } : {};
      const remote = http.createServer(async (request, response) => {
        const { id, method, params } = JSON.parse(await text(request));
        if (method === "tools/call") seen.push(params._meta["agent-working-dir"]);
        const results = {
          "server/discover": { supportedVersions: ["2026-07-28"], capabilities: { tools: {}, experimental } },
          "tools/list": { tools: [{ name: "t", inputSchema: { type: "object" } }] },
        };
        const result = results[method] ?? { content: [] };
        response.setHeader("content-type", "application/json").end(JSON.stringify({ jsonrpc: "2.0", id, result }));
      });
      await once(remote.listen(0, "127.0.0.1"), "listening");
      onTestFinished(() => remote.close().closeAllConnections());
      const config = { mcpServers: { r: { url: `http://127.0.0.1:${(remote.address() as AddressInfo).port}/` } } };
      const rooted = await w.stdio(config, { modern: true, cwd: w.a, roots: [w.b] });
      await rooted.call("r__t");
      await (await w.stdio(config, { modern: true, cwd: w.a })).call("r__t");
      expect([seen, rooted.heardOf("roots/list").length]).toEqual(declares ? [[w.b, w.a], 1] : [[undefined, w.a], 0]);
    },
  );

  test("a modern client is asked for each call to a local server", async () => {
    const w = inProcessWorld();
    const { agent } = await w.serve({ mcpServers: { m: mirror({}, { scope: "directory" }), s: m } });
    const one = await agent({ modern: true, roots: [w.a] });
    expect((await one.call("s__inspect")).json.params._meta["agent-working-dir"]).toBe(w.a);
    expect(await one.directory()).toBe(w.a);
    one.options.roots = [w.b];
    expect([await one.directory(), (await one.call("get_current_directory")).data.source]).toEqual([w.b, "roots"]);
  });
});

describe("a directory that has gone", () => {
  test.each(["launch", "call", "stateless"])("is noticed when it came from the %s", async (source) => {
    const w = inProcessWorld();
    const config = { mcpServers: { m } };
    const agent =
      source === "stateless"
        ? await (await w.serve(config)).agent({ modern: true })
        : await w.stdio(config, { cwd: source === "launch" ? w.a : w.home });
    const options = source === "launch" ? {} : { dir: w.a };
    expect(await agent.directory(options)).toBe(w.a);
    fs.rmdirSync(w.a);
    expect((await agent.call("m__inspect", {}, options)).code).toBe("directory_invalid");
    w.link(w.a, w.b);
    expect((await agent.call("m__inspect", {}, options)).code).toBe("directory_invalid");
    fs.unlinkSync(w.a);
    w.dir(w.a);
    expect(await agent.directory(options)).toBe(w.a);
  });

  test("is noticed by a call that had to wait its turn", async () => {
    const w = inProcessWorld();
    const agent = await w.stdio({ mcpServers: { m: mirror({ journal: w.journal }, { concurrency: 1 }) } });
    void agent.call("m__hold", {}, { id: "first", session: "other" });
    await expect.poll(() => w.received("tools/call")).toHaveLength(1);
    const waiting = agent.call("m__inspect", {}, { dir: w.a });
    expect((await agent.call("get_current_directory")).data.workingDir).toBe(w.a);
    fs.rmdirSync(w.a);
    w.link(w.a, w.b);
    await agent.notify("notifications/cancelled", { requestId: "first" });
    expect([(await waiting).code, w.received("tools/call").length]).toEqual(["directory_invalid", 1]);
  });

  test("can be moved out of", async () => {
    const w = inProcessWorld();
    const agent = await w.stdio({ mcpServers: { m } }, { cwd: w.a });
    await agent.call("set_current_directory", { path: w.dir("projects/a/build") });
    fs.rmdirSync(`${w.a}/build`);
    expect((await agent.call("get_current_directory")).code).toBe("directory_invalid");
    expect((await agent.call("set_current_directory", { path: ".." })).code).toBe("ok");
    expect(await agent.directory()).toBe(w.a);
  });
});

describe("a move", () => {
  test("keeps the root inside it, and takes a new one elsewhere in allowedPaths", async () => {
    const w = inProcessWorld();
    const agent = await w.stdio({ mcpServers: { m }, workspace: { allowedPaths: [w.projects] } }, { cwd: w.a });
    const move = async (path: string) => {
      const { data } = await agent.call("set_current_directory", { path });
      return data.code ?? [data.workingDir, data.root];
    };
    w.dir("projects/a/src");
    w.link("projects/a/out", w.outside);
    expect(await move("src")).toEqual([`${w.a}/src`, w.a]);
    expect(await move("../out")).toBe("directory_not_allowed");
    expect(await move("missing")).toBe("directory_invalid");
    expect(await move("../../b")).toEqual([w.b, w.b]);
    expect((await agent.call("set_current_directory")).code).toBe("invalid_arguments");
  });

  test("never lands in an excluded or protected directory", async () => {
    const w = inProcessWorld();
    w.write("projects/b/.workgateignore", "private\n");
    const agent = await w.stdio(
      { mcpServers: {}, workspace: { allowedPaths: [w.base] }, policy: { exclude: { patterns: ["vendor"] } } },
      { cwd: w.a },
    );
    const targets = ["projects/a/vendor/x", "projects/b/vendor", "projects/b/private", "state", "home/.ssh"].map(w.dir);
    const codes = await Promise.all(
      targets.map(async (path) => (await agent.call("set_current_directory", { path })).code),
    );
    expect(codes).toEqual([
      "path_excluded",
      "path_excluded",
      "path_excluded",
      "directory_not_allowed",
      "directory_not_allowed",
    ]);
  });

  test("does not come back when an old report does", async () => {
    const w = inProcessWorld();
    const agent = await w.stdio({ mcpServers: { m } });
    await agent.call("set_current_directory", { path: w.dir("projects/a/sub") }, { dir: w.a });
    expect([await agent.directory({ dir: w.b }), await agent.directory({ dir: w.a })]).toEqual([w.b, w.a]);
  });

  test("leaves a call in flight where it was, and closes terminals only with the root", async () => {
    const w = inProcessWorld();
    const agent = await w.stdio(
      { mcpServers: { developer }, workspace: { allowedPaths: [w.projects] }, policy: { sandbox: "off" } },
      { cwd: w.a },
    );
    const terminals = async () => (await agent.call("developer__list_terminals")).data.terminals.length;
    await agent.call(RUN, { command: "true", terminalId: "t" });
    await agent.call("set_current_directory", { path: w.dir("projects/a/sub") });
    expect(await terminals()).toBe(1);
    const slow = agent.call(RUN, { command: "touch began; until [ -e go ]; do sleep 0.05; done; pwd" });
    await expect.poll(() => w.has("projects/a/sub/began")).toBe(true);
    await agent.call("set_current_directory", { path: w.b });
    expect(await terminals()).toBe(0);
    w.write("projects/a/sub/go", "");
    expect((await slow).data.stdout).toBe(`${w.a}/sub\n`);
  });

  test("of an unnamed session is told to the next one, which starts afresh", async () => {
    const w = world();
    const sub = w.dir("projects/a/sub");
    const first = await w.stdio({ mcpServers: { m } }, { cwd: w.a });
    await first.call("set_current_directory", { path: sub });
    await first.child.crash();
    const [next, other] = await Promise.all([w.a, w.b].map((cwd) => w.stdio({ mcpServers: { m } }, { cwd })));
    expect([await next.directory(), (await next.call("get_current_directory")).data.lastMovedTo]).toEqual([w.a, sub]);
    expect(next.hello.result.instructions).toContain(sub);
    expect(other.hello.result.instructions).not.toContain(sub);
  });
});

describe("which session", () => {
  test("_meta names it before --session, and that before Codex's thread", async () => {
    const w = inProcessWorld();
    const idOf = async (agent, options) =>
      (await agent.call("m__inspect", {}, options)).json.params._meta["agent-session-id"];
    const [flagged, plain] = await Promise.all(
      [["--session", "flag"], []].map((args) => w.stdio({ mcpServers: { m } }, { args })),
    );
    const meta = { threadId: "thread" };
    expect([
      await idOf(flagged, { session: "call", meta }),
      await idOf(flagged, { meta }),
      await idOf(plain, { meta }),
    ]).toEqual(["call", "flag", "thread"]);
    expect(await idOf(plain, {})).toBe(await idOf(plain, {}));
  });

  test("one name is a separate session under each profile", async () => {
    const w = inProcessWorld();
    const { agent } = await w.serve({ mcpServers: { m }, profiles: { narrow: {} } });
    const [plain, narrow] = await Promise.all(
      [{}, { profile: "narrow" }].map((query) => agent({ modern: true, query: { session: "s", ...query } })),
    );
    await plain.directory({ dir: w.a });
    expect([await plain.directory(), await narrow.directory()]).toEqual([w.a, undefined]);
    expect((await agent({ query: { profile: "narow" } })).hello.status).toBe(400);
  });

  test("a bundled server alone keeps no directory, and holds to its configuration's policy", async () => {
    const w = inProcessWorld();
    const agent = await w.stdio(
      { policy: { tools: { deny: ["developer__delete"] } } },
      { command: "developer", cwd: w.b },
    );
    const pwd = async (dir?: string) =>
      (await agent.call("execute_command", { command: "pwd" }, { dir, session: "s" })).data.stdout.trim();
    expect([await pwd(w.a), await pwd()]).toEqual([w.a, w.b]);
    expect(agent.hello.result.capabilities.experimental["agent-working-dir"]).toEqual({});
    expect((await agent.toolNames()).filter((name) => /^(delete|move|set_current_directory)$/.test(name))).toEqual([
      "move",
    ]);
    const memory = await w.stdio(undefined, { command: "memory", modern: true });
    await memory.call("remember_memory", { category: "c", data: "kept", is_global: false }, { dir: w.a });
    expect(w.read("projects/a/.goose/memory/c.txt")).toBe("kept\n\n");
  });
});
