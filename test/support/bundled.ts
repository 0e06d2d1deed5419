import path from "node:path";
import { onTestFinished } from "vitest";
import { Failure } from "../../src/errors.js";
import type { Confinement } from "../../src/policy/confinement.js";
import { createPolicy, type PolicySettings } from "../../src/policy/policy.js";
import { GRANT_KEY, type Grant } from "../../src/servers/grant.js";
import type { Toolset } from "../../src/servers/server.js";
import { createLog } from "../../src/telemetry/log.js";
import { scratch } from "./scratch.js";

export const toolsetOptions = { log: createLog({ level: "silent" }), inheritEnv: [] };

/** A scratch directory whose `root` folder confines a session. */
export function confined(policy: PolicySettings = {}, overrides: Partial<Confinement> = {}) {
  const files = scratch();
  const root = files.dir("root");
  const confinement: Confinement = {
    root,
    workingDir: root,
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

/** Calls a toolset's tools with no gateway in front of them. */
export function caller(toolset: Toolset, confinement: Confinement) {
  onTestFinished(() => toolset.close?.());
  return (
    name: string,
    input = {},
    options: Partial<Grant> & { signal?: AbortSignal; progress?: (text: string) => void } = {},
  ) => {
    const { signal = new AbortController().signal, progress, ...overrides } = options;
    const grant: Grant = {
      owner: "session",
      confinement,
      environment: process.env,
      commandBytes: 256 << 10,
      projects: { commands: [], list: async () => [], add: async () => {} },
      visit: (directory) => ({ ...confinement, workingDir: path.resolve(confinement.workingDir ?? "", directory) }),
      approve: () => Promise.reject(new Failure("approval_denied", "Nobody is there to ask.")),
      ...overrides,
    };
    const _meta = {
      "agent-working-dir": grant.confinement.workingDir,
      "agent-session-id": grant.owner,
      [GRANT_KEY]: grant,
    };
    const tool = toolset.tools.find((candidate) => candidate.name === name);
    if (!tool) throw new Error(`There is no tool named ${name}.`);
    return tool.call(input, { _meta, grant, signal, progress });
  };
}
