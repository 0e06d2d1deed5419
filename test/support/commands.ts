import type { CallContext } from "../../src/policy/context.js";
import type { PolicySettings } from "../../src/policy/policy.js";
import { createToolset as commands } from "../../src/builtin/developer/commands/index.js";
import { createToolset as processes } from "../../src/builtin/developer/processes/index.js";
import { combineToolsets, type ToolsetOptions } from "../../src/builtin/server.js";
import { caller, confined, toolsetOptions } from "./bundled.js";
import { scratchHome } from "./home.js";
import { lacks } from "./needs.js";

export const SANDBOX_MODES = lacks("sandbox") ? (["off"] as const) : (["off", "required"] as const);

/** A session with the command tools, and a home directory of its own. */
export function shellSession(policy: PolicySettings = {}, options: Partial<ToolsetOptions> = {}) {
  const files = confined(policy);
  scratchHome({ HOME: files.dir("home"), SSH_AUTH_SOCK: undefined });
  files.write("home/.gitconfig", "[user]\nname = n\nemail = n@example.com\n[init]\ndefaultBranch = main\n");
  const toolset = combineToolsets("", [commands({ ...toolsetOptions, ...options }), processes()]);
  const callTool = caller(toolset, files.confinement);
  type Options = Parameters<typeof callTool>[2];
  /** A result's structure, with its `text`, as it would cross the wire. */
  const call = async (name: string, input = {}, callOptions: Options = {}) => {
    const { content, structuredContent } = await callTool(name, input, callOptions);
    return JSON.parse(JSON.stringify({ ...structuredContent, text: (content[0] as { text: string }).text }));
  };
  const run = (command: string, input = {}, callOptions: Options = {}) =>
    call("execute_command", { command, ...input }, callOptions);
  /** Runs commands as another session, or under a changed confinement. */
  const as = (owner: string, changes: Partial<CallContext>) => {
    const workingDir = changes.root ?? files.root;
    const confinement = { ...files.confinement, tempDir: files.at(`temp/${owner}`), workingDir, ...changes };
    return (command: string, input = {}) => run(command, input, { owner, confinement });
  };
  return { ...files, toolset, call, run, as };
}
