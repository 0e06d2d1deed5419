// Each test opens the way that agent does, and has its habits.
import { pathToFileURL } from "node:url";
import { expect, test } from "vitest";
import { isRunning, mirror, world } from "../support/gateway.js";
import { inProcessWorld } from "../support/in-process.js";

const config = { mcpServers: { m: mirror({ tools: ["x".repeat(80), "dotted.name"] }, { scope: "directory" }) } };
const MODERN = {
  "io.modelcontextprotocol/protocolVersion": "2026-07-28",
  "io.modelcontextprotocol/clientCapabilities": {},
};
const question = {
  request: {
    method: "elicitation/create",
    params: { message: "Sure?", requestedSchema: { type: "object", properties: {} } },
  },
};

/** Sends `server/discover`, and then `initialize` on the same connection. */
async function probeThenInitialize(agent) {
  agent.options.modern = false;
  const refused = await agent.request(
    "server/discover",
    {},
    { id: 0, meta: { ...MODERN, "io.modelcontextprotocol/protocolVersion": "2099-01-01" } },
  );
  expect([refused.id, refused.code]).toEqual([0, -32022]);
  expect((await agent.request("server/discover", {}, { meta: MODERN })).code).toBe("ok");
  return agent.start();
}

test("Goose: a directory on each call, an undeclared roots change, and elicitations that name their call", async () => {
  const w = inProcessWorld();
  const agent = await probeThenInitialize(
    await w.stdio(config, { modern: true, roots: [w.b], answer: () => ({ action: "accept", content: {} }) }),
  );
  const options = { dir: w.a, session: "20261225_3", meta: { "agent-tool-call-request-id": "call_9" } };
  expect(await agent.toolNames({ session: options.session })).toContain("m__ask");
  await agent.notify("notifications/roots/list_changed");
  expect((await agent.call("m__ask", question, options)).json.result.action).toBe("accept");
  expect(agent.heardOf("elicitation/create")[0]._meta).toEqual({
    "agent-tool-call-request-id": "call_9",
    "agent-session-id": "20261225_3",
  });
  const prompt = await agent.request("prompts/get", { name: "m__brief" }, { session: options.session });
  expect(JSON.parse(prompt.result.messages[0].content.text).params._meta["agent-working-dir"]).toBe(w.a);
});

test.each(["stdio", "HTTP"])("Codex on %s: threads share a connection, each with its sandboxCwd", async (transport) => {
  const w = inProcessWorld();
  const agent =
    transport === "stdio"
      ? await w.stdio(config, { modern: true })
      : await (await w.serve(config)).agent({ version: "2025-06-18" });
  const { capabilities, protocolVersion } = (agent.hello ?? (await agent.request("server/discover"))).result;
  expect([capabilities.experimental["codex/sandbox-state-meta"], protocolVersion]).toEqual([
    {},
    transport === "stdio" ? undefined : "2025-06-18",
  ]);
  const names = await agent.toolNames();
  expect(new Set(names.map((name) => name.replace(/[-.]/g, "_"))).size).toBe(names.length);
  const thread = (threadId: string, cwd: string) => ({
    meta: { threadId, "codex/sandbox-state-meta": { sandboxCwd: pathToFileURL(cwd).href } },
  });
  await agent.call("set_current_directory", { path: w.dir("projects/a/sub") }, thread("one", w.a));
  const seen = await Promise.all(
    [thread("one", w.a), thread("two", w.a), thread("three", w.b)].map((options) => agent.directory(options)),
  );
  expect(seen).toEqual([`${w.a}/sub`, w.a, w.b]);
});

test("Gemini CLI: percent-encoded roots, no version header, and names that fit in 63 with its own prefix", async () => {
  const w = inProcessWorld();
  const project = w.dir("projects/我的 project");
  const agent = await (await w.serve(config)).agent({ roots: [project] });
  expect(agent.headers["mcp-protocol-version"]).toBeUndefined();
  expect(await agent.directory()).toBe(project);
  for (const name of await agent.toolNames()) expect(`mcp_workgate_${name}`.length).toBeLessThanOrEqual(63);
});

test("opencode: cancels calls that have finished, and sends one id twice", async () => {
  const w = inProcessWorld();
  const agent = await (await w.serve(config)).agent({ roots: [w.a] });
  await agent.call("m__echo", { text: "done" }, { id: 3 });
  expect((await agent.notify("notifications/cancelled", { requestId: 3 })).status).toBe(202);
  const answers = await Promise.all(["one", "two"].map((text) => agent.call("m__echo", { text }, { id: 3 })));
  expect(answers.map(({ text }) => text)).toEqual(["one", "two"]);
});

test("Claude Code: roots beat a stale CLAUDE_PROJECT_DIR, and SIGINT ends everything", async () => {
  const w = world();
  const agent = await probeThenInitialize(
    await w.stdio(config, { modern: true, roots: [w.b], cwd: w.a, env: { CLAUDE_PROJECT_DIR: w.a } }),
  );
  const { cwd, pid, env } = (await agent.call("m__inspect")).json;
  expect([cwd, env.CLAUDE_PROJECT_DIR]).toEqual([w.b, undefined]);
  agent.child.kill("SIGINT");
  expect([await agent.child.exited, isRunning(pid)]).toEqual([0, false]);
});

test("Cursor: starts in the home directory, and may leave its placeholder unfilled", async () => {
  const w = inProcessWorld();
  const [filled, unfilled] = await Promise.all(
    [w.a, "${workspaceFolder}"].map((dir) => w.stdio(config, { args: ["--dir", dir], roots: [] })),
  );
  expect(await filled.directory()).toBe(w.a);
  expect((await unfilled.call("m__inspect")).text).toMatch(/placeholder that was never filled in/);
  for (const name of await filled.toolNames()) expect(`workgate${name}`.length).toBeLessThanOrEqual(60);
});

test("VS Code: a workspace whose first folder is not on this disk leaves the session not set", async () => {
  const w = inProcessWorld();
  const agent = await w.stdio(config, { roots: ["vscode-vfs://github/owner/repo", w.a] });
  expect((await agent.call("m__inspect")).code).toBe("directory_not_set");
});

test("Claude Desktop: reports nothing, so the model picks from allowedPaths", async () => {
  const w = inProcessWorld();
  const agent = await w.stdio(
    { ...config, workspace: { allowedPaths: [w.projects] } },
    { cwd: "/", env: { PATH: "/usr/bin:/bin" } },
  );
  expect((await agent.call("m__inspect")).text).toContain("set_current_directory");
  await agent.call("set_current_directory", { path: w.b });
  expect(await agent.directory()).toBe(w.b);
});
