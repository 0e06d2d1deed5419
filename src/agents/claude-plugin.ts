// A Claude Code plugin's servers: in its `.mcp.json`, with or without `mcpServers` around them, or in its manifest.
import fs from "node:fs";
import path from "node:path";
import { escapeReferences, referenceTo } from "../config/expand.js";
import { looksLikeServer } from "./import/common-entry.js";
import type { Draft } from "./import/draft.js";
import { Fields } from "./import/fields.js";
import type { ServerDraft } from "./import/server-draft.js";
import { readCompanion, readSource, type Source } from "./import/source.js";

const MANIFEST = path.join(".claude-plugin", "plugin.json");
/** An installed plugin lies in a folder for its marketplace, its name and its version. */
const INSTALLED = /[\\/]plugins[\\/]cache[\\/]([^\\/]+)[\\/]([^\\/]+)[\\/][^\\/]+$/;

export function isPluginFile(source: Source): boolean {
  const { file, top } = source;
  if (path.basename(file) === ".claude.json") return false;
  if (isFlat(source) || file.endsWith(MANIFEST)) return true;
  // A plugin's own repository may keep servers for its developers in the same file, so the manifest alone does not decide.
  const usesPlugin = /\$\{(CLAUDE_PLUGIN_|user_config\.)/.test(JSON.stringify(top.any("mcpServers") ?? ""));
  return usesPlugin || INSTALLED.test(path.dirname(file));
}

/** Other settings may look like a server too, as a status line's command does. */
function isFlat({ file, syntax, top }: Source): boolean {
  if (syntax !== "json" || top.has("mcpServers") || /^settings\b/.test(path.basename(file))) return false;
  const entries = namesIn(top).map((name) => top.any(name));
  return file.endsWith(".mcp.json")
    ? entries.some(looksLikeServer)
    : entries.length > 0 && entries.every(looksLikeServer);
}

function namesIn(top: Fields): string[] {
  return top.keys.filter((key) => key !== "$schema");
}

export class Plugin {
  readonly name: string;
  readonly #root: string;
  readonly #manifest: Fields;
  /** Claude Code fills these in, and also gives them to the plugin's servers as variables. */
  readonly #folders: ReadonlyMap<string, string>;

  constructor(
    private readonly source: Source,
    claudeFolder: string,
    private readonly draft: Draft,
  ) {
    const folder = path.dirname(source.file);
    this.#root = path.basename(folder) === path.dirname(MANIFEST) ? path.dirname(folder) : folder;
    this.#manifest = readCompanion(path.join(this.#root, MANIFEST), draft.note);
    const [, marketplace, installedName] = INSTALLED.exec(this.#root) ?? [];
    this.name = this.#manifest.text("name") ?? installedName ?? path.basename(this.#root);
    const id = `${this.name}@${marketplace ?? "inline"}`.replace(/[^\w-]/g, "-");
    this.#folders = new Map([
      ["CLAUDE_PLUGIN_ROOT", escapeReferences(this.#root)],
      ["CLAUDE_PLUGIN_DATA", escapeReferences(path.join(claudeFolder, "plugins", "data", id))],
    ]);
    draft.note(
      "If the plugin is installed, turn its servers off with /mcp in Claude Code, or their tools appear twice.",
    );
    if (marketplace) draft.note(`${this.#root} goes when the plugin is updated. Import it again then.`);
  }

  /** A manifest holds servers, or names the files that do, and its plugin's `.mcp.json` counts as well. */
  serverLists(): Fields[] {
    const { file, top } = this.source;
    if (!file.endsWith(MANIFEST)) return [serversIn(top)];
    const listed = [top.any("mcpServers") ?? []].flat();
    const named = listed.flatMap((item) =>
      typeof item === "string" ? item.replace("${CLAUDE_PLUGIN_ROOT}", ".") : [],
    );
    const usual = fs.existsSync(path.join(this.#root, ".mcp.json")) ? [".mcp.json"] : [];
    const files = new Set([...usual, ...named].map((name) => path.resolve(this.#root, name)));
    return [
      ...[...files].map((each) => serversIn(readSource(each, this.draft.note).top)),
      ...listed.filter((item) => typeof item !== "string").map((item) => new Fields(item, `${file}: mcpServers.`)),
    ];
  }

  translate(content: string): string | undefined {
    if (!content.startsWith("user_config.")) return this.#folders.get(content.replace(/:-.*/, ""));
    const key = content.slice("user_config.".length);
    const name = `CLAUDE_PLUGIN_OPTION_${key.toUpperCase().replace(/\W/g, "_")}`;
    const fallback = this.#manifest.object("userConfig").object(key).text("default");
    this.draft.note(`Only Claude Code has the plugin's option ${key}. Put its value in the variable ${name}.`);
    return fallback === undefined ? referenceTo(name) : `\${${name}:-${fallback}}`;
  }

  addVariables({ entry }: ServerDraft): void {
    if (entry.command !== undefined) entry.env = { ...Object.fromEntries(this.#folders), ...entry.env };
  }
}

function serversIn(top: Fields): Fields {
  if (top.has("mcpServers")) return top.object("mcpServers");
  return new Fields(Object.fromEntries(namesIn(top).map((name) => [name, top.any(name)])), "");
}
