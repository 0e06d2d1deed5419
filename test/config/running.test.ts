import fs from "node:fs";
import path from "node:path";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { expect, onTestFinished, test } from "vitest";
import { scratch } from "../support/scratch.js";

const everything = {
  command: process.execPath,
  args: [path.resolve("node_modules/@modelcontextprotocol/server-everything/dist/index.js")],
};

/** An agent on a gateway whose configuration is a link into the agent's own project. */
async function agentWith(config) {
  const files = scratch();
  const save = (content) => fs.renameSync(files.write("next", JSON.stringify(content)), files.at("project/mine.json"));
  const project = files.dir("project");
  save(config);
  const transport = new StdioClientTransport({
    command: process.execPath,
    args: [path.resolve("dist/cli/main.js"), "stdio", "--config", files.link("link.json", `${project}/mine.json`)],
    cwd: project,
    env: { HOME: files.dir("home") },
    stderr: "pipe",
  });
  let log = "";
  transport.stderr.on("data", (chunk) => (log += chunk));
  const client = new Client({ name: "test", version: "1" });
  await client.connect(transport);
  onTestFinished(() => client.close());
  const names = async () => (await client.listTools()).tools.map(({ name }) => name);
  return { ...files, client, save, names, log: () => log };
}

test("a pasted list of a server's only tools binds listing and calling", async () => {
  const { client, names } = await agentWith({
    mcpServers: { e: { ...everything, includeTools: ["echo"] } },
    gateway: { toolsets: [] },
  });
  await expect.poll(names).toEqual(["e__echo"]);
  expect((await client.callTool({ name: "e__echo", arguments: { message: "hi" } })).content[0].text).toContain("hi");
  for (const name of ["e__get-sum", "e__GET-SUM"]) {
    await expect(client.callTool({ name, arguments: { a: 1, b: 2 } })).rejects.toMatchObject({ code: -32602 });
  }
});

test("the log names the variable that a server lacks, and the other servers work", async () => {
  const { names, log } = await agentWith({
    mcpServers: { memory: { builtin: "memory" }, s: { command: "${NO_SUCH}" } },
  });
  expect(await names()).toContain("memory__remember_memory");
  await expect.poll(log).toMatch(/Server 's' is unavailable.*NO_SUCH/);
});

test("a save applies, and a broken one is logged and changes nothing", async () => {
  const { names, save, log } = await agentWith({ mcpServers: {}, gateway: { toolsets: [] } });
  expect(await names()).toEqual([]);
  save({ mcpServers: { memory: { builtin: "memory" } }, policy: { tools: { allow: ["memory__retrieve_*"] } } });
  await expect.poll(names).toEqual(["memory__retrieve_memories"]);
  save({ policy: { tools: { alow: [] } } });
  await expect.poll(log).toMatch(/not reloaded.*alow/);
  expect(await names()).toEqual(["memory__retrieve_memories"]);
});

test("no tool writes the file that the configuration's link leads to", async () => {
  const { client, read } = await agentWith({});
  const result = await client.callTool({
    name: "developer__write_file",
    arguments: { path: "mine.json", content: "" },
  });
  expect([result._meta?.["workgate/error"], read("project/mine.json")]).toEqual([{ code: "path_not_allowed" }, "{}"]);
});
