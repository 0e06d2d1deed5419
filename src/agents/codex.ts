import { homedir } from "node:os";
import path from "node:path";
import { referenceTo } from "../config/expand.js";
import { isRecord } from "../protocol/members.js";
import { type Agent, onlyVariables } from "./agent.js";
import { readOAuth } from "./import/oauth.js";
import type { Fields } from "./import/fields.js";
import type { ServerDraft } from "./import/server-draft.js";

const ASKING_MODES = ["prompt", "writes"];
const PROJECT_FILE = ".codex/config.toml";
/** Codex's own shell has these, and commands that run through workgate need them as much. */
const FOR_COMMANDS = `VIRTUAL_ENV CONDA_PREFIX SSH_AUTH_SOCK XDG_RUNTIME_DIR DISPLAY SSL_CERT_FILE NODE_EXTRA_CA_CERTS
  HTTP_PROXY HTTPS_PROXY NO_PROXY http_proxy https_proxy no_proxy`.split(/\s+/);

export const codex: Agent = {
  id: "codex",
  title: "Codex",
  userFiles: () => [path.resolve(process.env.CODEX_HOME || path.join(homedir(), ".codex"), "config.toml")],
  projectFiles: [PROJECT_FILE],
  otherFiles: ({ top }) => top.object("projects").keys.map((project) => path.join(project, PROJECT_FILE)),
  importServers: ({ top }, draft) => draft.addAll(top.object("mcp_servers"), (server) => readServer(server, top)),
  serversPath: () => ["mcp_servers"],
  entry: ({ command, args, env, variables, timeoutSeconds }) => ({
    command,
    args,
    env_vars: [...new Set([...variables.map(({ name }) => name), ...FOR_COMMANDS])],
    // Unless a server is required, Codex waits only a second for it, and then never lists its tools.
    required: true,
    startup_timeout_sec: 120,
    tool_timeout_sec: timeoutSeconds,
    env,
  }),
  filtersVariables: true,
  exclusiveSettings: ({ main: { file } }) => [{ file, path: ["features", "shell_tool"], value: false }],
  fixedTools:
    "Codex has no setting that turns apply_patch off, so its edits stay outside the policy, in its own sandbox.",
  environment: (user) => onlyVariables(user, "HOME LOGNAME PATH SHELL USER LANG LC_ALL TERM TMPDIR TZ"),
};

function readServer(server: ServerDraft, top: Fields): void {
  const { fields, entry } = server;
  if (fields.has("url")) readRemote(server, top);
  else readLocal(server);
  entry.timeoutSeconds = fields.number("tool_timeout_sec");
  entry.startTimeoutSeconds = fields.number("startup_timeout_sec") ?? fields.number("startup_timeout_ms", 1000);
  if (fields.flag("enabled") === false) server.disable();
  const environment = fields.text("environment_id") ?? fields.text("experimental_environment") ?? "local";
  if (environment !== "local") server.disable("Codex ran it in another environment than this machine");
  readToolRules(server);
  fields.skip("name", "required", "supports_parallel_tool_calls");
}

function readLocal(server: ServerDraft): void {
  const { fields } = server;
  const words = [fields.text("command"), ...(fields.texts("args") ?? [])];
  server.setCommand(words, fields.table("env", server.translate), fields.text("cwd"));
  const names = fields.list("env_vars")?.map((item) => String(isRecord(item) ? item.name : item));
  // Codex takes each name literally, and `inheritEnv` would take these for patterns.
  server.entry.inheritEnv = names?.filter((name) => !/[*?!]/.test(name));
}

function readRemote(server: ServerDraft, top: Fields): void {
  const { fields } = server;
  const tokenVariable = fields.text("bearer_token_env_var");
  const token = tokenVariable ? referenceTo(tokenVariable) : server.translate(fields.text("bearer_token") ?? "");
  const fixed = Object.entries(fields.table("http_headers", server.translate));
  const isFixed = (name: string): boolean => fixed.some(([other]) => other.toLowerCase() === name.toLowerCase());
  // Codex leaves out a header whose variable is not set. One that replaces a fixed header must not go missing so.
  const variable = Object.entries(fields.table("env_http_headers", referenceTo)).map(
    ([name, reference]) => [name, isFixed(name) ? reference : reference.replace(/\}$/, ":-}")] as const,
  );
  const headers = [...fixed, ...variable, ...(token ? [["Authorization", `Bearer ${token}`] as const] : [])];
  const lastOfEachName = new Map(headers.map((header) => [header[0].toLowerCase(), header]));
  server.setUrl(fields.text("url"), Object.fromEntries(lastOfEachName.values()));
  // The file's own callback is for all servers, and only a registered client needs it.
  const isRegistered = isRecord(fields.any("oauth"));
  readOAuth(server, "http://127.0.0.1/callback", {
    scopes: fields.texts("scopes"),
    callbackPort: isRegistered ? top.number("mcp_oauth_callback_port") : undefined,
    redirectUri: isRegistered ? top.text("mcp_oauth_callback_url") : undefined,
  });
}

function readToolRules(server: ServerDraft): void {
  const { fields } = server;
  server.allowOnly(fields.texts("enabled_tools"));
  server.deny.push(...(fields.texts("disabled_tools") ?? []));
  if (ASKING_MODES.includes(fields.text("default_tools_approval_mode") ?? "")) {
    server.ask.push("*");
    server.note("Codex asked before some or all of its tools, and now every one of them asks.");
  }
  const tools = fields.object("tools");
  for (const name of tools.keys) {
    const tool = tools.object(name);
    if (ASKING_MODES.includes(tool.text("approval_mode") ?? "")) server.ask.push(name);
    if (tool.flag("enabled") === false) server.deny.push(name);
    if (tool.unread.length > 0) server.note(`these keys of ${name} are not carried over: ${tool.unread.join(", ")}.`);
  }
}
