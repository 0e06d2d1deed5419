import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { escapeReferences, expand, textOf } from "../../../src/config/expand.js";
import { globsAfter } from "../../../src/agents/import/server-draft.js";
import { UsageError } from "../../../src/errors.js";
import { matchesGlob } from "../../../src/policy/glob.js";
import { imported } from "./support.js";

const OWN = ["get_current_directory", "set_current_directory"];
const REMOTE = "http://127.0.0.1:9/mcp";
const x = { command: "x" };

describe("Claude Desktop", () => {
  test("text that looks like a placeholder stays text", () => {
    const args = ["-c", "echo ${HOME} ${workingDir} $${x}"];
    const { loaded, agent, notes } = imported({ "claude_desktop_config.json": { mcpServers: { s: { ...x, args } } } });
    expect([agent, loaded.servers[0].launch.args]).toEqual(["Claude Desktop", args.map((text) => [text])]);
    expect(notes).toMatch(/s: a \$\{ that was only text/);
  });

  test("the filesystem server is held to the policy, and keeps its own directories", () => {
    const fs = { command: "npx", args: ["-y", "@modelcontextprotocol/server-filesystem", "/notes", "~/Desktop"] };
    const { servers, notes } = imported({ "claude_desktop_config.json": { mcpServers: { fs } } });
    expect(servers.fs).toEqual({
      ...fs,
      pathArguments: ["path", "paths", "source", "destination"],
      extraPaths: ["/notes", "~/Desktop"],
    });
    expect(notes).toMatch(/begins with ~/);
  });

  test.each([{ globalShortcut: "" }, "", { mcpServers: { gw: { command: "workgate", args: ["stdio"] } } }])(
    "%j names no servers, and gets the bundled ones",
    (content) => expect(imported({ "claude_desktop_config.json": content }).enabled).toEqual(["developer", "memory"]),
  );
});

describe("Claude Code", () => {
  test("variables and transports", () => {
    const mcpServers = {
      a: { type: "stdio", command: "${CLAUDE_PROJECT_DIR:-.}/x", args: ["${A:-b}", "${root}"], env: { K: "${K}" } },
      b: { type: "sse", url: REMOTE, headers: { Authorization: "Bearer ${T}" }, oauth: { clientId: "id" } },
    };
    expect(imported({ "p/.mcp.json": { mcpServers } }).servers).toEqual({
      a: { command: "${root}/x", args: ["${A:-b}", "${env:root}"], env: { K: "${K}" } },
      b: {
        url: REMOTE,
        headers: mcpServers.b.headers,
        oauth: { clientId: "id", redirectUri: "http://localhost/callback" },
      },
    });
  });

  test("restrictions in its other files carry over", () => {
    const { enabled, tools } = imported({
      "p/.mcp.json": { mcpServers: { a: x, "b.c": x, off: x, hidden: x, barred: x } },
      "p/.claude/settings.json": { permissions: { deny: ["mcp__a__drop", "Bash(rm:*)"], ask: ["mcp__b_c"] } },
      "p/.claude/settings.local.json": { disabledMcpjsonServers: ["off"] },
      ".claude/settings.json": {
        permissions: { deny: ["mcp__a__del_*"] },
        deniedMcpServers: [{ serverName: "barred" }],
      },
      ".claude.json": { projects: { "HOME_DIR/p": { disabledMcpServers: ["hidden"] } } },
    });
    expect([enabled, tools]).toEqual([["a", "b-c"], { deny: ["a__del_*", "a__drop"], ask: ["b-c__*"] }]);
  });

  test("a server that was not for every project is imported as disabled", () => {
    const projects = { "/one": { mcpServers: { all: { command: "y" } }, disabledMcpServers: ["some"] }, "/two": {} };
    const { servers, notes } = imported({ ".claude.json": { mcpServers: { all: x, some: x }, projects } });
    expect(servers).toEqual({ all: x, some: { ...x, disabled: true }, "all-2": { command: "y", disabled: true } });
    expect(notes).toMatch(/only for \/one/);
  });
});

describe("editors", () => {
  test("VS Code's placeholders, inputs and envFile", () => {
    const { servers, inputs, agent, notes, home } = imported({
      "p/.vscode/mcp.json": `// mine
        {"inputs": [{"id": "api-key"}], "servers": {
          "a": {"command": "x", "args": ["\${workspaceFolder}\${/}b", "\${userHome}", "\${PLAIN}"], "cwd": "sub",
            "env": {"V": 1.10, "GONE": null, "K": "\${input:api-key}", "E": "\${env:E}"},
            "envFile": "\${workspaceFolder}/.env", "dev": {}},
          "b": {"command": "\${config:python.path}"},
          "c": {"command": "x", "sandboxEnabled": true},
          "d": {"command": "x", "envFile": "missing"},
        }}`,
      "p/.env": "\ufeff# mine\r\nexport FROM_FILE='${x}'\r\nV=old\r\n",
    });
    expect(servers).toEqual({
      a: {
        command: "x",
        args: ["${root}/b", home, "$${PLAIN}"],
        cwd: "${root}/sub",
        env: { V: "1.10", K: "${INPUT_API_KEY}", E: "${E}", FROM_FILE: "$${x}" },
      },
      c: { ...x, disabled: true },
      d: { ...x, disabled: true },
    });
    expect([agent, [...inputs]]).toEqual(["VS Code", [["INPUT_API_KEY", "${input:api-key}"]]]);
    expect(notes).toMatch(/b is left out: only the editor knows[^]*not carried over: dev/);
  });

  test("VS Code's settings.json", () => {
    const { servers, agent } = imported({ "settings.json": { "editor.tabSize": 2, mcp: { servers: { a: x } } } });
    expect([agent, servers]).toEqual(["VS Code", { a: x }]);
  });

  test("Cursor", () => {
    const mcpServers = { a: { url: "http://127.0.0.1:9/sse", auth: { CLIENT_ID: "${env:ID}", scopes: ["r"] } } };
    const { servers, agent } = imported({ ".cursor/mcp.json": { mcpServers } });
    expect([agent, servers.a]).toEqual([
      "Cursor",
      { url: mcpServers.a.url, oauth: { clientId: "${ID}", scopes: ["r"] } },
    ]);
  });
});

describe("Gemini CLI", () => {
  test("transports, variables, timeouts and filters", () => {
    const { servers, tools } = imported({
      ".gemini/settings.json": {
        tools: { exclude: ["run_shell_command(rm)", "mcp_sse_wipe", "http__wipe"] },
        mcpServers: {
          a: {
            ...x,
            env: { K: "$KEY-$5" },
            timeout: 1500,
            trust: true,
            includeTools: ["r", "w(1)"],
            excludeTools: ["w"],
          },
          sse: { url: REMOTE, includeTools: [] },
          http: { httpUrl: REMOTE },
          typed: { url: REMOTE, type: "http" },
        },
      },
    });
    expect(servers).toEqual({
      a: { ...x, env: { K: "${KEY}-$5" }, timeoutSeconds: 1.5 },
      sse: { url: REMOTE },
      http: { url: REMOTE },
      typed: { url: REMOTE },
    });
    expect(tools).toEqual({
      allow: [...OWN, "a__r", "a__w", "http__*", "typed__*"],
      deny: ["a__w", "sse__wipe", "http__wipe"],
    });
  });

  test("every way to turn a server off", () => {
    const { enabled } = imported({
      "p/.gemini/settings.json": {
        mcp: { allowed: ["a", "b", "C", "d"], excluded: ["b"] },
        mcpServers: { a: x, b: x, C: x, d: x, e: x },
      },
      ".gemini/mcp-server-enablement.json": { c: { enabled: false } },
      ".gemini/settings.json": { excludeMCPServers: ["d"] },
    });
    expect(enabled).toEqual(["a"]);
  });
});

test("Codex", () => {
  const { servers, tools, agent } = imported({
    ".codex/config.toml": `model = "m"
      [mcp_servers.a]
      command = "x"
      args = ['\${literal}']
      env = { K = "v" }
      env_vars = ["ONE", { name = "TWO", source = "local" }]
      cwd = "/srv"
      tool_timeout_sec = 90.5
      startup_timeout_ms = 20_000
      enabled_tools = ["read", "write", "*"]
      disabled_tools = ["write"]
      tools.read.approval_mode = "prompt"
      [mcp_servers.b]
      url = "${REMOTE}"
      bearer_token_env_var = "TOKEN"
      http_headers = { X-Team = "t", x-mode = "read", authorization = "old" }
      env_http_headers = { X-Key = "KEY", X-Mode = "MODE" }
      scopes = ["r"]
      oauth.client_id = "id"
      default_tools_approval_mode = "writes"
      [mcp_servers.off]
      command = "x"
      enabled = false`,
  });
  expect([agent, servers]).toEqual([
    "Codex",
    {
      a: {
        command: "x",
        args: ["$${literal}"],
        env: { K: "v" },
        inheritEnv: ["ONE", "TWO"],
        cwd: "/srv",
        timeoutSeconds: 90.5,
        startTimeoutSeconds: 20,
      },
      b: {
        url: REMOTE,
        headers: { "X-Team": "t", "X-Key": "${KEY:-}", "X-Mode": "${MODE}", Authorization: "Bearer ${TOKEN}" },
        oauth: { clientId: "id", scopes: ["r"], redirectUri: "http://127.0.0.1/callback" },
      },
      off: { ...x, disabled: true },
    },
  ]);
  expect(tools).toEqual({
    allow: [...OWN, "a__read", "a__write", "b__*", "off__*"],
    deny: ["a__write"],
    ask: ["a__read", "b__*"],
  });
});

describe("opencode", () => {
  const local = { type: "local", command: ["x"] };

  test("servers", () => {
    const { servers, agent } = imported({
      "opencode.jsonc": {
        mcp: {
          a: { type: "local", command: ["x", "{env:A}", "${B}"], environment: { K: "{file:./key}" }, enabled: false },
          b: { type: "remote", url: REMOTE, oauth: false },
        },
      },
      key: "s3cret\n",
    });
    expect([agent, servers]).toEqual([
      "opencode",
      { a: { ...x, args: ["${A}", "$${B}"], env: { K: "s3cret" }, disabled: true }, b: { url: REMOTE, oauth: false } },
    ]);
  });

  test.each([
    [{ tools: { "git*": false, bash: false } }, { allow: [...OWN, "db__*"] }],
    [{ tools: { "*_drop": false } }, { deny: ["git__*_drop", "git__drop", "db__*_drop", "db__drop"] }],
    [
      { permission: { "*": "deny", git_log: "allow", db_q: "ask" } },
      { allow: [...OWN, "git__log", "db__q"], ask: ["db__q"] },
    ],
    [{ permission: { git_push: "deny", "git_*": "allow" } }, undefined],
    [{ permission: { "git_p*": "deny", git_pull: "allow" } }, { deny: ["git__p*"] }],
    [{ permission: { git_push: { "*": "deny" }, bash: { "rm *": "deny" } } }, { deny: ["git__push"] }],
    [{ permission: "ask" }, { ask: ["git__*", "db__*"] }],
  ])("the rules %j", (rules, tools) => {
    expect(imported({ "opencode.json": { mcp: { git: local, db: local }, ...rules } }).tools).toEqual(tools);
  });

  test("version 2", () => {
    const permissions = [{ action: "a_drop", resource: "*", effect: "deny" }];
    const { agent, enabled, tools } = imported({
      "other.json": { mcp: { servers: { a: local, b: { ...local, disabled: true } } }, permissions },
    });
    expect([agent, enabled, tools]).toEqual(["opencode", ["a"], { deny: ["a__drop"] }]);
  });
});

describe("Goose", () => {
  const config = `GOOSE_PROVIDER: p
extensions:
  developer: {enabled: true, type: platform, name: developer, timeout: 300, available_tools: [shell, analyze]}
  memory: {enabled: false, type: builtin, name: memory}
  todo: {enabled: true, type: platform, name: todo}
  ui: {enabled: true, type: frontend, name: ui, tools: []}
  mytool:
    enabled: yes
    name: My Tool
    type: stdio
    cmd: x
    args: [0123, 1.10]
    envs: {PIN: 007}
    env_keys: [KEY]
    timeout: 30
    description: null
    available_tools: []
  web:
    enabled: true
    type: streamable_http
    uri: ${REMOTE}
    envs: {TEAM: t}
    env_keys: [TOKEN]
    headers: {Authorization: Bearer $TOKEN, X-Team: "\${TEAM} \${OTHER}"}
  old: {enabled: no, type: sse, uri: "${REMOTE}"}
  py: {enabled: true, type: inline_python, code: "print('\${x}')", dependencies: [numpy]}
`;
  const expected = {
    developer: { builtin: "developer" },
    memory: { builtin: "memory", disabled: true },
    mytool: { ...x, args: ["0123", "1.10"], env: { PIN: "007", KEY: "${KEY}" }, timeoutSeconds: 30 },
    web: { url: REMOTE, headers: { Authorization: "Bearer ${TOKEN}", "X-Team": "t $${OTHER}" } },
    old: { url: REMOTE, disabled: true },
    py: { command: "uvx", args: ["--with", "mcp", "--with", "numpy", "python", "-c", "print('$${x}')"] },
  };

  test("every type of extension, and permission.yaml", () => {
    const { servers, tools, notes } = imported({
      "goose/config.yaml": config,
      "goose/permission.yaml": "user:\n  never_allow: [mytool__drop, developer__edit]\n  ask_before: [shell]\n",
    });
    expect(servers).toEqual(expected);
    expect(tools.allow).toEqual(expect.arrayContaining(["developer__execute_command", "mytool__*"]));
    expect(tools.allow.filter((rule) => /developer__(\*|.*file)/.test(rule))).toEqual([]);
    expect(tools.deny).toEqual(expect.arrayContaining(["mytool__drop", "developer__replace_in_file"]));
    expect(tools.ask).toContain("developer__execute_command");
    expect(notes).toMatch(/todo is left out[^]*ui is left out[^]*in place of analyze/);
  });

  test("as Windows saves it", () => {
    const saved = Buffer.from(`\ufeff${config.replaceAll("\n", "\r\n")}`, "utf16le");
    expect(imported({ "config.yaml": saved }).servers).toEqual(expected);
  });
});

test("CTX's exclusions add to the default ones", () => {
  const { policy, enabled, notes } = imported({
    "context.yaml": "documents: []\nexclude:\n  patterns: ['**/*.{pem,key}', '!odd']\n  paths: [./vendor/]\n",
  });
  const defaults = [".env", ".env.*", "!.env.example", "!.env.sample", "!.env.template"];
  expect(policy.exclude).toEqual({
    patterns: [...defaults, "**/*.pem", "**/*.key", "\\!odd", "**/vendor"],
    paths: ["vendor/"],
  });
  expect(enabled).toEqual(["developer", "memory"]);
  expect(notes).toMatch(/not: documents/);
});

describe("whatever the tool", () => {
  test("an entry for workgate is skipped, and its namesakes are not", () => {
    const mcpServers = {
      a: { command: "/usr/bin/workgate", args: ["connect"] },
      b: { command: "node", args: ["/lib/node_modules/workgate/dist/cli/main.js", "stdio"] },
      c: { command: "npx", args: ["-y", "workgate@1", "stdio"] },
      d: { url: "http://127.0.0.1:7733/mcp?dir=/x" },
      other: { command: "node", args: ["/other/dist/cli/main.js", "stdio", "/src/workgate"] },
    };
    expect(imported({ "mcp.json": { mcpServers } }).enabled).toEqual(["other"]);
  });

  test("a server that cannot be carried over is named, and earns no shell in its place", () => {
    const mcpServers = {
      a: { type: "ws", url: "ws://127.0.0.1" },
      b: { ...x, excludeTools: "drop" },
      c: { url: "s3cret" },
      d: 7,
      e: { ...x, toolFilter: {} },
    };
    const { enabled, notes } = imported({ "mcp.json": { mcpServers } });
    expect(enabled).toEqual([]);
    expect(notes).toMatch(/a is left out[^]*b is left out[^]*c is left out[^]*d is left out[^]*e: .*toolFilter/);
    expect(notes).not.toMatch(/s3cret/);
  });

  test("names become safe prefixes, and their rules follow them", () => {
    const text = `{"mcpServers": {"a": {"command": "x"}, "a__b": {"command": "x"}, "*": {"command": "x",
      "includeTools": ["t"]}, "__proto__": {"command": "x"}, "项目": {"command": "x"}}}`;
    const { enabled, tools } = imported({ "mcp.json": text });
    expect(enabled).toEqual(["a", "a_b", "server", "proto", "server-2"]);
    expect(tools.allow).toEqual([...OWN, "a__*", "a_b__*", "server__t", "proto__*", "server-2__*"]);
  });

  test.each([
    ["mcp.json", '{\n"mcpServers": {"k": "s3cret" "a": 1}}', /mcp.json:2: a comma is missing/],
    ["config.toml", '\nkey = "s3cret', /config.toml:2: /],
    ["config.yaml", "a: 1\nkey: s3cret: b", /config.yaml:2: this is not valid YAML/],
    ["config.toml", 'key =\u00a0"s3cret"', /config.toml:1: .*no-break space/],
    ["mcp.json", "[]", /must be an object/],
    [".gemini/settings.json", { mcp: { excluded: "a" }, mcpServers: { a: x } }, /mcp.excluded must be a list/],
    ["gateway.config.json", { mcpServers: { a: x }, policy: {} }, /a workgate configuration already/],
  ])("%s that cannot be read is refused without its text", (name, content, message) => {
    const attempt = () => imported({ [name]: content });
    expect(attempt).toThrow(UsageError);
    expect(attempt).toThrow(message);
    expect(attempt).not.toThrow(/s3cret/);
  });
});

const made = (...units) => fc.string({ unit: fc.constantFrom(...units), maxLength: 8 });

test("escaped text expands to itself", () => {
  const property = fc.property(made("$", "{", "}", "${", "HOME", "root", ":-"), (text) => {
    expect(expand(escapeReferences(text)).template).toEqual(text === "" ? [] : [text]);
    expect(textOf(expand(`${escapeReferences(text)} \${NO_SUCH:-d}`).template)).toBe(`${text} d`);
  });
  fc.assert(property, { seed: 1, numRuns: 2000 });
});

test("a glob over full names becomes globs that match the same tools", () => {
  const property = fc.property(made("a", "_"), made("a", "_", "*", "?"), made("a", "_"), (prefix, glob, rest) => {
    const tool = `a${rest}`;
    const matches = globsAfter(prefix, glob).some((after) => matchesGlob(after, tool));
    expect(matches).toBe(matchesGlob(glob, prefix + tool));
  });
  fc.assert(property, { seed: 1, numRuns: 2000 });
});
