import fs from "node:fs";
import { homedir } from "node:os";
import path from "node:path";
import { readCommonEntry } from "./common-entry.js";
import { SHELL_LIKE } from "./dialect.js";
import type { Draft } from "./draft.js";
import type { Fields } from "./fields.js";
import { asInToolNames, globsAfter } from "./server-draft.js";
import { readCompanion, type Source } from "./source.js";

export function importGemini({ file, top }: Source, draft: Draft): void {
  const style = { dialect: SHELL_LIKE, project: path.dirname(path.dirname(file)), urlMeansSse: true };
  draft.addAll(top.object("mcpServers"), (server) => {
    readCommonEntry(server, style);
    server.entry.timeoutSeconds = server.fields.number("timeout", 1000);
  });
  applySettings(top, file, draft);
  if (top.object("mcp").has("serverCommand")) draft.note("mcp.serverCommand is not carried over.");

  const userFolder = path.join(process.env.GEMINI_CLI_HOME || homedir(), ".gemini");
  const userSettings = path.join(userFolder, "settings.json");
  if (userSettings !== file) applySettings(readCompanion(userSettings, draft.note), userSettings, draft);
  for (const folder of new Set([userFolder, path.dirname(file)])) {
    const enablement = readCompanion(path.join(folder, "mcp-server-enablement.json"), draft.note);
    draft.disable((name) => enablement.object(plain(name)).flag("enabled") === false, "`gemini mcp disable` was run");
    const policies = path.join(folder, "policies");
    if (fs.existsSync(policies))
      draft.note(`The rules in ${policies} are not carried over. Repeat them in policy.tools.`);
  }
}

function applySettings(settings: Fields, file: string, draft: Draft): void {
  const mcp = settings.object("mcp");
  const allowed = (mcp.texts("allowed") ?? settings.texts("allowMCPServers"))?.map(plain);
  const excluded = [...(mcp.texts("excluded") ?? []), ...(settings.texts("excludeMCPServers") ?? [])].map(plain);
  draft.disable((name) => allowed?.includes(plain(name)) === false, `${file} does not allow it`);
  draft.disable((name) => excluded.includes(plain(name)), `${file} excludes it`);

  const tools = [...(settings.object("tools").texts("exclude") ?? []), ...(settings.texts("excludeTools") ?? [])];
  // `name(arguments)` is a rule for the shell tool. A server's tool has gone by three names in Gemini CLI's versions.
  for (const tool of tools.filter((name) => !name.includes("("))) {
    const isBare = !tool.startsWith("mcp_") && !tool.includes("__");
    for (const server of draft.servers) {
      const name = asInToolNames(server.sourceName);
      server.deny.push(
        ...(isBare ? [tool] : [`mcp_${name}_`, `${name}__`].flatMap((start) => globsAfter(start, tool))),
      );
    }
  }
}

function plain(name: string): string {
  return name.trim().toLowerCase();
}
