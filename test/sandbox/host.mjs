// Runs commands for a test that sits in another process, and may be another user.
import { createPolicy } from "../../dist/policy/policy.js";
import { createToolset } from "../../dist/servers/developer/commands/index.js";

const toolset = createToolset({ log: { warn: (text) => process.send({ warning: text }) }, inheritEnv: [] });

process.on("disconnect", () => void toolset.close());
process.on("message", async ({ id, command, confinement, policy }) => {
  const grant = {
    owner: confinement.root,
    confinement: { ...confinement, policy: createPolicy(policy) },
    environment: process.env,
    commandBytes: 1 << 18,
    projects: { commands: [] },
  };
  const context = { _meta: { "agent-working-dir": confinement.root }, grant, signal: new AbortController().signal };
  const { structuredContent } = await toolset.tools[0].call({ command }, context);
  process.send({ id, result: structuredContent });
});
