// What is particular to each agent. test/agents tries the same settings in the real programs.
import fs from "node:fs";
import { describe, expect, test } from "vitest";
import { home } from "./support.js";

describe("Claude Code", () => {
  const mine = { matcher: "Bash", hooks: [{ type: "command", command: "lint" }] };

  test("the hook and the refusals join the user's own, and only they are taken out again", async () => {
    const h = home();
    const file = h.save("home/.claude/settings.json", {
      hooks: { PreToolUse: [mine] },
      permissions: { deny: ["Write"] },
    });
    await h.install("claude", { exclusive: true });
    const settings = h.parsed(file);
    expect(settings.hooks.PreToolUse).toMatchObject([mine, { hooks: [{ type: "mcp_tool", server: "workgate" }] }]);
    expect(settings.permissions.deny).toEqual(["Write", "Bash", "PowerShell", "Monitor", "Edit", "NotebookEdit"]);
    h.save(file, { ...settings, permissions: { deny: [...settings.permissions.deny, "WebFetch"] } });
    await h.workgate("uninstall", "claude");
    expect(h.parsed(file)).toEqual({ hooks: { PreToolUse: [mine] }, permissions: { deny: ["Write", "WebFetch"] } });
  });

  test("its list of allowed servers gets workgate, by its command too where the list goes by commands", async () => {
    const h = home();
    const [byName, byCommand] = [{ serverName: "one" }, { serverCommand: ["two"] }];
    const file = h.save("home/.claude/settings.json", { allowedMcpServers: [byName] });
    await h.install("claude");
    const allowedMcpServers = [byName, { serverName: "workgate" }];
    expect(h.parsed(file).allowedMcpServers).toEqual(allowedMcpServers);
    h.save(file, { ...h.parsed(file), allowedMcpServers: [...allowedMcpServers, byCommand] });
    await h.install("claude");
    const { command, args } = h.parsed(h.fileOf("claude")).mcpServers.workgate;
    expect(h.parsed(file).allowedMcpServers).toContainEqual({ serverCommand: [command, ...args] });
    await h.workgate("uninstall", "claude");
    expect(h.parsed(file)).toEqual({ allowedMcpServers: [byName, byCommand] });
  });

  test("the hook that the manual gives to paste is the one that is installed", async () => {
    const h = home();
    await h.install("claude");
    const [, pasted] = /^```json\n([^`]*PreToolUse[^`]*)^```/m.exec(fs.readFileSync("docs/directories.md", "utf8"));
    expect(JSON.parse(pasted).hooks).toEqual(h.parsed(h.at("home/.claude/settings.json")).hooks);
  });

  test("the hook goes even when the record of the install is lost", async () => {
    const h = home();
    const file = h.save("home/.claude/settings.json", { hooks: { PreToolUse: [mine] } });
    await h.install("claude");
    fs.rmSync(h.at("home/.local"), { recursive: true });
    await h.workgate("uninstall", "claude");
    expect(h.parsed(file).hooks).toEqual({ PreToolUse: [mine] });
  });

  test("the user hears of settings that workgate cannot follow", async () => {
    const h = home();
    h.save("home/.claude/settings.json", { disableAllHooks: true, permissions: { deny: ["Bash(git push:*)"] } });
    expect((await h.install("claude")).advice.join()).toMatch(/disableAllHooks.*Repeat them in policy\.commands/);
  });

  test("a server that one of the user's hooks guards stays, until the hook has its new name", async () => {
    const h = home();
    const guard = (matcher: string) =>
      h.save("home/.claude/settings.json", { hooks: { PreToolUse: [{ ...mine, matcher }] } });
    h.save(h.fileOf("claude"), { mcpServers: { github: { command: "one" }, git: { command: "two" } } });
    guard("Bash|mcp__github__.*");
    expect((await h.install("claude")).left).toEqual([
      { sourceName: "github", reason: expect.stringContaining("a hook in") },
    ]);
    guard("Bash|mcp__workgate__github__.*");
    expect((await h.install("claude")).moved).toMatchObject([{ name: "github" }]);
  });

  test("its own PATH is not replaced, since that may have a project's virtual environment", async () => {
    const h = home({ PATH: "/p/.venv/bin:/p/node_modules/.bin:/usr/bin", VIRTUAL_ENV: "/p/.venv" });
    await h.install("claude");
    const { PATH, WORKGATE_FALLBACK_PATH } = h.parsed(h.fileOf("claude")).mcpServers.workgate.env;
    expect([PATH, WORKGATE_FALLBACK_PATH]).toEqual([undefined, "/usr/bin"]);
  });
});

