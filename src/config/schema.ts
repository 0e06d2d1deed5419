// The descriptions here become gateway.schema.json and docs/reference/configuration.md.
import { z } from "zod";
import { hostNames, policySchema } from "../policy/schema.js";
import { count, list, seconds, text } from "../value-schemas.js";
import { type ServerEntry, serverSchema } from "./server-schema.js";

const workspace = z.strictObject({
  allowedPaths: list(
    "Every session's directory must lie in one of these, and the model may move anywhere in them. Absent means no restriction on the reported directory, and no move out of it; empty means that nothing is allowed.",
  ),
  lockRoot: z.boolean().default(false).describe("Keeps a session in its first root, even within `allowedPaths`."),
  defaultDir: text.optional().describe("The directory of a session whose agent reports none."),
  projectCommands: list("Scaffolding commands, such as `cargo new`, that run once for each project name.").default([]),
});

const profile = policySchema.extend({
  appliesTo: list("Directories whose sessions always get this profile, besides any that they ask for."),
});

const gateway = z.strictObject({
  toolsets: z
    .array(z.enum(["directory", "policy", "servers", "audit"]))
    .default(["directory"])
    .describe("Which of the gateway's own tools agents get."),
  toolSearch: z
    .boolean()
    .default(false)
    .describe("Lists `search_tools` and `call_tool` in place of the servers' tools."),
});

const approvals = z.strictObject({
  via: z
    .enum(["both", "inbox"])
    .default("both")
    .describe(
      "With `both`, a held call is in the inbox and its agent is asked too. `inbox` never asks the agent, for headless runs.",
    ),
});

const http = z.strictObject({
  host: text.default("127.0.0.1").describe("The address that `serve` listens on."),
  port: z.int().min(0).max(65_535).default(7733).describe("The port that `serve` listens on. 0 picks a free one."),
  allowedHosts: hostNames("`Host` headers to accept besides loopback names and the listening address.").default([]),
  allowedOrigins: list(
    "`Origin` headers to accept besides the gateway's own, such as `https://app.example.com`.",
  ).default([]),
});

const limits = z.strictObject({
  messageBytes: count
    .max(256 << 20)
    .default(64 << 20)
    .describe("The largest request or result."),
  bytesInFlight: count.default(32 << 20).describe("The room for all large requests together. More wait to be read."),
  nesting: count.max(1000).default(200).describe("The deepest nesting in a request."),
  commandBytes: count.default(256 << 10).describe("The longest shell command."),
  callsPerSession: count.default(1024).describe("The most calls that one session has running or waiting."),
  callSeconds: seconds.default(86_400).describe("The longest call, whatever its progress."),
  approvalSeconds: seconds.default(300).describe("How long a call waits for approval before it is refused."),
  sessions: count.default(100_000).describe("The most sessions."),
  idleSessionSeconds: seconds
    .default(1800)
    .describe("How long a session with no call and no open stream keeps its terminals and instances."),
});

const cluster = z.strictObject({
  redisUrl: text.describe("The Redis through which nodes share sessions, tokens, approvals and projects."),
  nodeId: text.optional().describe("This node's name."),
  nodeUrl: text.optional().describe("Where other nodes reach this one. By default, the address it listens on."),
});

export const configSchema = z.strictObject({
  $schema: z.string().optional().describe("The JSON Schema, for editors."),
  mcpServers: z
    .record(z.string(), serverSchema)
    .optional()
    .describe("The servers behind the gateway, by name. Absent means the built-in developer and memory servers."),
  workspace: workspace.prefault({}).describe("Where sessions may work."),
  policy: policySchema.prefault({}).describe("What every session may do."),
  profiles: z
    .record(text, profile)
    .optional()
    .describe("Named policies for single sessions. Each has the keys of `policy`, and can only narrow it."),
  approvals: approvals.prefault({}).describe("Who is asked about a call that a rule holds."),
  gateway: gateway.prefault({}).describe("The gateway's own tools."),
  http: http.prefault({}).describe("The HTTP listener."),
  limits: limits.prefault({}).describe("Bounds on sizes, counts and times."),
  cluster: cluster.optional().describe("Several `serve` nodes behind one load balancer."),
  stateDir: text
    .optional()
    .describe(
      "Where sessions, tokens, caches and the audit log are kept. `WORKGATE_STATE_DIR` overrides it. By default, `workgate` under `XDG_STATE_HOME` or `~/.local/state`.",
    ),
});

/** A configuration as it is written: the content of gateway.config.json, or the argument of `createGateway`. */
export type GatewayConfig = Omit<z.input<typeof configSchema>, "mcpServers"> & {
  mcpServers?: Record<string, ServerEntry> | undefined;
};
export type Settings = z.output<typeof configSchema>;
