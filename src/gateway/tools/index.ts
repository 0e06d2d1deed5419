import type { Config, GatewayToolset } from "../../config/config.js";
import { auditTools } from "./audit.js";
import type { OwnTool } from "./context.js";
import { directoryTools } from "./directory.js";
import { policyTools } from "./policy.js";
import { searchTools } from "./search.js";
import { serverTools } from "./servers.js";

/** Functions, since building a schema takes time that a gateway without the toolset should not spend. */
export const OWN_TOOLSETS: Readonly<Record<GatewayToolset | "toolSearch", () => OwnTool[]>> = {
  directory: directoryTools,
  policy: policyTools,
  servers: serverTools,
  audit: auditTools,
  toolSearch: searchTools,
};

export function ownToolsOf({ gateway: { toolsets, toolSearch } }: Config): OwnTool[] {
  return [...new Set(toolsets), ...(toolSearch ? (["toolSearch"] as const) : [])].flatMap((name) =>
    OWN_TOOLSETS[name](),
  );
}
