import { expect, test } from "vitest";
import { mirror } from "../support/gateway.js";
import { inProcessWorld } from "../support/in-process.js";

test("get_audit_log gives a session its own latest lines, and not those of another under the same id", async () => {
  const w = inProcessWorld();
  const { pinned, agent, api } = await w.serve({
    mcpServers: { m: mirror() },
    gateway: { toolsets: ["audit"] },
    profiles: { narrow: {} },
  });
  const log = async (asker, input = {}) =>
    (await asker.call("get_audit_log", input)).data.entries.map(({ tool }) => tool);
  const [mine, other] = [await pinned({ id: "s", workingDir: w.a }), await pinned({ workingDir: w.b })];
  await mine.call("m__inspect");
  await mine.call("m__echo", { text: "" });
  await other.call("m__inspect");
  expect([await log(mine, { count: 1 }), await log(other)]).toEqual([["m__echo"], ["m__inspect"]]);
  expect((await mine.call("get_audit_log", { count: -1 })).code).toBe("invalid_arguments");

  await api("DELETE", "/v1/sessions/s");
  expect(await log(await pinned({ id: "s", workingDir: w.b }))).toEqual([]);

  const [plain, narrow] = [
    await agent({ query: { session: "n" } }),
    await agent({ query: { session: "n", profile: "narrow" } }),
  ];
  await plain.call("m__inspect");
  expect(await log(narrow)).toEqual([]);
});
