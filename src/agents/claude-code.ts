import { homedir } from "node:os";
import path from "node:path";
import { isRecord } from "../protocol/members.js";
import { CALLER_TOOL } from "../protocol/params.js";
import type { Agent } from "./agent.js";
import { isPluginFile, Plugin } from "./claude-plugin.js";
import { commandEntry, shellPlaceholder } from "./entry-spec.js";
import { editorDialect, readCommonEntry } from "./import/common-entry.js";
import { type Dialect, variable } from "./import/dialect.js";
import type { Draft } from "./import/draft.js";
import type { Fields } from "./import/fields.js";
import { asInToolNames, globsAfter, type ServerDraft } from "./import/server-draft.js";
import { readCompanion, type Source } from "./import/source.js";

/** A subagent shares its parent's connection, so only this hook can tell workgate where each call's caller works. */
const CALLER_HOOK = {
  matcher: "mcp__workgate__.*|ReadMcpResourceTool",
  hooks: [
    {
      type: "mcp_tool",
      server: "workgate",
      tool: CALLER_TOOL,
      input: { toolUseId: "${tool_use_id}", cwd: "${cwd}", agentId: "${agent_id}", uri: "${tool_input.uri}" },
    },
  ],
};
/** Claude Code cuts a server's instructions at 4,096 characters, and workgate's hold those of all its servers. */
const INSTRUCTIONS_LIMIT = "CLAUDE_CODE_MAX_MCP_DESCRIPTION_LENGTH";
const SHELL_AND_EDIT_TOOLS = ["Bash", "PowerShell", "Monitor", "Edit", "Write", "NotebookEdit"];

