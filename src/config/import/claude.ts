// Claude Code and Claude Desktop.
import { homedir } from "node:os";
import path from "node:path";
import { isRecord } from "../../protocol/members.js";
import { readCommonEntry } from "./common-entry.js";
import { type Dialect, LITERAL, variable } from "./dialect.js";
import type { Draft } from "./draft.js";
import { editorDialect } from "./editors.js";
import type { Fields } from "./fields.js";
import { asInToolNames, globsAfter } from "./server-draft.js";
import { readCompanion, type Source } from "./source.js";

export function importClaudeDesktop({ file, top }: Source, draft: Draft): void {
  draft.addAll(top.object("mcpServers"), (server) => {
    readCommonEntry(server, { dialect: LITERAL, project: path.dirname(file) });
    server.keepOwnDirectories();
  });
  draft.note("Claude Desktop keeps what you switched off in its settings outside this file. Switch that off here too.");
}

/** Also reads a file that has `mcpServers` and is no other tool's, so it takes the editors' placeholders too. */
export function importClaudeCode({ file, top }: Source, draft: Draft): void {
  const editor = editorDialect(draft);
  const dialect: Dialect = {
    marks: editor.marks,
    translate: (content) =>
      /^CLAUDE_PROJECT_DIR(:-|$)/.test(content) ? "${root}" : (editor.translate(content) ?? variable(content)),
  };
  const folder = path.dirname(file);
  draft.addAll(top.object("mcpServers"), (server) => readCommonEntry(server, { dialect, project: folder }));

  const projects = top.object("projects");
  for (const project of projects.keys) {
    draft.addAll(projects.object(project).object("mcpServers"), (server) => {
      readCommonEntry(server, { dialect, project });
      server.disable(`it was only for ${project}`);
    });
  }
  for (const project of projects.keys) applySettings(projects.object(project), `the project ${project}`, draft);
  applySettings(top, file, draft);

  const userDirectory = process.env.CLAUDE_CONFIG_DIR;
  const userFile = path.join(userDirectory || homedir(), ".claude.json");
  if (!top.has("projects")) {
    applySettings(readCompanion(userFile, draft.note).object("projects").object(folder), userFile, draft);
  }
  const companions = new Set([
    path.join(userDirectory || path.join(homedir(), ".claude"), "settings.json"),
    path.join(folder, ".claude", "settings.json"),
    path.join(folder, ".claude", "settings.local.json"),
  ]);
  for (const companion of companions) applySettings(readCompanion(companion, draft.note), companion, draft);
}

function applySettings(settings: Fields, where: string, draft: Draft): void {
  const off = ["disabledMcpServers", "disabledMcpjsonServers"].flatMap((key) => settings.texts(key) ?? []);
  draft.disable((name) => off.includes(name), `${where} turns it off`);

  // These two lists can also name a server by its command or URL, which is taken to mean any server in a refusal.
  const namesIn = (key: string): unknown[] | undefined =>
    settings.list(key)?.map((item) => (isRecord(item) ? item.serverName : item));
  const allowed = namesIn("allowedMcpServers");
  const denied = namesIn("deniedMcpServers") ?? [];
  draft.disable((name) => allowed?.includes(name) === false, `allowedMcpServers in ${where} does not name it`);
  draft.disable(
    (name) => denied.includes(name) || denied.includes(undefined),
    `deniedMcpServers in ${where} may bar it`,
  );

  for (const effect of ["deny", "ask"] as const) {
    for (const written of settings.object("permissions").texts(effect) ?? []) {
      const rule = written.replace(/\(.*/, "");
      for (const server of draft.servers) {
        const whole = `mcp__${asInToolNames(server.sourceName)}`;
        server[effect].push(...(rule === whole ? ["*"] : globsAfter(`${whole}__`, rule)));
      }
    }
  }
}
