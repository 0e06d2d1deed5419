// The gateway's own tools, as a built-in server that has no name and no prefix.
import type { Config, ServerConfig } from "../../config/config.js";
import type { BuiltinHost } from "../host.js";
import type { ToolCall } from "../server.js";
import type { Tool } from "../tool.js";
import { auditTools } from "./audit.js";
import { directoryTools } from "./directory.js";
import { policyTools } from "./policy.js";
import { resultTools } from "./results.js";
import { searchTools } from "./search.js";
import { serverTools } from "./servers.js";

/** Functions, since building a schema takes time that a gateway without the toolset should not spend. */
export const GATEWAY_TOOLSETS: Readonly<Record<string, (host: BuiltinHost) => Tool<ToolCall>[]>> = {
  directory: directoryTools,
  policy: policyTools,
  servers: serverTools,
  audit: auditTools,
  toolSearch: searchTools,
  results: resultTools,
};

export function gatewayTools(toolsets: readonly string[], host: BuiltinHost): Tool<ToolCall>[] {
  return toolsets.flatMap((name) => GATEWAY_TOOLSETS[name]?.(host) ?? []);
}

/** The server that holds them, unless the configuration turns them all off. */
export function gatewayServers({
  gateway: { toolsets, toolSearch },
  limits,
  policy,
  profiles,
}: Config): ServerConfig[] {
  const wanted = [...new Set(toolsets), ...(toolSearch ? ["toolSearch"] : [])];
  const cutsResults = [policy, ...profiles.values()].some((layer) => layer.limits?.resultBytes !== undefined);
  if (wanted.length === 0 && !cutsResults) return [];
  return [
    {
      name: "",
      prefix: "",
      internal: true,
      launch: { kind: "builtin", builtin: "gateway", toolsets: [...wanted, "results"] },
      scope: "shared",
      protocol: "modern",
      unavailable: undefined,
      timeoutSeconds: undefined,
      startTimeoutSeconds: limits.callSeconds,
      idleSeconds: Infinity,
      maxInstances: 1,
      maxInstancesIsPerSession: false,
      concurrency: Infinity,
      roots: undefined,
      inheritEnv: [],
      pathMap: [],
      pathArguments: [],
      commandArguments: [],
      extraPaths: [],
      sandbox: false,
      pin: false,
    },
  ];
}
