// What depends on who the client says it is. test/agents checks the same against the real agents.
import { pathToFileURL } from "node:url";
import { expect, test } from "vitest";
import { developer, mirror } from "../support/gateway.js";
import { inProcessWorld } from "../support/in-process.js";

const memory = { builtin: "memory" };
const as = (name: string, more = {}) => ({
  meta: { "io.modelcontextprotocol/clientInfo": { name, version: "1" }, ...more },
});
const CODEX = as("codex-mcp-client");

test("an agent gets our tools' text alone, and a program gets the data too", async () => {
  const w = inProcessWorld();
  w.write("projects/a/f.txt", "one\n");
  const agent = await w.stdio(
    { mcpServers: { developer }, gateway: { toolsets: ["directory", "audit"] } },
    { modern: true, cwd: w.a },
  );
  const read = (path: string, options?: object) => agent.call("developer__read_file", { path }, options);
  expect((await read("f.txt", as("a-script"))).data.content).toBe("one\n");
  for (const options of [as("claude-code"), CODEX, as("gemini-cli-mcp-client"), as("Visual Studio Code - Insiders")]) {
    const answers = [
      await read("f.txt", options),
      await read("missing", options),
      await agent.call("get_current_directory", {}, options),
    ];
    expect(answers.map(({ code, data }) => [code, data])).toEqual([
      ["ok", undefined],
      ["not_found", undefined],
      ["ok", undefined],
    ]);
    expect(answers[0].text).toContain("\n1\tone");
  }

  const failed = await agent.call(
    "developer__execute_command",
    { command: "echo no; false" },
    as("gemini-cli-mcp-client"),
  );
  expect([failed.result.isError, failed.text]).toEqual([
    undefined,
    expect.stringMatching(/^\[Failed.\]\nno\n\[Exit code 1/),
  ]);
  expect((await agent.call("get_audit_log", { count: 1 })).data.entries[0].code).toBe("command_failed");
});

test("files read together share a small page, and a result without pages is cut to fit", async () => {
  const w = inProcessWorld();
  const paths = Array.from({ length: 50 }, (_, index) => `file-${index}.txt`);
  for (const path of paths) w.write(`projects/a/${path}`, "a line of text\n".repeat(400));
  w.write("home/.config/goose/memory/long.txt", `start ${"é".repeat(20_000)} end\n\n`);
  const agent = await w.stdio({ mcpServers: { developer, memory } }, { modern: true, cwd: w.a });

  const together = (await agent.call("developer__read_file", { paths }, CODEX)).text;
  expect(together.match(/^1\ta line of text$/gm)).toHaveLength(50);
  expect(together.match(/use startLine/g)).toHaveLength(50);
  expect(together).not.toContain("left out here");

  const long = (await agent.call("memory__retrieve_memories", { category: "long", is_global: true }, CODEX)).text;
  expect(long).toMatch(/^\[long\]\nstart é+\n\[\d+ bytes are left out here.*\né+ end\n$/);
  for (const text of [together, long]) expect(Buffer.byteLength(text)).toBeLessThan(12_000);
});

test("global memories are in the instructions of those who may retrieve them, and of nobody else", async () => {
  const w = inProcessWorld();
  w.write("home/.config/goose/memory/style.txt", "Three spaces.\n\n");
  const profiles = { none: { tools: { deny: ["memory__retrieve_*"] } }, asked: { tools: { ask: ["memory__*"] } } };
  const gateway = await w.serve({ mcpServers: { memory }, profiles, workspace: { allowedPaths: [w.projects] } });
  const told = async (agent, options?: object) =>
    (await (await agent).request("server/discover", {}, options)).result.instructions;
  const owner = await gateway.agent({ modern: true });

  expect(await told(owner)).toContain("[style]\nThree spaces.");
  expect((await gateway.agent()).hello.result.instructions).toContain("Three spaces.");
  expect(await told(gateway.pinned({ workingDir: w.a }))).not.toContain("Three");
  expect(await told(owner, as("workgate"))).not.toContain("Three");
  for (const profile of Object.keys(profiles))
    expect(await told(gateway.agent({ modern: true, query: { profile } }))).not.toContain("Three");

  w.write("home/.config/goose/memory/many.txt", "A memory of some length.\n\n".repeat(500));
  expect((await told(owner)).match(/A memory of some length/g)).toHaveLength(500);
  const short = await told(owner, as("claude-code"));
  expect(short).toMatch(/A memory of some length[^]*There are more: call retrieve_memories[^]*## memory/);
  expect(short.length).toBeLessThanOrEqual(4096);
});

test("Goose is refused the modern era, under its own name or an editor's", async () => {
  const w = inProcessWorld();
  const gateway = await w.serve({ mcpServers: { memory } });
  const capabilities = { extensions: {}, roots: {}, sampling: {}, elicitation: {} };
  const discover = async (name: string, options = {}) =>
    (await (await gateway.agent({ modern: true, ...options })).request("server/discover", {}, as(name))).code;
  expect([
    await discover("goose-desktop"),
    await discover("editor", { capabilities }),
    await discover("editor"),
  ]).toEqual([-32601, -32601, "ok"]);
});

test("Claude Code is refused the modern era only when its roots decide its directory", async () => {
  const w = inProcessWorld();
  const gateway = await w.serve({ mcpServers: { memory } });
  const discover = async (query?: { dir: string }) =>
    (
      await (
        await gateway.agent({ modern: true, roots: [w.a], query })
      ).request("server/discover", {}, as("claude-code"))
    ).code;
  expect([await discover(), await discover({ dir: w.a })]).toEqual([-32601, "ok"]);
});

test("Claude Code's roots are asked for on each call, since it announces no change", async () => {
  const w = inProcessWorld();
  const agent = await w.stdio({ mcpServers: { m: mirror() } }, { roots: [w.a] });
  const clientInfo = { name: "claude-code", version: "1" };
  await agent.request("initialize", { protocolVersion: "2025-11-25", capabilities: agent.capabilities, clientInfo });
  expect(await agent.directory()).toBe(w.a);
  agent.options.roots = [w.b];
  expect(await agent.directory()).toBe(w.b);
});

test("a read that names no thread goes where all of its connection's threads are, or is refused", async () => {
  const w = inProcessWorld();
  const agent = await w.stdio(
    { mcpServers: { m: mirror({}, { scope: "directory" }) } },
    { modern: true, cwd: w.outside },
  );
  const callFrom = (threadId: string, directory: string) =>
    agent.call(
      "m__inspect",
      {},
      { meta: { threadId, "codex/sandbox-state-meta": { sandboxCwd: pathToFileURL(directory).href } } },
    );
  await callFrom("one", w.a);
  await callFrom("two", w.a);
  const [{ uri }] = (await agent.request("resources/list")).result.resources;
  expect((await agent.request("resources/read", { uri })).result.contents[0].text).toContain(JSON.stringify(w.a));

  await callFrom("two", w.b);
  expect((await agent.request("resources/read", { uri })).text).toContain("Several threads share this connection");
  expect((await agent.request("resources/list")).result.resources).toEqual([]);
});
