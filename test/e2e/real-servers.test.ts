import { expect, test } from "vitest";
import { world } from "../support/gateway.js";
import { published, sdkClient, textOf } from "../support/sdk-clients.js";

test("the published filesystem and memory servers show each agent only its own directory", async () => {
  const w = world();
  const memory = { ...published("memory"), env: { MEMORY_FILE_PATH: "${workingDir}/memory.jsonl" } };
  const { url, api } = await w.serve({ mcpServers: { fs: published("filesystem", "${workingDir}"), memory } });
  const generations = ["1.x", "2.x", "2.x modern"] as const;
  const agents = await Promise.all(
    generations.flatMap((generation) =>
      [w.a, w.b].map(async (dir) => {
        const client = await sdkClient(generation, url, dir);
        const call = (name: string, input = {}) => client.callTool({ name, arguments: input });
        return { generation, dir, other: dir === w.a ? w.b : w.a, client, call };
      }),
    ),
  );
  for (const { generation, dir, client, call } of agents) {
    await expect
      .poll(async () => (await client.listTools()).tools.map(({ name }) => name))
      .toEqual(expect.arrayContaining(["fs__write_file", "memory__read_graph"]));
    await call("fs__write_file", { path: `${dir}/${generation}.txt`, content: dir });
    await call("memory__create_entities", {
      entities: [{ name: `${generation} in ${dir}`, entityType: "note", observations: [] }],
    });
  }

  await Promise.all(
    agents.map(async ({ generation, dir, other, call }) => {
      expect(
        textOf(await call("fs__list_allowed_directories"))
          .split("\n")
          .slice(1),
      ).toEqual([dir]);
      expect(textOf(await call("fs__read_text_file", { path: `${generation}.txt` }))).toBe(dir);
      const theirs = await call("fs__read_text_file", { path: `${other}/${generation}.txt` });
      expect([theirs.isError, textOf(theirs)]).toEqual([true, expect.stringContaining("Access denied")]);
      const { entities } = (await call("memory__read_graph")).structuredContent;
      expect(entities.map(({ name }) => name)).toEqual(generations.map((each) => `${each} in ${dir}`));
    }),
  );
  await expect
    .poll(async () => (await api("GET", "/v1/servers")).body.servers)
    .toMatchObject([{ instances: 2 }, { instances: 2 }]);
});