describe("Goose", () => {
  const builtin = (name: string, more = {}) => ({ enabled: true, type: "builtin", name, ...more });

  test("its developer and memory are turned off, its other extensions stay, and uninstall turns them on", async () => {
    const h = home();
    const extensions = {
      developer: builtin("developer", { timeout: 9000 }),
      memory: builtin("memory"),
      todo: builtin("todo"),
    };
    const file = h.save(h.fileOf("goose"), { extensions });
    await h.install("goose");
    const installed = h.parsed(file);
    expect(installed.extensions).toMatchObject({
      developer: { enabled: false, available_tools: ["none"] },
      memory: { enabled: false },
      todo: { enabled: true },
      workgate: { timeout: 9000 },
    });
    h.save(file, { ...installed, GOOSE_MODE: "auto" });
    await h.workgate("uninstall", "goose");
    expect(h.parsed(file)).toEqual({ extensions, GOOSE_MODE: "auto" });
  });

  test.each([
    [undefined, false],
    [{ mcpServers: {} }, undefined],
  ])("a developer without an entry is turned off only if workgate has one (%j)", async (config, enabled) => {
    const h = home();
    if (config) h.save(h.configFile, config);
    await h.install("goose");
    expect(h.parsed(h.fileOf("goose")).extensions.developer?.enabled).toBe(enabled);
  });

  test.each([{ type: "Builtin", name: "developer" }, { type: "builtin" }])(
    "a developer that Goose cannot read (%j) is written anew",
    async (entry) => {
      const h = home();
      const file = h.save(h.fileOf("goose"), { extensions: { developer: { enabled: false, ...entry } } });
      await h.install("goose");
      expect(h.parsed(file).extensions.developer).toEqual({
        enabled: false,
        type: "platform",
        name: "developer",
        available_tools: ["none"],
      });
    },
  );

  test("a developer that was switched on again is turned off, and takes no tools from workgate's", async () => {
    const h = home();
    await h.install("goose");
    const file = h.fileOf("goose");
    h.save(file, h.read(file).replace("enabled: false", "enabled: true"));
    await h.install("goose");
    expect([h.config().mcpServers.developer, h.parsed(file).extensions.developer.enabled]).toEqual([
      { builtin: "developer" },
      false,
    ]);
  });

  test("--exclusive keeps the model from turning any extension on", async () => {
    const h = home();
    expect((await h.install("goose")).advice.join()).toContain("can still turn on");
    await h.install("goose", { exclusive: true });
    expect(h.parsed(h.fileOf("goose")).extensions.extensionmanager.available_tools).toEqual([
      "list_resources",
      "read_resource",
    ]);
  });

  test("secrets stay in its keyring, and no other agent's entry names them", async () => {
    const h = home();
    const file = h.save(h.fileOf("goose"), { extensions: { one: { type: "stdio", cmd: "one", env_keys: ["KEPT"] } } });
    h.save(h.fileOf("gemini"), { mcpServers: { two: { command: "two", env: { K: "$OTHER" } } } });
    for (const id of ["gemini", "goose", "gemini", "goose"]) await h.install(id);
    expect(h.parsed(file).extensions.workgate.env_keys).toEqual(["KEPT"]);
    expect(Object.keys(h.parsed(h.fileOf("gemini")).mcpServers.workgate.env)).toEqual([
      "WORKGATE_FALLBACK_PATH",
      "OTHER",
    ]);
  });

  test("servers that share a YAML anchor move, and come back", async () => {
    const h = home();
    const file = h.save(
      h.fileOf("goose"),
      "extensions:\n  a: &a {type: stdio, cmd: one}\n  b:\n    <<: *a\n    cmd: two\n",
    );
    const before = h.parsed(file);
    await h.install("goose");
    h.save(file, `# later\n${h.read(file)}`);
    await h.workgate("uninstall", "goose");
    expect(h.parsed(file)).toEqual(before);
  });
});

test("Codex waits for workgate, and --exclusive turns off its shell", async () => {
  const h = home();
  const file = h.save(h.fileOf("codex"), "[features]\nshell_tool = true # mine\n");
  await h.install("codex", { exclusive: true });
  expect(h.read(file)).toContain("shell_tool = false # mine");
  expect(h.parsed(file).mcp_servers.workgate).toMatchObject({ required: true, tool_timeout_sec: 3600 });
  h.save(file, `# later\n${h.read(file)}`);
  await h.workgate("uninstall", "codex");
  expect(h.read(file)).toBe("# later\n[features]\nshell_tool = true # mine\n");
});

test("Gemini CLI's list of allowed servers gets workgate, and a server that it bars stays behind", async () => {
  const h = home();
  const mcpServers = { one: { command: "one" }, barred: { command: "two" } };
  const file = h.save(h.fileOf("gemini"), { mcp: { allowed: ["one"] }, mcpServers });
  await h.install("gemini", { exclusive: true });
  const { mcp, tools, mcpServers: after } = JSON.parse(h.read(file));
  expect([mcp.allowed, Object.keys(after)]).toEqual([
    ["one", "workgate"],
    ["barred", "workgate"],
  ]);
  expect(tools.exclude).toEqual(["run_shell_command", "write_file", "replace"]);
});

