// The descriptions here become gateway.schema.json and docs/configuration-reference.md.
import { z } from "zod";
import { serverSchema } from "./server-schema.js";
import { count, flag, type List, list, names, seconds, text } from "./value-schemas.js";

const rules = (what: string, allow: string): z.ZodObject<Record<"allow" | "deny" | "ask", List>, z.core.$strict> =>
  z.strictObject({
    allow: names(`${allow} Absent means no restriction; empty means that nothing is allowed.`),
    deny: names(`${what} that are refused. Deny beats ask.`),
    ask: names(`${what} that wait for a person's approval. Ask beats allow.`),
  });

const hostNames = (description: string): List =>
  z
    .array(text.regex(/^[^/\s]+$/, "give only the host's name, such as example.com, with no scheme or path."))
    .optional()
    .describe(description);

const policySchema = z.strictObject({
  tools: rules("Tools", "The only tools that are listed and can be called.")
    .optional()
    .describe("Rules over tool names. Each is a glob (`*`, `?`) over `PREFIX__name`."),
  commands: rules("Commands", "The only commands that may run.")
    .optional()
    .describe("Rules over shell commands. Each is a command's leading words, each word a glob: `npm run *`."),
  paths: z
    .strictObject({
      readable: list("Directories beyond the root that may be read."),
      writable: list("Directories beyond the root that may be read and written."),
    })
    .optional()
    .describe("Grants beyond a session's root. Absent means none."),
  exclude: z
    .strictObject({
      patterns: list(
        "Gitignore patterns. A list in `policy` replaces the default: `.env` and `.env.*`, less `.env.example`, `.env.sample` and `.env.template`.",
      ),
      paths: list("Literal paths, counted from the root and from each repository's top."),
      secrets: list("Gitignore patterns that are also masked inside the sandbox, so that no program reads them."),
    })
    .optional()
    .describe("Files that file tools and literal command arguments cannot reach."),
  readOnly: flag(
    "No writing tools, and of other servers only tools with `readOnlyHint`. Commands run on a read-only root, and not at all without a sandbox. Off by default.",
  ),
  hosts: hostNames("Hosts that `http_request` may reach. Absent means none."),
  sandbox: z
    .enum(["auto", "required", "off"])
    .optional()
    .describe("Whether commands run in bubblewrap. `auto`, the default, uses it where it works."),
  network: flag("`false` cuts commands off from the network. Without a sandbox they then do not run. On by default."),
  sshAgent: flag("Passes the SSH agent's socket into the sandbox, for `git push`. Off by default."),
});

const workspace = z.strictObject({
  allowedPaths: list(
    "Every session's directory must lie in one of these, and the model may move anywhere in them. Absent means no restriction on the reported directory, and no move out of it; empty means that nothing is allowed.",
  ),
  lockRoot: z.boolean().default(false).describe("Keeps a session in its first root, even within `allowedPaths`."),
  defaultDir: text.optional().describe("The directory of a session whose agent reports none."),
  projectCommands: list("Scaffolding commands, such as `cargo new`, that run once for each project name."),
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

const http = z.strictObject({
  host: text.default("127.0.0.1").describe("The address that `serve` listens on."),
  port: z.int().min(0).max(65_535).default(7733).describe("The port that `serve` listens on. 0 picks a free one."),
  allowedHosts: hostNames("`Host` headers to accept besides loopback names and the listening address."),
  allowedOrigins: list("`Origin` headers to accept besides the gateway's own, such as `https://app.example.com`."),
});

const limits = z.strictObject({
  messageBytes: count
    .max(256 << 20)
    .default(64 << 20)
    .describe("The largest request or result."),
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
    .describe("The servers behind the gateway, by name. Absent means the bundled developer and memory servers."),
  workspace: workspace.prefault({}).describe("Where sessions may work."),
  policy: policySchema.prefault({}).describe("What every session may do."),
  profiles: z
    .record(text, policySchema)
    .optional()
    .describe("Named policies for single sessions. Each has the keys of `policy`, and can only narrow it."),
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
export type GatewayConfig = z.input<typeof configSchema>;
export type Settings = z.output<typeof configSchema>;
