import type { Config } from "../config/config.js";
import { loadConfig, resolveConfig } from "../config/load.js";
import { launchOrigin } from "./launch-origin.js";
import { serveOnStdio } from "./stdio.js";
import type { Invocation } from "./usage.js";

/** Serves one built-in server alone, with the configuration's policy and its entry for that server. */
export function serveBuiltin(builtin: "developer" | "memory", given: Invocation): Promise<number> {
  const load = (file: string | undefined): Config => {
    const config = loadConfig(file);
    const configured = config.servers.find(({ launch }) => launch.kind === "builtin" && launch.builtin === builtin);
    const defaults = { mcpServers: { [builtin]: { builtin } } };
    const servers = configured ? [configured] : resolveConfig(defaults, { baseDir: config.stateDir }).servers;
    return { ...config, servers, gateway: { toolsets: [], toolSearch: false } };
  };
  return serveOnStdio(load(given.text("config")), { ...launchOrigin(given), ephemeral: true }, load, true);
}
