import { homedir } from "node:os";
import path from "node:path";
import type { Agent } from "./agent.js";
import { commandEntry } from "./entry-spec.js";
import { editorDialect, readCommonEntry } from "./import/common-entry.js";

export const cursor: Agent = {
  id: "cursor",
  title: "Cursor",
  userFiles: () => [path.join(homedir(), ".cursor", "mcp.json")],
  projectFiles: [".cursor/mcp.json"],
  importServers({ file, top }, draft) {
    const style = { dialect: editorDialect(draft), project: path.dirname(path.dirname(file)) };
    draft.addAll(top.object("mcpServers"), (server) => readCommonEntry(server, style));
    draft.note("Cursor keeps what you switched off in its settings outside this file. Switch that off here too.");
  },
  serversPath: () => ["mcpServers"],
  entry: (spec) => commandEntry(spec, (name) => spec.inputs.get(name) ?? `\${env:${name}}`),
  inheritEnv: ["*"],
  filtersVariables: true,
  // It starts servers in the home directory, and does not always report roots.
  directory: () => "${workspaceFolder}",
  launchDirectory: homedir,
  fixedTools:
    "Cursor's own shell and edit tools are outside the policy. No file turns them off, so limit them in Cursor's settings.",
};
