import path from "node:path";
import { UsageError } from "../../errors.js";
import { isRecord } from "../../protocol/members.js";
import type { GatewayConfig } from "../schema.js";
import type { Agent } from "./agent-entry.js";
import { importClaudeCode, importClaudeDesktop } from "./claude.js";
import { importCodex } from "./codex.js";
import { importCtx } from "./ctx.js";
import { Draft } from "./draft.js";
import { importCursor, importVsCode } from "./editors.js";
import { importGemini } from "./gemini.js";
import { importGoose } from "./goose.js";
import { importOpencode, isOpencode2 } from "./opencode.js";
import { readSource, type Source } from "./source.js";

export interface Imported {
  readonly config: GatewayConfig;
  /** The agent whose file it was, if it was an agent's. */
  readonly agent: Agent | undefined;
  /** What was not carried over, or not as it was. */
  readonly notes: readonly string[];
  readonly inputs: ReadonlyMap<string, string>;
}

const IMPORTERS: Record<Agent | "CTX", (source: Source, draft: Draft) => void> = {
  "Claude Code": importClaudeCode,
  "Claude Desktop": importClaudeDesktop,
  Cursor: importCursor,
  "VS Code": importVsCode,
  "Gemini CLI": importGemini,
  Codex: importCodex,
  opencode: importOpencode,
  "opencode 2": importOpencode,
  Goose: importGoose,
  CTX: importCtx,
};

/** Turns another tool's file into a configuration that allows no more than that file did. */
export function importConfig(file: string): Imported {
  const draft = new Draft();
  const source = readSource(file, draft.note);
  const tool = toolOf(source);
  if (tool === "Claude Code" && isOurs(source)) {
    throw new UsageError(`${file} is a workgate configuration already. Use it with --config.`);
  }
  IMPORTERS[tool](source, draft);
  return {
    config: draft.toConfig(),
    agent: tool === "CTX" ? undefined : tool,
    notes: [...draft.notes],
    inputs: draft.inputs,
  };
}

/** Files that look alike are told apart by where they are kept, since their placeholders and `url` differ. */
function toolOf({ file, syntax, top }: Source): Agent | "CTX" {
  const name = path.basename(file).toLowerCase();
  const folder = path.basename(path.dirname(file)).toLowerCase();
  if (syntax === "toml" || top.has("mcp_servers")) return "Codex";
  if (!top.has("mcpServers")) {
    if (top.has("exclude") || name.startsWith("context.")) return "CTX";
    if (syntax === "yaml") return "Goose";
    if (isOpencode(name, top)) return isOpencode2(top) ? "opencode 2" : "opencode";
    if (top.has("servers") || top.has("mcp.servers") || top.object("mcp").has("servers")) return "VS Code";
  }
  if (name.includes("claude_desktop") || top.has("globalShortcut")) return "Claude Desktop";
  if (folder === ".cursor") return "Cursor";
  const hasGeminiKeys = ["mcp", "tools", "excludeTools", "allowMCPServers", "excludeMCPServers"].some((key) =>
    top.has(key),
  );
  if (folder === ".gemini" || hasGeminiKeys || (name === "settings.json" && folder !== ".claude")) return "Gemini CLI";
  return "Claude Code";
}

function isOurs({ top }: Source): boolean {
  const servers = top.object("mcpServers");
  const hasBuiltin = servers.keys.map((name) => servers.any(name)).some((entry) => isRecord(entry) && entry.builtin);
  return hasBuiltin || ["policy", "workspace", "gateway"].some((key) => top.has(key));
}

function isOpencode(name: string, top: Source["top"]): boolean {
  if (name.includes("opencode") || top.text("$schema")?.includes("opencode")) return true;
  const servers = isOpencode2(top) ? top.object("mcp").object("servers") : top.object("mcp");
  const entries = servers.keys.map((key) => servers.any(key));
  return entries.some((entry) => isRecord(entry) && (entry.type === "remote" || Array.isArray(entry.command)));
}
