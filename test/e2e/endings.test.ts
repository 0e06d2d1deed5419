import fs from "node:fs";
import { describe, expect, test } from "vitest";
import { reach } from "../support/endurance.js";
import { developer, isRunning, mirror, world } from "../support/gateway.js";
import { scatter, sleepers, uniqueSeconds } from "../support/processes.js";

describe("serve, on a signal", () => {
  test.each(["SIGTERM", "SIGINT"] as const)(
    "%s: takes no new call, finishes those in flight, and exits 0",
    async (signal) => {
      const { w, agent, child } = await reach("http", () => ({ mcpServers: { m: mirror(), developer } }));
      const slow = agent.call("developer__execute_command", {
        command: "touch began; until [ -e go ]; do sleep 0.05; done; echo done",
      });
      await expect.poll(() => w.has(`${w.a}/began`)).toBe(true);
      child.kill(signal);
      await expect.poll(async () => (await agent.call("m__echo", { text: "" })).status).toBe(503);
      w.write(`${w.a}/go`, "");
      expect((await slow).text).toContain("done");
      expect(await child.exited).toBe(0);
    },
  );

  test("gives a call that never ends 10 s, tells its agent, and exits 0 in spite of open streams and a stubborn server", async () => {
    const w = world();
    const { agent, child } = await w.serve({ mcpServers: { m: mirror({ journal: w.journal, stubborn: true }) } });
    const one = await agent();
    await one.openStream();
    const { pid } = (await one.call("m__inspect")).json;
    const endless = one.call("m__hold");
    await expect.poll(() => w.received("tools/call")).toHaveLength(2);
    const began = Date.now();
    child.kill("SIGTERM");
    expect((await endless).code).toBe("server_unavailable");
    expect(Date.now() - began).toBeGreaterThan(9900);
    expect([await child.exited, isRunning(pid)]).toEqual([0, false]);
  });
});

describe.each(["stdio", "http", "connect"] as const)("over %s", (way) => {
  test.each(["off", "auto"])("SIGKILL leaves no server or command (sandbox %s)", async (sandbox) => {
    const settings = () => ({ mcpServers: { m: mirror({ stubborn: true }), developer }, policy: { sandbox } });
    const { w, agent, child } = await reach(way, settings);
    const seconds = uniqueSeconds();
    const { pid } = (await agent.call("m__inspect")).json;
    await agent.call("developer__execute_command", { command: scatter(seconds), background: true });
    await expect.poll(() => sleepers(seconds)).toBe(4);
    const record = way === "connect" && fs.readdirSync(w.at("state/run")).find((name) => name.endsWith(".json"));
    process.kill(record ? JSON.parse(w.read(`state/run/${record}`)).pid : child.pid, "SIGKILL");
    await expect.poll(() => [sleepers(seconds), isRunning(pid)]).toEqual([0, false]);
  });
});
