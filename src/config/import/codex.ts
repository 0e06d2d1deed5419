import { isRecord } from "../../protocol/members.js";
import { referenceTo } from "../expand.js";
import { readOAuth } from "./common-entry.js";
import type { Draft } from "./draft.js";
import type { ServerDraft } from "./server-draft.js";
import type { Source } from "./source.js";

const ASKING_MODES = ["prompt", "writes"];

export function importCodex({ top }: Source, draft: Draft): void {
  draft.addAll(top.object("mcp_servers"), (server) => {
    const { fields, entry } = server;
    if (fields.has("url")) readRemote(server);
    else readLocal(server);
    entry.timeoutSeconds = fields.number("tool_timeout_sec");
    entry.startTimeoutSeconds = fields.number("startup_timeout_sec") ?? fields.number("startup_timeout_ms", 1000);
    if (fields.flag("enabled") === false) server.disable();
    const environment = fields.text("environment_id") ?? fields.text("experimental_environment") ?? "local";
    if (environment !== "local") server.disable("Codex ran it in another environment than this machine");
    readToolRules(server);
    fields.skip("name", "required", "supports_parallel_tool_calls");
  });
}

function readLocal(server: ServerDraft): void {
  const { fields } = server;
  const words = [fields.text("command"), ...(fields.texts("args") ?? [])];
  server.runs(words, fields.table("env", server.translate), fields.text("cwd"));
  const names = fields.list("env_vars")?.map((item) => String(isRecord(item) ? item.name : item));
  // Codex takes each name as it is, and we would take these for globs.
  server.entry.inheritEnv = names?.filter((name) => !/[*?]/.test(name));
  server.keepOwnDirectories();
}

function readRemote(server: ServerDraft): void {
  const { fields, entry } = server;
  const tokenVariable = fields.text("bearer_token_env_var");
  const token = tokenVariable ? referenceTo(tokenVariable) : server.translate(fields.text("bearer_token") ?? "");
  const headers = [
    ...Object.entries(fields.table("http_headers", server.translate)),
    ...Object.entries(fields.table("env_http_headers", referenceTo)),
    ...(token ? [["Authorization", `Bearer ${token}`] as const] : []),
  ];
  const lastOfEachName = new Map(headers.map((header) => [header[0].toLowerCase(), header]));
  server.reaches(fields.text("url"), Object.fromEntries(lastOfEachName.values()));
  readOAuth(server, "oauth");
  const scopes = fields.texts("scopes");
  if (scopes && entry.oauth !== false) entry.oauth = { ...(isRecord(entry.oauth) && entry.oauth), scopes };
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
