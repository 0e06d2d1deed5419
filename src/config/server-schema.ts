import { z } from "zod";
import { count, flag, list, names, seconds, text } from "./value-schemas.js";

const scalar = z.union([z.string(), z.number(), z.boolean()]);

const oauth = z.strictObject({
  clientId: text.optional().describe("The id of a client that is already registered."),
  clientSecret: text.optional().describe("That client's secret."),
  clientMetadataUrl: text.optional().describe("The URL of a client ID metadata document."),
  scopes: list("The scopes to ask for."),
  callbackPort: z.int().min(1).max(65_535).optional().describe("The loopback port that `workgate login` listens on."),
});

export const serverSchema = z.strictObject({
  builtin: z.enum(["developer", "memory"]).optional().describe("A bundled server, run in the gateway's process."),
  toolsets: z
    .array(z.enum(["commands", "files", "review", "binary", "processes", "http"]))
    .optional()
    .describe("The developer server's toolsets. By default, `commands` and `files`."),
  command: text
    .optional()
    .describe(
      "The program of a stdio server, started without a shell. `${workingDir}`, `${root}` and `${sessionId}` expand here and in `args`, `env` and `cwd`.",
    ),
  args: z.array(scalar).optional().describe("The program's arguments."),
  env: z
    .record(z.string(), z.union([...scalar.options, z.null()]))
    .optional()
    .describe("The program's variables. In `session` scope, `${session:NAME}` is a value that the host gave."),
  cwd: text.optional().describe("The directory that the program starts in, whatever its scope."),
  inheritEnv: names(
    "Names or globs of the gateway's variables to pass on, beyond PATH, HOME, the locale and the like. `WORKGATE_*` never passes.",
  ),
  url: text.optional().describe("The address of a remote server."),
  headers: z
    .record(z.string(), scalar)
    .optional()
    .describe("Headers for every request. In `session` scope, `${session:NAME}` is a value that the host gave."),
  type: z
    .enum(["stdio", "http", "streamable-http", "sse"])
    .optional()
    .describe("`sse` for a remote server on the old HTTP+SSE transport. The others follow from `command` or `url`."),
  oauth: z
    .union([z.boolean(), oauth])
    .optional()
    .describe("OAuth is used when a remote server asks for it. `false` turns it off."),
  scope: z
    .enum(["shared", "directory", "session"])
    .optional()
    .describe(
      "One instance for all, for each directory, or for each session. By default `shared` for `builtin`, `directory` for `command` and `session` for `url`.",
    ),
  prefix: z
    .string()
    .optional()
    .describe(
      'Tools and prompts are exposed as `PREFIX__name`. By default, the server\'s name. `""` leaves names alone.',
    ),
  protocol: z
    .enum(["auto", "legacy", "modern"])
    .default("auto")
    .describe("The server's MCP era: `legacy` is 2024-11-05 to 2025-11-25, and `modern` is 2026-07-28."),
  timeoutSeconds: seconds
    .optional()
    .describe(
      "How long a call may go without a reply or progress. By default 300; a bundled tool has its own timeout.",
    ),
  startTimeoutSeconds: seconds.default(60).describe("How long an instance may take to start."),
  idleSeconds: seconds.default(600).describe("How long an unused instance keeps running."),
  maxInstances: count.default(64).describe("The most instances. Past it, the one that has been idle longest stops."),
  concurrency: count.default(256).describe("The most calls in flight on one instance. Past it, sessions take turns."),
  pathMap: z
    .record(text, text)
    .optional()
    .describe(
      "Maps a path prefix on this machine to the one that the server sees, in `_meta`, roots and `GOOSE_WORKING_DIR`.",
    ),
  pathArguments: names("Names of tool arguments that hold local paths, which are held to the path policy."),
  commandArguments: names("Names of tool arguments that hold shell commands, which are held to the command rules."),
  sandbox: z
    .boolean()
    .default(false)
    .describe("Runs a `directory` or `session` instance in the session's sandbox, or not at all."),
  pin: z
    .boolean()
    .default(false)
    .describe("Withholds a tool whose definition differs from the first one seen, until `workgate pin`."),
  disabled: flag("Leaves the server out."),
});

export type ServerEntry = z.input<typeof serverSchema>;
export type ServerSettings = z.output<typeof serverSchema>;