test("what --exclusive turned off in Gemini CLI is no rule for a server that moves later", async () => {
  const h = home();
  const file = h.save(h.fileOf("gemini"), { tools: { exclude: ["replace"] } });
  await h.install("gemini", { exclusive: true });
  const installed = h.parsed(file);
  h.save(file, { ...installed, mcpServers: { ...installed.mcpServers, fs: { command: "fs" } } });
  await h.install("gemini");
  expect([h.config().policy.tools.deny, h.parsed(file)]).toEqual([["fs__replace"], installed]);
});

test("Gemini CLI is told to pass on the path of the user's certificates", async () => {
  const h = home({ NODE_EXTRA_CA_CERTS: "/company.pem" });
  await h.install("gemini");
  expect(h.parsed(h.fileOf("gemini")).mcpServers.workgate.env.NODE_EXTRA_CA_CERTS).toBe("${NODE_EXTRA_CA_CERTS:-}");
});

describe("opencode", () => {
  test("its files count as one, so a rule in one binds a server in another", async () => {
    const h = home();
    const mcp = {
      one: { type: "local", command: ["one"], timeout: 900_000 },
      two: { type: "local", command: ["two"] },
    };
    const json = h.save("home/.config/opencode/opencode.json", { mcp });
    const jsonc = h.save(`${json}c`, {
      mcp: { two: { enabled: false } },
      permission: { "*": "ask", one_drop: "deny" },
    });
    await h.install("opencode");
    expect([h.parsed(json).mcp, Object.keys(h.parsed(jsonc).mcp)]).toEqual([{}, ["workgate"]]);
    expect(h.config().mcpServers).toMatchObject({ one: { timeoutSeconds: 900 }, two: { disabled: true } });
    expect(h.config().policy).toEqual({ tools: { deny: ["one__drop"] } });
  });

  test.each([
    ["allow", ["*", "bash", "edit"]],
    [{ bash: { "git *": "allow" }, "*": "ask" }, ["*", "bash", "edit"]],
  ])("--exclusive has the last word over the permission %j", async (permission, order) => {
    const h = home();
    const file = h.save(h.fileOf("opencode"), { permission });
    await h.install("opencode", { exclusive: true });
    expect([Object.keys(h.parsed(file).permission), h.parsed(file).permission.bash]).toEqual([order, "deny"]);
  });

  test.each([undefined, 2])("uninstall puts rules back in their order, in a file edited since (%s)", async (indent) => {
    const h = home();
    const permission = { edit: "allow", read: "allow", bash: { "git *": "allow" }, "*": "ask", webfetch: "deny" };
    const file = h.save(h.fileOf("opencode"), JSON.stringify({ permission }, null, indent));
    await h.install("opencode", { exclusive: true });
    h.save(file, h.read(file).replace('"webfetch"', '"websearch"'));
    await h.workgate("uninstall", "opencode");
    expect(JSON.stringify(h.parsed(file))).toBe(JSON.stringify({ permission }).replace('"webfetch"', '"websearch"'));
  });

  test("the newer form of its file keeps that form", async () => {
    const h = home();
    const file = h.save(h.fileOf("opencode"), { mcp: { servers: { one: { type: "local", command: ["one"] } } } });
    await h.install("opencode");
    expect(h.parsed(file).mcp).toEqual({
      servers: { workgate: expect.objectContaining({ timeout: { catalog: 3_600_000, execution: 3_600_000 } }) },
    });
  });
});

test("VS Code goes on asking for inputs, and servers in its settings move too", async () => {
  const h = home();
  const inputs = [{ type: "promptString", id: "pin" }];
  const file = h.save(h.fileOf("vscode"), {
    inputs,
    servers: { one: { command: "one", env: { PIN: "${input:pin}" } } },
  });
  const settings = h.save(file.replace("mcp.json", "settings.json"), {
    a: 1,
    mcp: { servers: { two: { command: "two" } } },
  });
  for (let run = 0; run < 2; run++) await h.install("vscode");
  expect(h.parsed(file)).toMatchObject({ inputs, servers: { workgate: { env: { INPUT_PIN: "${input:pin}" } } } });
  expect([h.parsed(settings), h.config().mcpServers.two]).toEqual([
    { a: 1, mcp: { servers: {} } },
    { command: "two", inheritEnv: ["*", "!INPUT_PIN"] },
  ]);
});

test("Cursor and Claude Desktop are given a directory, and a later run keeps the user's", async () => {
  const h = home();
  const directoryOf = async (id: string, options = {}) => {
    await h.install(id, options);
    return h.parsed(h.fileOf(id)).mcpServers.workgate.args.slice(-2);
  };
  expect(await directoryOf("cursor")).toEqual(["--dir", "${workspaceFolder}"]);
  expect(await directoryOf("claude-desktop")).toEqual(["--dir", h.at("home/workgate-desktop")]);
  await directoryOf("claude-desktop", { dir: h.dir("project") });
  expect(await directoryOf("claude-desktop")).toEqual(["--dir", h.at("project")]);
});
