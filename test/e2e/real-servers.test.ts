import fs from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { inProcessWorld } from "../support/in-process.js";
import { published, sdkClient, textOf } from "../support/sdk-clients.js";

test("the published filesystem and memory servers show each agent only its own directory", async () => {
  const w = inProcessWorld();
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
      expect([theirs.isError, textOf(theirs)]).toEqual([true, expect.stringContaining("is outside the directories")]);
      const { entities } = (await call("memory__read_graph")).structuredContent;
      expect(entities.map(({ name }) => name)).toEqual(generations.map((each) => `${each} in ${dir}`));
    }),
  );
  await expect
    .poll(async () => (await api("GET", "/v1/servers")).body.servers)
    .toMatchObject([{ instances: 2 }, { instances: 2 }]);
});

test("the published filesystem server, with no settings, neither reads nor names an excluded file", async () => {
  const w = inProcessWorld();
  const notes = path.join(w.home, "notes");
  const files = {
    ".env": "KEY=s3cret",
    "sub/.env": "",
    "private/plan": "",
    "sub/a b.txt": "",
    ".gooseignore": "private/",
  };
  for (const [name, text] of Object.entries(files)) {
    for (const file of [w.a, notes].map((folder) => path.join(folder, name))) {
      fs.mkdirSync(path.dirname(file), { recursive: true });
      fs.writeFileSync(file, text);
    }
  }
  const { url } = await w.serve({ mcpServers: { fs: published("filesystem", "${workingDir}", "~/notes") } });
  const client = await sdkClient("2.x", url, w.a);
  const call = (name: string, input: object) => client.callTool({ name: `fs__${name}`, arguments: input });

  for (const folder of [".", notes]) {
    expect(textOf(await call("read_text_file", { path: `${folder}/.gooseignore` }))).toBe("private/");
    expect(textOf(await call("read_text_file", { path: `${folder}/.env` }))).toMatch(/is excluded/);
    expect(textOf(await call("read_multiple_files", { paths: [`${folder}/.env`] }))).toMatch(/is excluded/);
    expect(textOf(await call("write_file", { path: `${folder}/.gooseignore`, content: "" }))).toMatch(/only the user/);
    for (const [tool, shown] of Object.entries({
      list_directory: /^\[FILE\] \.gooseignore\n\[DIR\] sub$/,
      list_directory_with_sizes: /^\[FILE\] \.gooseignore +8 B\n\[DIR\] sub +$/,
      directory_tree: /"name": "a b\.txt"/,
      search_files: /sub\/a b\.txt/,
    })) {
      const result = await call(tool, { path: folder, ...(tool === "search_files" && { pattern: "**/*" }) });
      expect(textOf(result)).toMatch(shown);
      expect(result.structuredContent).toEqual({ content: textOf(result) });
      expect(textOf(result).replaceAll(w.home, "").replaceAll(w.a, "")).not.toMatch(/\.env|private|plan/);
    }
  }
  expect(textOf(await call("search_files", { path: ".", pattern: "**/.env" }))).toBe("No matches found");
});
