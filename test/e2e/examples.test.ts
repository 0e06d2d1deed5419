import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { mirror } from "../support/gateway.js";
import { inProcessWorld } from "../support/in-process.js";

const example = (name: string) => fileURLToPath(new URL(`../../examples/extensions/${name}`, import.meta.url));

test("the example extensions, one on each SDK generation, follow each session's directory", async () => {
  const w = inProcessWorld();
  const agent = await w.stdio(example("gateway.config.json"));
  expect((await agent.call("finder__find_files", { suffix: "" })).text).toBe("This session has no working directory.");
  for (const session of ["a", "b"]) {
    const directory = w[session];
    w.write(`${directory}/${session}.md`, "");
    w.write(`${directory}/package.json`, JSON.stringify({ scripts: { [session]: "true" } }));
    const found = await agent.call("finder__find_files", { suffix: ".md" }, { session, dir: directory });
    expect(found.json).toEqual({ session, directory, files: [`${session}.md`] });
    expect((await agent.call("npm__list_scripts", {}, { session })).json).toEqual({
      session,
      directory,
      scripts: { [session]: "true" },
    });
  }
});

test.each(["legacy", "modern"])("the 2.x SDK's context is read in the %s era", async (protocol) => {
  const w = inProcessWorld();
  const npm = mirror({}, { args: [example("sdk-2.mjs")], protocol });
  w.write("projects/a/package.json", "{}");
  const agent = await w.stdio({ mcpServers: { npm } }, { cwd: w.a, args: ["--session", "s"] });
  expect((await agent.call("npm__list_scripts")).json).toEqual({ session: "s", directory: w.a, scripts: {} });
});
