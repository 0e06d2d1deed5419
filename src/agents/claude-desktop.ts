import { homedir } from "node:os";
import path from "node:path";
import { applicationData } from "../platform/applications.js";
import { type Agent, onlyVariables } from "./agent.js";
import { commandEntry } from "./entry-spec.js";
import { readCommonEntry } from "./import/common-entry.js";
import { LITERAL } from "./import/dialect.js";

export const claudeDesktop: Agent = {
  id: "claude-desktop",
  title: "Claude Desktop",
  userFiles: () => [path.join(applicationData(), "Claude", "claude_desktop_config.json")],
  projectFiles: [],
  importServers({ file, top }, draft) {
    const style = { dialect: LITERAL, project: path.dirname(file) };
    draft.addAll(top.object("mcpServers"), (server) => readCommonEntry(server, style));
    draft.note(
      "Claude Desktop keeps what you switched off in its settings outside this file. Switch that off here too.",
    );
  },
  serversPath: () => ["mcpServers"],
  // It has no placeholders, so the user must fill in each value.
  entry: (spec) => commandEntry(spec, (name) => `<the value of ${name}>`),
  hasMinimalPath: true,
  // It reports no directory, and local servers do not start without one. An empty folder is no guess at a project.
  directory: ({ workspace: { allowedPaths, defaultDir } }) =>
    allowedPaths || defaultDir ? undefined : path.join(homedir(), "workgate-desktop"),
  fixedTools: "Claude Desktop's own extensions and connectors, and any shell that they have, are outside the policy.",
  environment: (user) => ({ PATH: "/usr/bin:/bin:/usr/sbin:/sbin", ...onlyVariables(user, "HOME LOGNAME SHELL USER") }),
  launchDirectory: () => path.parse(homedir()).root,
};
