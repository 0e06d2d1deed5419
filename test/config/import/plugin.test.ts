import { expect, test } from "vitest";
import { imported } from "./support.js";

const x = { command: "x" };
const db = { command: "${CLAUDE_PLUGIN_ROOT}/db", args: ["${CLAUDE_PLUGIN_DATA}", "${DB_URL}"] };
const INSTALLED = ".claude/plugins/cache/market/store/1.0.0";

test.each([
  ["a flat file", { [`${INSTALLED}/.mcp.json`]: { $schema: "x", db } }],
  ["a file with mcpServers", { [`${INSTALLED}/.mcp.json`]: { mcpServers: { db } } }],
  ["a manifest", { [`${INSTALLED}/.claude-plugin/plugin.json`]: { name: "store", mcpServers: { db } } }],
  [
    "a manifest that names a file",
    {
      [`${INSTALLED}/.claude-plugin/plugin.json`]: { name: "store", mcpServers: "./servers.json" },
      [`${INSTALLED}/servers.json`]: { db },
    },
  ],
  [
    "a manifest beside the usual file",
    { [`${INSTALLED}/.claude-plugin/plugin.json`]: { name: "store" }, [`${INSTALLED}/.mcp.json`]: { db } },
  ],
])("%s gives the plugin's servers, with its folders", (_, files) => {
  const { servers, home, notes } = imported(files);
  const [root, data] = [`${home}/${INSTALLED}`, `${home}/.claude/plugins/data/store-market`];
  const env = { CLAUDE_PLUGIN_ROOT: root, CLAUDE_PLUGIN_DATA: data };
  expect(servers).toEqual({ db: { command: `${root}/db`, args: [data, "${DB_URL}"], env } });
  expect(notes).toContain("goes when the plugin is updated");
});

test("a flat file's servers may have the names of other tools' settings", () => {
  const names = ["tools", "mcp", "servers", "exclude", "policy", "permissions", "projects"];
  const { enabled, agent } = imported({ "p/.mcp.json": Object.fromEntries(names.map((name) => [name, x])) });
  expect([agent, enabled]).toEqual(["Claude Code", names]);
});

test("options become variables, and the user's rules for the plugin's tools carry over", () => {
  const { servers, tools } = imported({
    "p/.mcp.json": { db: { ...x, args: ["${user_config.api-key}", "${user_config.region}"] } },
    "p/.claude-plugin/plugin.json": { name: "store", userConfig: { region: { default: "eu" } } },
    ".claude/settings.json": { permissions: { deny: ["mcp__plugin_store_db__drop", "mcp__db__read"] } },
  });
  expect(servers.db.args).toEqual(["${CLAUDE_PLUGIN_OPTION_API_KEY}", "${CLAUDE_PLUGIN_OPTION_REGION:-eu}"]);
  expect(tools).toEqual({ deny: ["db__drop"] });
});

test.each([
  ["settings.json", { context_servers: { s: { command: { path: "x" } } } }, /at context_servers\.s/],
  ["settings.json", { "amp.mcpServers": { s: x } }, /at amp\.mcpServers\.s/],
  ["mcp.json", { mcpservers: { s: x } }, /at mcpservers\.s/],
  ["mcp.json", { command: "x", args: [] }, /with no name/],
  ["config.toml", '[mcpServers.s]\ncommand = "x"', /at mcpServers\.s/],
  ["p/.mcp.json", { s: { type: "ws", url: "ws://127.0.0.1:9" } }, /None of the servers[^]*s: .*"ws" transport/],
  ["p/.mcp.json", { s: { comand: "x", args: ["y"] } }, /a server at s,/],
  ["p/.mcp.json", { s: { type: "sdk", name: "x" } }, /a server at s,/],
  ["p/.mcp.json", { mcpServers: { s: { comand: "x" } } }, /None of the servers/],
])("%s with %j is an error, and not a shell", (file, content, message) => {
  expect(() => imported({ [file]: content })).toThrow(message);
});

test("a status line or a hook is no server", () => {
  const command = { type: "command", command: "x" };
  const settings = { statusLine: command, hooks: { Stop: [{ hooks: [command] }] } };
  expect(imported({ ".claude/settings.json": settings }).enabled).toEqual(["developer", "memory"]);
});
