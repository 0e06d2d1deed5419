// Lists and resources of the servers behind workgate.
import { describe, expect, test } from "vitest";
import { startGooseInEditor } from "./support/acp.mjs";
import { WORKGATE } from "./support/machine.mjs";
import { addGooseExtension, CONFIG, installed, NOTEBOOK, newMachine, serve } from "./support/setup.mjs";

const uri = "note://current";
const READ = {
  claude: ["ReadMcpResourceTool", { server: "workgate", uri }],
  codex: ["read_mcp_resource", { server: "workgate", uri }],
  gemini: ["read_mcp_resource", { uri: `workgate:${uri}` }],
  goose: ["read_resource", { extension_name: "workgate", uri }],
  opencode: ["read_mcp_resource", { server: "workgate", uri }],
};
const SERVERS = { notebook: { ...NOTEBOOK, scope: "session" } };

test.each(Object.keys(READ))("%s reads a resource from the instance that its calls reach", async (agent) => {
  const machine = await installed(agent, SERVERS);
  const { text } = await machine.run(agent, async (model) => {
    await model.call("write_note", { text: "mine" });
    return model.call(...READ[agent]);
  });
  expect(text).toContain(`mine in ${machine.repo}`);
});

const LIST = {
  claude: "ListMcpResourcesTool",
  codex: "list_mcp_resources",
  gemini: "list_mcp_resources",
  goose: "list_resources",
  opencode: "list_mcp_resources",
};

test.each(Object.keys(LIST))("%s lists the resources of a server that runs in its directory", async (agent) => {
  const machine = await installed(agent, { notebook: NOTEBOOK });
  const { text } = await machine.run(agent, (model) => model.call(LIST[agent]));
  expect(text).toContain(uri);
});

test("Claude Code lists and reads its directory's resources over HTTP too", async () => {
  const machine = await newMachine();
  machine.write(CONFIG, { mcpServers: { notebook: NOTEBOOK } });
  machine.write(".claude.json", { mcpServers: { workgate: { type: "http", ...(await serve(machine)) } } });
  await machine.run("claude", async (model) => {
    expect((await model.call(LIST.claude)).text).toContain(uri);
    expect((await model.call(...READ.claude)).text).toContain(`nothing in ${machine.repo}`);
  });
});

test("Codex is not given either thread's resource when it does not say which of two is asking", async () => {
  const machine = await installed("codex", SERVERS);
  const subagent = machine.model.script((model) => model.call("write_note", { text: "theirs" }));
  const { text } = await machine.run("codex", async (model) => {
    await model.call("write_note", { text: "mine" });
    await model.call("spawn_agent", { task_name: "work", message: subagent.prompt });
    await model.call("wait_agent", { timeout_ms: 120_000 });
    return model.call(...READ.codex);
  });
  expect(subagent.result().text).toContain("Written.");
  expect(text).toContain("Several threads share this connection");
});

const WAYS_IN = {
  connect: (machine) => machine.workgate("install", "goose"),
  stdio: (machine) =>
    addGooseExtension(machine, "workgate", { type: "stdio", cmd: process.execPath, args: [WORKGATE, "stdio"] }),
  async HTTP(machine) {
    const { url, headers } = await serve(machine);
    addGooseExtension(machine, "workgate", { type: "streamable_http", uri: url, headers });
  },
};

describe.each(Object.keys(WAYS_IN))("Goose over %s", (way) => {
  async function start() {
    const machine = await newMachine();
    machine.write(CONFIG, { mcpServers: SERVERS });
    await WAYS_IN[way](machine);
    return { machine, goose: await startGooseInEditor(machine) };
  }

  test("gets a server that is added later, and a tool that a server adds", async () => {
    const { machine, goose } = await start();
    const turn = await goose.chat(machine.repo);
    const tools = () => turn((model) => model.tools);
    expect(await tools()).not.toContain("workgate__later__write_note");

    machine.write(CONFIG, { mcpServers: { ...SERVERS, later: NOTEBOOK } });
    await expect.poll(tools, { interval: 500 }).toContain("workgate__later__write_note");
    await turn((model) => model.call("later__grow"));
    await expect.poll(tools, { interval: 500 }).toContain("workgate__later__grown");
    expect((await turn((model) => model.call("later__grown"))).text).toBe("Here now.");
  });

  test("each chat reads its own instance's resource", async () => {
    const { machine, goose } = await start();
    const directories = [machine.repo, machine.repo, machine.worktree("side")];
    const chats = [];
    for (const directory of directories) chats.push(await goose.chat(directory));
    for (const [index, turn] of chats.entries())
      await turn((model) => model.call("write_note", { text: `note ${index}` }));
    for (const [index, turn] of chats.entries())
      expect((await turn((model) => model.call(...READ.goose))).text).toContain(
        `note ${index} in ${directories[index]}`,
      );
  });
});
