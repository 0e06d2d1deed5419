// Cursor and VS Code.
import { homedir } from "node:os";
import path from "node:path";
import { UsageError } from "../../errors.js";
import { escapeReferences } from "../expand.js";
import { readCommonEntry } from "./common-entry.js";
import { type Dialect, variable } from "./dialect.js";
import type { Draft } from "./draft.js";
import type { Fields } from "./fields.js";
import type { Source } from "./source.js";

export function importCursor({ file, top }: Source, draft: Draft): void {
  importServers(top.object("mcpServers"), file, draft);
  draft.note("Cursor keeps what you switched off in its settings outside this file. Switch that off here too.");
}

export function importVsCode({ file, top }: Source, draft: Draft): void {
  // The servers are in mcp.json, or under `mcp` in settings.json.
  const key = top.has("mcp.servers") ? "mcp.servers" : "servers";
  importServers(top.has("mcp") ? top.object("mcp").object("servers") : top.object(key), file, draft);
  draft.note("VS Code keeps what you switched off in its tool picker outside this file. Switch that off here too.");
}

function importServers(servers: Fields, file: string, draft: Draft): void {
  const style = { dialect: editorDialect(draft), project: path.dirname(path.dirname(file)) };
  draft.addAll(servers, (server) => readCommonEntry(server, style));
}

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
