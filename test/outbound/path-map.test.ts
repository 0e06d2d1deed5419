import { expect, test } from "vitest";
import { mirror } from "../support/gateway.js";
import { hostWorld } from "../support/library.js";

test("a mapped server's paths pass in every spelling, are judged as this machine's, and arrive as its own", async () => {
  const w = hostWorld();
  w.write("projects/a/.env", "KEY=1");
  w.link("projects/a/out", w.outside);
  const pathMap = { "${root}": "/workspace", "${root}/data": "/data", [w.outside]: "/outside" };
  const gateway = await w.open({ mcpServers: { m: mirror({}, { pathMap, pathArguments: ["path"] }) } });
  const session = await gateway.sessions.create({ workingDir: w.a });
  const send = async (path: unknown) => {
    const result = await session.callTool("m__inspect", { path, other: w.a });
    return result.isError ? result._meta["workgate/error"].code : JSON.parse(result.content[0].text).params;
  };
  expect(await send("x")).toMatchObject({ arguments: { other: w.a }, _meta: { "agent-working-dir": "/workspace" } });
  for (const [given, sent] of [
    [`${w.a}/src/x`, "/workspace/src/x"],
    ["/workspace/src/x", "/workspace/src/x"],
    ["src/x", "/workspace/src/x"],
    [`${w.a}/data/x`, "/data/x"],
    [`file://${w.a}/a%20b`, "file:///workspace/a%20b"],
    [
      [`${w.a}/x`, "/data/y"],
      ["/workspace/x", "/data/y"],
    ],
  ])
    expect((await send(given)).arguments.path).toEqual(sent);
  for (const given of ["/workspace/.env", " /workspace/.env", ".env", "file:///workspace/.env"])
    expect(await send(given), given).toMatch(/^path_/);
  for (const given of [
    "/outside/x",
    `${w.outside}/x`,
    `${w.b}/x`,
    "/workspace/out/x",
    "/data/../x",
    "/workspace2/x",
    "../b/x",
  ])
    expect(await send(given), given).toBe("path_not_allowed");
  const other = await gateway.sessions.create({ workingDir: w.b });
  expect((await other.callTool("m__inspect", { path: `${w.a}/x` })).isError).toBe(true);
});
