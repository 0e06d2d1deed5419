import { z } from "zod";
import { count, flag, list, names, seconds, text } from "../value-schemas.js";

const scalar = z.union([z.string(), z.number(), z.boolean()]);

const isLoopbackUrl = (url: string): boolean =>
  /^http:\/\/(localhost|127\.0\.0\.1|\[::1\])(:\d+)?([/?][^#]*)?$/.test(url) && URL.canParse(url);

const oauth = z.strictObject({
  clientId: text.optional().describe("The id of a client that is already registered."),
  clientSecret: text.optional().describe("That client's secret."),
  clientMetadataUrl: text.optional().describe("The URL of a client ID metadata document."),
  scopes: list("The scopes to ask for."),
  callbackPort: z.int().min(1).max(65_535).optional().describe("The loopback port that `workgate login` listens on."),
  redirectUri: text
    .refine(isLoopbackUrl, "this must be an http:// URL on localhost, 127.0.0.1 or [::1], without a fragment.")
    .optional()
    .describe("The redirect URI that the client is registered with. By default, `http://127.0.0.1:PORT/callback`."),
  issuer: text
    .optional()
    .describe("The issuer to accept in the authorization server's metadata, where that is not its own address."),
  assumePkce: flag(
    "Logs in although the authorization server does not say that it supports PKCE, which is still used.",
  ),
});

export const serverSchema = z.strictObject({
  builtin: z.enum(["developer", "memory"]).optional().describe("A built-in server, run in the gateway's process."),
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
    "Names or globs of the gateway's variables to pass on, beyond PATH, HOME, the locale and the like. `!NAME` or `!GLOB` is an exception to the globs. `WORKGATE_*` never passes.",
  ),
  url: text.optional().describe("The address of a remote server."),
  headers: z
    .record(z.string(), scalar)
    .optional()
    .describe("Headers for every request. In `session` scope, `${session:NAME}` is a value that the host gave."),
  type: z
    .enum(["stdio", "http", "streamable-http", "sse"])
    .optional()
    .describe(
      "The transport. By default `stdio` for `command`; for `url`, Streamable HTTP is tried and then the old HTTP+SSE.",
    ),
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
  includeTools: names("The only tools of this server to offer, by its own names. By default, all."),
  protocol: z
    .enum(["auto", "legacy", "modern"])
    .default("auto")
    .describe("The server's MCP era: `legacy` is 2024-11-05 to 2025-11-25, and `modern` is 2026-07-28."),
  timeoutSeconds: seconds
    .optional()
    .describe(
      "How long a call may go without a reply or progress. By default 300; a built-in tool has its own timeout.",
    ),
  startTimeoutSeconds: seconds.default(60).describe("How long an instance may take to start."),
  idleSeconds: seconds.default(600).describe("How long an unused instance keeps running."),
  maxInstances: count
    .optional()
    .describe(
      "The most instances. Past it, the one that has been idle longest stops. By default 64, which in `session` scope counts for each session by itself.",
    ),
  concurrency: count.default(256).describe("The most calls in flight on one instance. Past it, sessions take turns."),
  roots: z
    .boolean()
    .optional()
    .describe(
      "Whether the server is told the session's directories as its roots. By default it is, unless it is known to drop the folders in its arguments for them.",
    ),
  pathMap: z
    .record(text, text)
    .optional()
    .describe(
      "Maps a path prefix on this machine to the one that the server sees, in `_meta`, roots, `GOOSE_WORKING_DIR` and `pathArguments`. A key may begin with `${root}` or `${workingDir}`.",
    ),
  pathArguments: names("Names of tool arguments that hold local paths, which are held to the path policy."),
  extraPaths: names(
    "Folders outside the root that this server's `pathArguments` may also name, for a session that is not pinned.",
  ),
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

/** An `McpServer` or `Server` of either generation of the SDK. */
interface SdkServer {
  connect(transport: object): Promise<void>;
}

/** Makes a new server each time that it is called. */
export type ServerFactory = () => SdkServer | Promise<SdkServer>;

/** Only the library can give `server`, so the schema of files does not have it. */
export type ServerEntry = z.input<typeof serverSchema> & { server?: ServerFactory };
export type ServerSettings = z.output<typeof serverSchema>;
