import { importConfig } from "../../../src/agents/import-config.js";
import { resolveConfig } from "../../../src/config/load.js";
import { scratchHome } from "../../support/home.js";

/** Imports the first of the files, which are named from the home directory. */
export function imported(files) {
  const { write, home } = scratchHome({ CLAUDE_CONFIG_DIR: undefined, GEMINI_CLI_HOME: undefined });
  const [first] = Object.entries(files).map(([name, content]) => {
    const isText = typeof content === "string" || Buffer.isBuffer(content);
    return write(`home/${name}`, isText ? content : JSON.stringify(content).replaceAll("HOME_DIR", home));
  });
  const { agent: { title: agent } = {}, draft } = importConfig(first);
  const config = draft.toConfig();
  const { inputs, allNotes: notes } = draft;
  const loaded = resolveConfig(config, { baseDir: home });
  const enabled = loaded.servers.map(({ name }) => name);
  const { mcpServers: servers, policy } = config;
  return { servers, policy, tools: policy?.tools, agent, notes: notes.join("\n"), inputs, loaded, enabled, home };
}
