import fs from "node:fs";
import { homedir } from "node:os";
import path from "node:path";
import { parseEnv } from "node:util";
import { readIfPresent } from "../store/files.js";
import type { Agent } from "./agent.js";
import { commandEntry, shellPlaceholder } from "./entry-spec.js";
import { readCommonEntry } from "./import/common-entry.js";
import { SHELL_LIKE } from "./import/dialect.js";
import type { Draft } from "./import/draft.js";
import type { Fields } from "./import/fields.js";
import { asInToolNames, globsAfter } from "./import/server-draft.js";
import { readCompanion, type Source } from "./import/source.js";

const SHELL_AND_EDIT_TOOLS = ["run_shell_command", "write_file", "replace"];
/** Gemini CLI withholds a variable whose name holds one of these, unless the entry names it. */
const WITHHELD = ["TOKEN", "SECRET", "PASSW", "KEY", "AUTH", "CRED", "PRIVATE", "CERT"];
/** These would be withheld too, but they are only paths that commands and remote servers need. */
const HARMLESS = ["SSH_AUTH_SOCK", "NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE"];

export const gemini: Agent = {
  id: "gemini",
  title: "Gemini CLI",
  userFiles: () => [path.join(userFolder(), "settings.json")],
  projectFiles: [".gemini/settings.json"],
  importServers,
  serversPath: () => ["mcpServers"],
  entry(spec) {
    const harmless = HARMLESS.filter((name) => process.env[name]).map((name) => ({ name, hasDefault: true }));
    const variables = [...harmless, ...spec.variables];
    return { ...commandEntry({ ...spec, variables }, shellPlaceholder), timeout: spec.timeoutSeconds * 1000 };
  },
  inheritEnv: ["*", ...WITHHELD.map((word) => `!*${word}*`)],
  filtersVariables: true,
  settings({ main: { file, top } }) {
    // Where only listed servers may start, the list must name workgate.
    const list = top.object("mcp").has("allowed")
      ? ["mcp", "allowed"]
      : top.has("allowMCPServers") && ["allowMCPServers"];
    return list ? [{ file, path: list, item: "workgate" }] : [];
  },
  exclusiveSettings: ({ main: { file } }) =>
    SHELL_AND_EDIT_TOOLS.map((item) => ({ file, path: ["tools", "exclude"], item })),
  environment(user) {
    const all = { ...parseEnv(readIfPresent(path.join(userFolder(), ".env")) ?? ""), ...user };
    return Object.fromEntries(Object.entries(all).filter(([name]) => !new RegExp(WITHHELD.join("|"), "i").test(name)));
  },
};

function userFolder(): string {
  return path.resolve(process.env.GEMINI_CLI_HOME || homedir(), ".gemini");
}

function importServers({ file, top }: Source, draft: Draft): void {
  const style = {
    dialect: SHELL_LIKE,
    project: path.dirname(path.dirname(file)),
    callback: "http://localhost/oauth/callback",
  };
  draft.addAll(top.object("mcpServers"), (server) => {
    readCommonEntry(server, style);
    server.entry.timeoutSeconds = server.fields.number("timeout", 1000);
  });
  applySettings(top, file, draft);
  if (top.object("mcp").has("serverCommand")) draft.note("mcp.serverCommand is not carried over.");

  const userSettings = path.join(userFolder(), "settings.json");
  if (userSettings !== file) applySettings(readCompanion(userSettings, draft.note), userSettings, draft);
  for (const folder of new Set([userFolder(), path.dirname(file)])) {
    const enablement = readCompanion(path.join(folder, "mcp-server-enablement.json"), draft.note);
    draft.disable(
      (name) => enablement.object(normalized(name)).flag("enabled") === false,
      "`gemini mcp disable` was run",
    );
    const policies = path.join(folder, "policies");
    if (fs.existsSync(policies))
      draft.note(`The rules in ${policies} are not carried over. Repeat them in policy.tools.`);
  }
}

function applySettings(settings: Fields, file: string, draft: Draft): void {
  const mcp = settings.object("mcp");
  const allowed = (mcp.texts("allowed") ?? settings.texts("allowMCPServers"))?.map(normalized);
  const excluded = [...(mcp.texts("excluded") ?? []), ...(settings.texts("excludeMCPServers") ?? [])].map(normalized);
  draft.disable((name) => allowed?.includes(normalized(name)) === false, `${file} does not allow it`);
  draft.disable((name) => excluded.includes(normalized(name)), `${file} excludes it`);
  draft.keepHookedServers(settings, file, (name) => `mcp_${name}`);

  const tools = [...(settings.object("tools").texts("exclude") ?? []), ...(settings.texts("excludeTools") ?? [])];
  // `name(arguments)` is a rule for the shell tool. A server's tool has gone by three names in Gemini CLI's versions.
  for (const tool of tools.filter((name) => !name.includes("("))) {
    const isBare = !tool.startsWith("mcp_") && !tool.includes("__");
    for (const server of draft.servers) {
      const name = asInToolNames(server.sourceName);
      server.deny.push(...(isBare ? [tool] : [`mcp_${name}_`, `${name}__`].flatMap((spec) => globsAfter(spec, tool))));
    }
  }
}

function normalized(name: string): string {
  return name.trim().toLowerCase();
}
