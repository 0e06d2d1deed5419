import type { ServerConfig, StdioLaunch } from "../config/config.js";
import { matchesGlob } from "../policy/glob.js";
import { fill, mappedPath, type Placement } from "./placement.js";

/** In upper case: Windows ignores case in these names, and proxy variables come in both. */
const BASE = [
  "PATH HOME USER LOGNAME SHELL TERM LANG LC_* TZ TMPDIR",
  "HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY NODE_USE_ENV_PROXY",
  "SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS NODE_USE_SYSTEM_CA REQUESTS_CA_BUNDLE CURL_CA_BUNDLE",
  "SYSTEMROOT SYSTEMDRIVE WINDIR COMSPEC PATHEXT TEMP TMP USERNAME USERPROFILE HOMEDRIVE",
  "HOMEPATH APPDATA LOCALAPPDATA PROGRAMDATA PROGRAMFILES PROGRAMFILES(X86) PROCESSOR_ARCHITECTURE",
].flatMap((names) => names.split(" "));

/** These name the gateway's own session or directory, which need not be the instance's. */
const NEVER_INHERITED = [
  "WORKGATE_*",
  "GOOSE_WORKING_DIR",
  "AGENT_SESSION_ID",
  "MCP_WORKSPACE",
  "CLAUDE_PROJECT_DIR",
  "PWD",
  "OLDPWD",
];

/** A shared instance has no placement. */
export function environmentOf(
  server: ServerConfig,
  launch: StdioLaunch,
  placement: Placement | undefined,
): NodeJS.ProcessEnv {
  const own = server.scope === "session" ? placement : undefined;
  const env: NodeJS.ProcessEnv = {};
  for (const [name, value] of Object.entries(own?.environment ?? process.env)) {
    const among = (patterns: readonly string[]): boolean =>
      patterns.some((pattern) => matchesGlob(pattern, name.toUpperCase()));
    if (!among(NEVER_INHERITED) && (among(BASE) || server.inheritEnv.some((pattern) => matchesGlob(pattern, name))))
      env[name] = value;
  }
  for (const [name, template] of Object.entries(launch.env)) env[name] = fill(template, placement);
  if (placement?.workingDir !== undefined) env.GOOSE_WORKING_DIR = mappedPath(server, placement.workingDir);
  if (own) env.AGENT_SESSION_ID = own.sessionId;
  return env;
}
