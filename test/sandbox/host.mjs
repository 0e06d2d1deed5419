// Runs commands for a test that sits in another process, and may be another user.
import { createPolicy } from "../../dist/policy/policy.js";
import { createToolset } from "../../dist/builtin/developer/commands/index.js";
import { NO_LIMIT } from "../../dist/protocol/agent-habits.js";

const toolset = createToolset({ log: { warn: (text) => process.send({ warning: text }) }, inheritEnv: [] });

process.on("disconnect", () => void toolset.close());
process.on("message", async ({ id, input, confinement, policy }) => {
  const call = {
    _meta: { "agent-working-dir": confinement.root },
    context: { ...confinement, leaseId: confinement.root, environment: process.env, policy: createPolicy(policy) },
    config: { variables: [], limits: { commandBytes: 1 << 18 }, workspace: { projectCommands: [] } },
    terminals: { add: async () => {}, remove: async () => {}, whyLost: async () => undefined },
    report: () => {},
    signal: new AbortController().signal,
    pageLimit: NO_LIMIT,
  };
  const { structuredContent } = await toolset.tools[0].call(input, call);
  process.send({ id, result: structuredContent });
});
