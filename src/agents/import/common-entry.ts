// The entry that Claude Code, Claude Desktop, Cursor, VS Code and Gemini CLI share, with small differences.
import { homedir } from "node:os";
import path from "node:path";
import { parseEnv } from "node:util";
import { messageOf, UsageError } from "../../errors.js";
import { expandHome } from "../../platform/paths.js";
import { escapeReferences, expand } from "../../config/expand.js";
import { DENY_LIST_KEYS, ALLOW_LIST_KEYS } from "../../config/pasted.js";
import { readSavedText } from "../../config/saved-text.js";
import { isRecord } from "../../protocol/members.js";
import { type Dialect, variable } from "./dialect.js";
import type { Draft } from "./draft.js";
import { readOAuth } from "./oauth.js";
import type { ServerDraft } from "./server-draft.js";

interface EntryStyle {
  readonly dialect: Dialect;
  /** The project that the file belongs to, where `envFile` is looked for. */
  readonly project: string;
  /** Where its agent takes the answer of a login, if that is an address that workgate can listen on. */
  readonly callback?: string;
}

/** Whether a value says how to start or reach something, in any tool's spelling. */
export function looksLikeServer(value: unknown): boolean {
  if (!isRecord(value)) return false;
  const ways = [value.command, value.cmd, value.url, value.httpUrl, value.serverUrl, value.uri].flat();
  return ways.some((way) => typeof way === "string" || (isRecord(way) && typeof way.path === "string"));
}

export function readCommonEntry(server: ServerDraft, style: EntryStyle): void {
  const { fields } = server;
  server.dialect = style.dialect;
  const type = (fields.text("type") ?? fields.text("transport") ?? fields.text("transportType"))?.trim();
  if (type && !/^(stdio|local|sse|(streamable[-_]?)?http)$/i.test(type)) {
    throw new UsageError(`workgate has no "${type}" transport.`);
  }
  const url = fields.text("httpUrl") ?? fields.text("url") ?? fields.text("serverUrl");
  if (url && !(fields.has("command") && type === "stdio")) {
    server.setUrl(url, fields.table("headers", server.translate));
    readOAuth(server, style.callback);
  } else {
    const env = { ...readEnvFile(server, style.project), ...fields.table("env", server.translate) };
    server.setCommand([fields.text("command"), ...(fields.texts("args") ?? [])], env, fields.text("cwd"));
  }

  if ([fields.flag("disabled"), fields.flag("enabled") === false, fields.flag("isActive") === false].includes(true)) {
    server.disable();
  }
  if (fields.flag("sandboxEnabled")) server.disable('it ran in the editor\'s sandbox. Consider "sandbox": true');
  for (const key of ALLOW_LIST_KEYS) {
    // Gemini CLI also takes `name(arguments)` for the whole tool.
    const names = fields.texts(key)?.map((name) => name.replace(/\(.*/, ""));
    if (key !== "tools" || !names?.includes("*")) server.allowOnly(names);
  }
  for (const key of DENY_LIST_KEYS) server.deny.push(...(fields.texts(key) ?? []));
  // These let the agent skip its own question, which it will now ask about workgate's tools.
  fields.skip("autoApprove", "alwaysAllow", "trust", "name", "description", "gallery", "version");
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

/** The placeholders of Cursor and VS Code. */
export function editorDialect(draft: Draft): Dialect {
  return {
    marks: /\$\{([^}]+)\}/g,
    translate(content) {
      if (["workspaceFolder", "workspaceRoot", "cwd"].includes(content)) return "${root}";
      if (content === "userHome") return escapeReferences(homedir());
      if (content === "pathSeparator" || content === "/") return path.sep;
      if (content.startsWith("env:")) return variable(content.slice("env:".length));
      if (content.startsWith("input:")) return variable(inputVariable(content, draft));
      if (!/^((config|command|workspaceFolder):|workspaceFolderBasename$|execPath$)/.test(content)) return undefined;
      throw new UsageError(`only the editor knows the value of \${${content}}.`);
    },
  };
}

/** The editor goes on asking for the value, and hands it to workgate in this variable. */
function inputVariable(content: string, draft: Draft): string {
  const placeholder = `\${${content}}`;
  let name = content.toUpperCase().replace(/\W/g, "_");
  while ((draft.inputs.get(name) ?? placeholder) !== placeholder) name += "_";
  draft.inputs.set(name, placeholder);
  draft.note(`${placeholder} is now the variable ${name}. Keep the file's "inputs": the entry for workgate uses them.`);
  return name;
}
