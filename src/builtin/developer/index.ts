import { loadModule } from "../../platform/headroom.js";
import { type BuiltinServer, combineToolsets, type Toolset, type ToolsetOptions } from "../server.js";

const TOOLSETS: Record<string, () => Promise<{ createToolset(this: void, options: ToolsetOptions): Toolset }>> = {
  commands: () => import("./commands/index.js"),
  files: () => import("./files/index.js"),
  review: () => import("./review/index.js"),
  binary: () => import("./binary/index.js"),
  processes: () => import("./processes/index.js"),
  http: () => import("./http/index.js"),
};
const DEFAULT_TOOLSETS = ["commands", "files"];

const INSTRUCTIONS =
  "These tools work in the session's working directory, where relative paths start. " +
  "Keep scratch files in $TMPDIR. A refusal by policy is final: tell the user rather than work around it.";

export async function createServer(
  options: ToolsetOptions & { toolsets: readonly string[] | undefined },
): Promise<BuiltinServer> {
  const wanted = options.toolsets ?? DEFAULT_TOOLSETS;
  const loading = Object.entries(TOOLSETS).flatMap(([name, load]) => (wanted.includes(name) ? [loadModule(load)] : []));
  const toolsets = (await Promise.all(loading)).map(({ createToolset }) => createToolset(options));
  return combineToolsets(INSTRUCTIONS, toolsets);
}
