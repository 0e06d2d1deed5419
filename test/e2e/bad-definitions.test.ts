import { expect, test } from "vitest";
import { mirror } from "../support/gateway.js";
import { inProcessWorld } from "../support/in-process.js";
import { sdkClient } from "../support/sdk-clients.js";

const inputSchema = { type: "object" };
const results = {
  "tools/list": {
    tools: [
      { name: "undescribed", description: null, inputSchema: { ...inputSchema, required: null } },
      { name: "dangling", inputSchema, outputSchema: { ...inputSchema, properties: { a: { $ref: "#/$defs/Gone" } } } },
      { name: "hopeless", inputSchema: { type: "string" } },
      { inputSchema },
      null,
    ],
  },
  "prompts/list": {
    prompts: [
      { name: "bare", arguments: null },
      { name: "hopeless", arguments: [{}] },
    ],
  },
  "resources/list": { resources: [{ uri: "odd:one", size: "large" }, { name: "nowhere" }] },
  "resources/templates/list": { resourceTemplates: [{ uriTemplate: "odd:{id}", name: null, mimeType: null }] },
};

test.each(["1.x", "2.x", "2.x modern"] as const)(
  "one server's bad definitions hide nothing from a %s client",
  async (generation) => {
    const w = inProcessWorld();
    const { url, child } = await w.serve({ mcpServers: { odd: mirror({ results }), m: mirror() } });
    const client = await sdkClient(generation, url);
    const names = (entries) =>
      entries.map(({ name }) => name).filter((name) => /^odd|echo|brief|mirror|item/.test(name));
    expect(names((await client.listTools()).tools)).toEqual(["odd__undescribed", "odd__dangling", "m__echo"]);
    expect(names((await client.listPrompts()).prompts)).toEqual(["odd__bare", "m__brief"]);
    expect(names((await client.listResources()).resources)).toEqual(["odd:one", "mirror"]);
    expect(names((await client.listResourceTemplates()).resourceTemplates)).toEqual(["odd:{id}", "item"]);
    expect((await client.callTool({ name: "odd__dangling", arguments: {} })).isError).toBeUndefined();

    // Each fault is told once, however often the lists are read.
    await client.listResources();
    const told = child.log
      .split("\n")
      .filter((line) => line.includes("definition"))
      .map((line) => JSON.parse(line));
    expect(
      told.map(({ server, kind, name, msg }) => `${server} ${kind} ${name} ${/withheld|repaired/.exec(msg)[0]}`).sort(),
    ).toEqual([
      "odd prompt bare repaired",
      "odd prompt hopeless withheld",
      "odd resource #2 withheld",
      "odd resource odd:one repaired",
      "odd template odd:{id} repaired",
      "odd tool #4 withheld",
      "odd tool #5 withheld",
      "odd tool dangling repaired",
      "odd tool hopeless withheld",
      "odd tool undescribed repaired",
    ]);
    expect(child.log).toContain("description is null, so it is left out");
  },
);

test("two servers' output schemas with one $id do not judge each other's results", async () => {
  const answering = (key: string) => {
    const outputSchema = { $id: "result", type: "object", required: [key] };
    const answer = { content: [], structuredContent: { [key]: 1 } };
    return mirror({
      results: { "tools/list": { tools: [{ name: "get", inputSchema, outputSchema }] }, "tools/call": answer },
    });
  };
  const { url } = await inProcessWorld().serve({ mcpServers: { x: answering("x"), y: answering("y") } });
  const client = await sdkClient("1.x", url);
  await client.listTools();
  for (const key of ["x", "y"])
    expect((await client.callTool({ name: `${key}__get` })).structuredContent).toEqual({ [key]: 1 });
});
