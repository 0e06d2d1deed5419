import fs from "node:fs";
import { expect, test } from "vitest";
import { MIRROR, world } from "../support/gateway.js";
import { lacks } from "../support/needs.js";

/** It tries to leave a mark in its own directory and in another, and then serves. */
const marking = (other: string) => ({
  command: "sh",
  args: ["-c", 'touch mark "$0/mark"; exec "$1" "$2"', other, process.execPath, MIRROR],
  sandbox: true,
});

test.skipIf(lacks("sandbox"))("a server with sandbox: true can write only in its session's root", async () => {
  const w = world();
  const agent = await w.stdio(
    { mcpServers: { m: marking(w.outside) }, policy: { paths: { readable: [process.cwd()] } } },
    { cwd: w.a },
  );
  expect(await agent.directory()).toBe(w.a);
  expect([w.a, w.outside].map((folder) => fs.existsSync(`${folder}/mark`))).toEqual([true, false]);
});

test.skipIf(lacks("bubblewrap"))(
  "sessions that each have a loopback of their own share no sandboxed instance",
  async () => {
    const w = world();
    const policy = { paths: { readable: [process.cwd()] }, network: { allow: [] } };
    const agent = await w.stdio({ mcpServers: { m: marking(w.outside) }, policy }, { cwd: w.a });
    await agent.call("m__add", { name: "own" }, { session: "one" });
    await agent.call("m__inspect", {}, { session: "two" });
    await expect.poll(() => agent.toolNames({ session: "one" })).toContain("m__own");
    expect(await agent.toolNames({ session: "two" })).not.toContain("m__own");
  },
);

test("without a sandbox, such a server does not run at all", async () => {
  const w = world();
  const agent = await w.stdio({ mcpServers: { m: marking(w.outside) }, policy: { sandbox: "off" } }, { cwd: w.a });
  expect((await agent.call("m__inspect")).code).toBe("sandbox_unavailable");
  expect([w.a, w.outside].map((folder) => fs.existsSync(`${folder}/mark`))).toEqual([false, false]);
});
