// The entry that Claude Code, Claude Desktop, Cursor, VS Code and Gemini CLI share, with small differences.
import path from "node:path";
import { parseEnv } from "node:util";
import { messageOf, UsageError } from "../../errors.js";
import { expandHome } from "../../platform/paths.js";
import { escapeReferences, expand } from "../expand.js";
import { NOT_THESE_TOOLS, ONLY_THESE_TOOLS } from "../pasted.js";
import { readSavedText } from "../saved-text.js";
import type { Dialect } from "./dialect.js";
import type { ServerDraft } from "./server-draft.js";

export interface EntryStyle {
  readonly dialect: Dialect;
  /** The project that the file belongs to, where `envFile` is looked for. */
  readonly project: string;
  /** Gemini CLI takes a `url` without a `type` for the old transport. */
  readonly urlMeansSse?: boolean;
}

export function readCommonEntry(server: ServerDraft, style: EntryStyle): void {
  const { fields } = server;
  server.dialect = style.dialect;
  const type = fields.text("type") ?? fields.text("transport") ?? fields.text("transportType");
  if (type !== undefined && !/^(stdio|local|sse|(streamable[-_]?)?http)$/i.test(type)) {
    throw new UsageError(`workgate has no "${type}" transport.`);
  }
  const httpUrl = fields.text("httpUrl");
  const url = httpUrl ?? fields.text("url") ?? fields.text("serverUrl");
  if (url && !(fields.has("command") && type === "stdio")) {
    const isSse = type === undefined ? style.urlMeansSse || /\/sse\/?(\?|$)/.test(url) : type.toLowerCase() === "sse";
    server.reaches(url, fields.table("headers", server.translate), isSse && httpUrl === undefined);
    readOAuth(server, fields.has("auth") ? "auth" : "oauth");
  } else {
    const env = { ...readEnvFile(server, style.project), ...fields.table("env", server.translate) };
    server.runs([fields.text("command"), ...(fields.texts("args") ?? [])], env, fields.text("cwd"));
  }

  if ([fields.flag("disabled"), fields.flag("enabled") === false, fields.flag("isActive") === false].includes(true)) {
    server.disable();
  }
  if (fields.flag("sandboxEnabled")) server.disable('it ran in the editor\'s sandbox. Consider "sandbox": true');
  for (const key of ONLY_THESE_TOOLS) {
    // Gemini CLI also takes `name(arguments)` for the whole tool.
    const names = fields.texts(key)?.map((name) => name.replace(/\(.*/, ""));
    if (key !== "tools" || !names?.includes("*")) server.allowOnly(names);
  }
  for (const key of NOT_THESE_TOOLS) server.deny.push(...(fields.texts(key) ?? []));
  // These let the agent skip its own question, which it will now ask about workgate's tools.
  fields.skip("autoApprove", "alwaysAllow", "trust", "name", "description", "gallery", "version");
}

export function readOAuth(server: ServerDraft, key: string): void {
  const value = server.fields.any(key);
  if (value === undefined || value === true) return;
  if (value === false) return void (server.entry.oauth = false);
  const oauth = server.fields.object(key);
  const text = (...keys: string[]): string | undefined => {
    const found = keys.map((name) => oauth.text(name)).find(Boolean);
    return found && server.translate(found);
  };
  const scopes = Array.isArray(oauth.any("scopes")) ? oauth.texts("scopes") : text("scopes", "scope")?.split(/ +/);
  const settings = {
    clientId: text("clientId", "client_id", "CLIENT_ID"),
    clientSecret: text("clientSecret", "client_secret", "CLIENT_SECRET"),
    scopes,
    callbackPort: oauth.number("callbackPort") ?? oauth.number("callback_port"),
  };
  const hasSettings = Object.values(settings).some(Boolean);
  server.entry.oauth = oauth.flag("enabled") === false ? false : hasSettings ? settings : undefined;
  if (oauth.unread.length > 0) server.note(`these OAuth keys are not carried over: ${oauth.unread.join(", ")}.`);
  if (server.entry.oauth !== false) server.note(`sign in again, with \`workgate login ${server.name}\`.`);
}

function readEnvFile(server: ServerDraft, project: string): Record<string, string> {
  const written = server.fields.text("envFile");
  if (!written) return {};
  const { template } = expand(server.translate(expandHome(written)));
  const file = path.resolve(project, template.map((part) => (typeof part === "string" ? part : project)).join(""));
  try {
    const variables = Object.entries(parseEnv(readSavedText(file)) as Record<string, string>);
    server.note(`the variables in ${file} are copied into its env, and will not follow that file.`);
    return Object.fromEntries(variables.map(([name, value]) => [name, escapeReferences(value)]));
  } catch (error) {
    server.disable(`its envFile may have restricted it (${messageOf(error).replace(/\.$/, "")})`);
    return {};
  }
}
