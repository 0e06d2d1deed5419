import { onTestFinished } from "vitest";
import type { ToolCall, Toolset } from "../../src/builtin/server.js";
import { Failure } from "../../src/errors.js";
import type { CallContext } from "../../src/policy/context.js";
import { createPolicy, type PolicySettings } from "../../src/policy/policy.js";
import { NO_LIMIT } from "../../src/protocol/agent-habits.js";
import { createLog } from "../../src/telemetry/log.js";
import { scratch } from "./scratch.js";

export const toolsetOptions = { log: createLog({ level: "silent" }), inheritEnv: [] };

/** A scratch directory whose `root` folder confines a session. */
export function confined(policy: PolicySettings = {}, overrides: Partial<CallContext> = {}) {
  const files = scratch();
  const root = files.dir("root");
  const confinement: CallContext = {
    root,
    workingDir: root,
    otherRoots: [],
    ancestors: [],
    notSetRemedy: "Start the agent in a project.",
    allowedPaths: undefined,
    pinned: false,
    tempDir: files.at("temp/session"),
    stateDir: files.dir("state"),
    configFile: undefined,
    policy: createPolicy(policy),
    ...overrides,
  };
  return { ...files, root, confinement };
}

/** What one call has that the others do not. */
export interface CallOptions extends Partial<Omit<ToolCall, "context" | "config">> {
  owner?: string;
  confinement?: CallContext;
  environment?: NodeJS.ProcessEnv;
  configVariables?: string[];
}

/** Calls a toolset's tools with no gateway in front of them. */
export function caller(toolset: Toolset, usual: CallContext) {
  onTestFinished(() => toolset.close?.());
  return (name: string, input = {}, options: CallOptions = {}) => {
    const {
      owner = "session",
      confinement = usual,
      environment = process.env,
      configVariables = [],
      ...overrides
    } = options;
    const tool = toolset.tools.find((candidate) => candidate.name === name);
    if (!tool) throw new Error(`There is no tool named ${name}.`);
    return tool.call(input, {
      _meta: { "agent-working-dir": confinement.workingDir, "agent-session-id": owner },
      context: { ...confinement, leaseId: owner, environment },
      config: {
        variables: configVariables,
        limits: { commandBytes: 256 << 10 },
        workspace: { projectCommands: [], allowedPaths: confinement.allowedPaths },
      },
      terminals: { add: async () => {}, remove: async () => {}, whyLost: async () => undefined },
      signal: new AbortController().signal,
      pageLimit: NO_LIMIT,
      approve: () => Promise.reject(new Failure("approval_denied", "Nobody is there to ask.")),
      report: () => {},
      ...overrides,
    });
  };
}
