// The command as a process: the launch that ends an install, and `check` against an agent's PATH.
import { expect, test } from "vitest";
import { MIRROR, world } from "../support/gateway.js";

const SERVER = `#!/bin/sh\nexec "${process.execPath}" "${MIRROR}" {}\n`;

test("the entry is launched, a server is found on the user's PATH, and no gateway is left running", async () => {
  const w = world();
  w.write("bin/my-server", SERVER, 0o755);
  w.write("home/.codex/config.toml", '[mcp_servers.mine]\ncommand = "my-server"\n');
  const installed = await w.run(["install", "codex"], { env: { PATH: `${w.at("bin")}:${w.env.PATH}` } });
  expect(installed).toMatchObject({
    status: 0,
    stdout: expect.stringMatching(/mine +ok +\d+ tools[^]*workgate answers/),
  });
  expect((await w.run(["stop"])).stdout).toContain("No background gateway");

  const WORKGATE_FALLBACK_PATH = /WORKGATE_FALLBACK_PATH = "(.*)"/.exec(w.read("home/.codex/config.toml"))?.[1];
  const agent = await w.connect(w.at("home/.config/workgate/gateway.config.json"), {
    cwd: w.a,
    env: { WORKGATE_FALLBACK_PATH },
  });
  expect((await agent.call("mine__inspect")).code).toBe("ok");
});

test("a server that needs a variable of its agent's still starts after it has moved", async () => {
  const w = world();
  const command = w.write("server", SERVER.replace("exec", '[ "$CLOUD_PROFILE" = work ] && exec'), 0o755);
  w.write("home/.claude.json", JSON.stringify({ mcpServers: { mine: { command } } }));
  const installed = await w.run(["install", "claude"], { env: { CLOUD_PROFILE: "work" } });
  expect(installed).toMatchObject({ status: 0, stdout: expect.stringMatching(/mine +ok/) });
});

test("a server that starts only with this terminal's variables fails, although its tools are cached", async () => {
  const w = world();
  w.write(
    "home/.config/workgate/gateway.config.json",
    JSON.stringify({ mcpServers: { mine: { command: w.write("server", SERVER, 0o755), env: { K: "${HERE}" } } } }),
  );
  const env = { HERE: "1" };
  expect((await w.run(["install", "codex"], { env })).status).toBe(0);
  expect(await w.run(["install", "claude-desktop"], { env })).toMatchObject({
    status: 1,
    stdout: expect.stringMatching(/mine +FAILED .*HERE is not set[^]*workgate uninstall claude-desktop/),
  });
});

test("a server that only npm's PATH finds fails both install and check", async () => {
  const w = world();
  const program = w.write("node_modules/.bin/my-server", SERVER, 0o755);
  w.write("home/.cursor/mcp.json", JSON.stringify({ mcpServers: { mine: { command: "my-server" } } }));
  const env = { PATH: `${w.at("node_modules/.bin")}:${w.env.PATH}` };
  expect(await w.run(["install", "cursor"], { env })).toMatchObject({
    status: 1,
    stdout: expect.stringContaining("'my-server' was not found"),
  });
  expect(await w.run(["check"], { env })).toMatchObject({
    status: 1,
    stdout: expect.stringContaining(`absolute path, ${program}`),
  });
});

test("check fails when the PATH of a pasted entry lacks a server", async () => {
  const w = world();
  w.write("bin/my-server", SERVER, 0o755);
  const config = w.config({ mcpServers: { mine: { command: "my-server" } } });
  const env = { PATH: `${w.at("bin")}:${w.env.PATH}` };
  expect((await w.run(["check", "--config", config], { env })).status).toBe(0);
  const workgate = { command: "workgate", args: ["stdio", "--config", config], env: { PATH: "/usr/bin" } };
  const file = w.write("home/.cursor/mcp.json", JSON.stringify({ mcpServers: { workgate } }));
  expect(await w.run(["check", "--config", config], { env })).toMatchObject({
    status: 1,
    stdout: expect.stringContaining(`'my-server' is not on the PATH of the entry for workgate in ${file}`),
  });
});