export const claudeCode: Agent = {
  id: "claude",
  title: "Claude Code",
  userFiles: () => [userFile()],
  projectFiles: [".mcp.json"],
  otherFiles: ({ top }) => top.object("projects").keys.map((project) => path.join(project, ".mcp.json")),
  importServers,
  serversPath: () => ["mcpServers"],
  entry: (spec) => ({ ...commandEntry(spec, shellPlaceholder), timeout: spec.timeoutSeconds * 1000 }),
  inheritEnv: ["*"],
  settings({ main, read }) {
    const file = settingsFile();
    const hasLimit = read(file).top.object("env").has(INSTRUCTIONS_LIMIT);
    return [
      { file, path: ["hooks", "PreToolUse"], item: CALLER_HOOK },
      ...(hasLimit ? [] : [{ file, path: ["env", INSTRUCTIONS_LIMIT], value: "65536" }]),
      ...admissions(read(file).top, main).map((item) => ({ file, path: ["allowedMcpServers"], item })),
    ];
  },
  exclusiveSettings: () =>
    SHELL_AND_EDIT_TOOLS.map((item) => ({ file: settingsFile(), path: ["permissions", "deny"], item })),
  notes({ read }) {
    const { file, top } = read(settingsFile());
    const rules = ["deny", "ask"].flatMap((effect) => top.object("permissions").texts(effect) ?? []);
    return [
      top.flag("disableAllHooks") &&
        `disableAllHooks in ${file} keeps workgate's hook from running, so calls are refused while a subagent works in a worktree.`,
      rules.some((rule) => /^(Bash|Read|Edit|Write)\(/.test(rule)) &&
        `The rules for commands and files in ${file} bind only Claude Code's own tools. Repeat them in policy.commands and policy.exclude.`,
    ].filter((note) => typeof note === "string");
  },
  environment: (user, { read }) => ({ ...user, ...read(settingsFile()).top.table("env", String) }),
};

/** Where only listed servers may start, the list must admit workgate. Once it has a command, local servers go by theirs. */
function admissions(settings: Fields, { top }: Source): object[] {
  const allowed = settings.list("allowedMcpServers");
  if (!allowed) return [];
  if (!allowed.some((item) => isRecord(item) && item.serverCommand)) return [{ serverName: "workgate" }];
  const entry = top.object("mcpServers").object("workgate");
  return [{ serverCommand: [entry.text("command"), ...(entry.texts("args") ?? [])] }];
}

function userFile(): string {
  return path.resolve(process.env.CLAUDE_CONFIG_DIR || homedir(), ".claude.json");
}

function settingsFile(): string {
  return path.join(claudeFolder(), "settings.json");
}

function claudeFolder(): string {
  return path.resolve(process.env.CLAUDE_CONFIG_DIR || path.join(homedir(), ".claude"));
}

/** This also reads any file with `mcpServers` that belongs to no other agent, so it accepts editors' placeholders too. */
function importServers(source: Source, draft: Draft): void {
  const { file, top } = source;
  const editor = editorDialect(draft);
  const plugin = isPluginFile(source) ? new Plugin(source, claudeFolder(), draft) : undefined;
  const dialect: Dialect = {
    marks: editor.marks,
    translate: (content) =>
      /^CLAUDE_PROJECT_DIR(:-|$)/.test(content)
        ? "${root}"
        : (plugin?.translate(content) ?? editor.translate(content) ?? variable(content)),
  };
  const folder = path.dirname(file);
  const read = (server: ServerDraft, project: string): void => {
    readCommonEntry(server, { dialect, project, callback: "http://localhost/callback" });
    server.entry.timeoutSeconds = server.fields.number("timeout", 1000);
    plugin?.addVariables(server);
  };
  if (plugin) {
    for (const servers of plugin.serverLists()) draft.addAll(servers, (server) => read(server, folder));
    const toolsOf = (name: string): string => `plugin_${plugin.name}_${name}`;
    return applySettings(readCompanion(settingsFile(), draft.note), settingsFile(), draft, toolsOf);
  }
  draft.addAll(top.object("mcpServers"), (server) => read(server, folder));

  const projects = top.object("projects");
  for (const project of projects.keys) {
    draft.addAll(projects.object(project).object("mcpServers"), (server) => {
      read(server, project);
      server.disable(`it was only for ${project}`);
      server.reasonToStay = `it is only for ${project}`;
    });
  }
  for (const project of projects.keys) applySettings(projects.object(project), `the project ${project}`, draft);
  applySettings(top, file, draft);

  if (!top.has("projects")) {
    applySettings(readCompanion(userFile(), draft.note).object("projects").object(folder), userFile(), draft);
  }
  const companions = new Set([
    settingsFile(),
    path.join(folder, ".claude", "settings.json"),
    path.join(folder, ".claude", "settings.local.json"),
  ]);
  for (const companion of companions) applySettings(readCompanion(companion, draft.note), companion, draft);
}

/** `toolsOf` gives what stands for a server in its tools' names. */
function applySettings(settings: Fields, where: string, draft: Draft, toolsOf = (name: string) => name): void {
  const off = ["disabledMcpServers", "disabledMcpjsonServers"].flatMap((key) => settings.texts(key) ?? []);
  draft.disable((name) => off.includes(name), `${where} turns it off`);

  // These two lists can also name a server by its command or URL. Such a denial is taken to cover every server.
  const namesIn = (key: string): unknown[] | undefined =>
    settings.list(key)?.map((item) => (isRecord(item) ? item.serverName : item));
  const allowed = namesIn("allowedMcpServers");
  const denied = namesIn("deniedMcpServers") ?? [];
  draft.disable((name) => allowed?.includes(name) === false, `allowedMcpServers in ${where} does not name it`);
  draft.disable(
    (name) => denied.includes(name) || denied.includes(undefined),
    `deniedMcpServers in ${where} may bar it`,
  );

  draft.keepHookedServers(settings, where, (name) => `mcp__${name}`);

  for (const effect of ["deny", "ask"] as const) {
    for (const written of settings.object("permissions").texts(effect) ?? []) {
      const rule = written.replace(/\(.*/, "");
      for (const server of draft.servers) {
        const whole = `mcp__${asInToolNames(toolsOf(server.sourceName))}`;
        server[effect].push(...(rule === whole ? ["*"] : globsAfter(`${whole}__`, rule)));
      }
    }
  }
}
