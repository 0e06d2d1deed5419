import type { Config } from "../config/config.js";
import { loadConfig, resolveConfig } from "../config/load.js";
import { launchOrigin } from "./launch-origin.js";
import { serveOnStdio } from "./stdio.js";
import type { Invocation } from "./usage.js";

/** A bundled server alone: the configuration's policy and its entry for that server, and nothing else of it. */
export function bundled(builtin: "developer" | "memory", given: Invocation): Promise<number> {
  const load = (file: string | undefined): Config => {
    const config = loadConfig(file);
    const configured = config.servers
      .filter(({ launch }) => launch.kind === "builtin" && launch.builtin === builtin)
      .slice(0, 1);
    const servers =
      configured.length > 0
        ? configured
        : resolveConfig({ mcpServers: { [builtin]: { builtin } } }, { baseDir: config.stateDir }).servers;
    return { ...config, servers, gateway: { toolsets: [], toolSearch: false } };
  };
  return serveOnStdio(load(given.text("config")), { ...launchOrigin(given), forgetful: true }, load, true);
}
