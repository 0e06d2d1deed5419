import path from "node:path";
import { UsageError } from "../errors.js";
import { isRecord } from "../protocol/members.js";
import { printable } from "../telemetry/printable.js";
import type { Agent } from "./agent.js";
import { claudeCode } from "./claude-code.js";
import { claudeDesktop } from "./claude-desktop.js";
import { isPluginFile } from "./claude-plugin.js";
import { codex } from "./codex.js";
import { cursor } from "./cursor.js";
import { gemini } from "./gemini.js";
import { goose } from "./goose.js";
import { looksLikeServer } from "./import/common-entry.js";
import { importCtx } from "./import/ctx.js";
import { Draft } from "./import/draft.js";
import { readSource, type Source } from "./import/source.js";
import { isOpencodeFile, opencode } from "./opencode.js";
import { vscode } from "./vscode.js";

const GEMINI_KEYS = ["mcp", "tools", "excludeTools", "allowMCPServers", "excludeMCPServers"];
const HOLDS_SERVERS = /servers?\s*$|^(mcps?|extensions)$/i;
const MAX_SEARCH_DEPTH = 4;

export interface Imported {
  /** The agent whose file it was. CTX is no agent, so its file has none. */
  readonly agent: Agent | undefined;
  readonly source: Source;
  readonly draft: Draft;
}

/** Reads another tool's file into the draft of a configuration that allows no more than that file did. */
export function importConfig(file: string): Imported {
  const draft = new Draft();
  const source = readSource(file, draft.note);
  const agent = agentOf(source);
  if (agent === claudeCode && !isPluginFile(source) && isWorkgateConfig(source)) {
    throw new UsageError(`${file} is a workgate configuration already. Use it with --config.`);
  }
  if (agent) agent.importServers(source, draft);
  else importCtx(source, draft);
  if (agent && draft.servers.length + draft.ownEntries.length === 0) requireNoServers(source, draft);
  return { agent, source, draft };
}

/** A file with no servers gets the built-in ones, a shell among them. That must not stand in for servers that we missed. */
function requireNoServers({ file, top }: Source, { leftOut }: Draft): void {
  if (leftOut.length > 0) {
    const reasons = leftOut.map(({ sourceName, reason }) => printable(`${sourceName}: ${reason}`));
    throw new UsageError([`None of the servers in ${file} can be imported.`, ...reasons].join("\n  "));
  }
  const content = Object.fromEntries(top.keys.map((key) => [key, top.any(key)]));
  const keys = pathToServer(content, []) ?? (file.endsWith(".mcp.json") ? pathToFlatEntry(content) : undefined);
  if (!keys) return;
  const where = keys.length > 0 ? `at ${printable(keys.join("."))}` : "with no name";
  throw new UsageError(
    `${file} has a server ${where}, in a layout that workgate cannot read. Put its servers in { "mcpServers": { "NAME": { … } } }.`,
  );
}

/** Such a file holds nothing but servers, so an entry is one even if its keys are misspelled. */
function pathToFlatEntry(content: Record<string, unknown>): readonly string[] | undefined {
  const name = Object.keys(content).find((key) => !HOLDS_SERVERS.test(key) && isRecord(content[key]));
  return name === undefined ? undefined : [name];
}

function pathToServer(value: unknown, keys: readonly string[]): readonly string[] | undefined {
  const mayBeServer = keys.length === 0 || keys.some((key) => HOLDS_SERVERS.test(key));
  if (mayBeServer && looksLikeServer(value)) return keys;
  if (typeof value !== "object" || value === null || keys.length === MAX_SEARCH_DEPTH) return undefined;
  return Object.entries(value)
    .map(([key, member]) => pathToServer(member, [...keys, key]))
    .find(Boolean);
}

/** Files that look alike are told apart by where they are kept, since their placeholders and `url` differ. */
function agentOf(source: Source): Agent | undefined {
  const { file, syntax, top } = source;
  const name = path.basename(file).toLowerCase();
  const folder = path.basename(path.dirname(file)).toLowerCase();
  if (isPluginFile(source)) return claudeCode;
  if (syntax === "toml" || top.has("mcp_servers")) return codex;
  if (!top.has("mcpServers")) {
    if (top.has("exclude") || name.startsWith("context.")) return undefined;
    if (syntax === "yaml") return goose;
    if (isOpencodeFile(source)) return opencode;
    if (top.has("servers") || top.has("mcp.servers") || top.object("mcp").has("servers")) return vscode;
  }
  if (name.includes("claude_desktop") || top.has("globalShortcut")) return claudeDesktop;
  if (folder === ".cursor") return cursor;
  if (folder === ".gemini" || GEMINI_KEYS.some((key) => top.has(key))) return gemini;
  return name === "settings.json" && folder !== ".claude" ? gemini : claudeCode;
}

function isWorkgateConfig({ top }: Source): boolean {
  const servers = top.object("mcpServers");
  const hasBuiltin = servers.keys.map((name) => servers.any(name)).some((entry) => isRecord(entry) && entry.builtin);
  return hasBuiltin || ["policy", "workspace", "gateway"].some((key) => top.has(key));
}
