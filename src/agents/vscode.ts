import fs from "node:fs";
import path from "node:path";
import { namesIn } from "../store/files.js";
import { applicationData } from "../platform/applications.js";
import type { Agent } from "./agent.js";
import { commandEntry } from "./entry-spec.js";
import { editorDialect, readCommonEntry } from "./import/common-entry.js";

export const vscode: Agent = {
  id: "vscode",
  title: "VS Code",
  userFiles: () => [path.join(userFolder(), "mcp.json"), path.join(userFolder(), "settings.json")],
  projectFiles: [".vscode/mcp.json"],
  otherFiles() {
    const profiles = path.join(userFolder(), "profiles");
    return namesIn(profiles).map((profile) => path.join(profiles, profile, "mcp.json"));
  },
  importServers({ file, top }, draft) {
    const style = {
      dialect: editorDialect(draft),
      project: path.dirname(path.dirname(file)),
      callback: "http://127.0.0.1:33418/",
    };
    // The servers are in mcp.json, or under `mcp` in settings.json.
    const key = top.has("mcp.servers") ? "mcp.servers" : "servers";
    const servers = top.has("mcp") ? top.object("mcp").object("servers") : top.object(key);
    draft.addAll(servers, (server) => readCommonEntry(server, style));
    draft.note("VS Code keeps what you switched off in its tool picker outside this file. Switch that off here too.");
  },
  importUserFiles([main, ...settings], draft) {
    vscode.importServers(main, draft);
    for (const source of settings) {
      const before = draft.servers.length;
      vscode.importServers(source, draft);
      for (const server of draft.servers.slice(before)) {
        if (!JSON.stringify(server.entry).includes("${INPUT_")) continue;
        server.reasonToStay ??= `its inputs are in ${source.file}, where the entry for workgate cannot use them`;
      }
    }
  },
  serversPath: () => ["servers"],
  entry: (spec) => ({
    type: "stdio",
    ...commandEntry(spec, (name) => spec.inputs.get(name) ?? `\${env:${name}}`),
  }),
  inheritEnv: ["*"],
  fixedTools:
    "VS Code's own shell and edit tools are outside the policy. No file turns them off, so clear them in the chat's tool picker.",
};

function userFolder(): string {
  const [stable, insiders] = [path.join(applicationData(), "Code"), path.join(applicationData(), "Code - Insiders")];
  return path.join(!fs.existsSync(stable) && fs.existsSync(insiders) ? insiders : stable, "User");
}
