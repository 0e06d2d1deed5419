// Which of an agent's or the gateway's variables a server inherits.
import type { ServerConfig } from "../config/config.js";
import { digestOf } from "../digest.js";
import { foldersOnPath } from "../platform/programs.js";
import { matchesGlob } from "../policy/glob.js";
import { realPathOrSame } from "../platform/real-path.js";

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

/** These differ from one window to the next, and say nothing about the project. */
const OF_THE_WINDOW = ["TERM", "SHELL", "LANG", "LC_*", "TMPDIR"];

type Environment = Readonly<NodeJS.ProcessEnv>;

const keys = new WeakMap<Environment, WeakMap<ServerConfig, string>>();

/** Whether every program gets this variable. */
export function isBaseVariable(name: string): boolean {
  return isAmong(BASE, name);
}

export function inheritedBy({ inheritEnv }: ServerConfig, source: Environment): NodeJS.ProcessEnv {
  const passes = (name: string): boolean =>
    !isAmong(NEVER_INHERITED, name) &&
    (isBaseVariable(name) || inheritEnv.some((pattern) => matchesGlob(pattern, name)));
  return Object.fromEntries(Object.entries(source).filter(([name]) => passes(name)));
}

/** Equal for two agents exactly when one instance can serve both, since it would inherit the same from either. */
export function environmentKey(server: ServerConfig, source: Environment): string {
  const known = keys.get(source)?.get(server);
  if (known !== undefined) return known;
  // Some version managers put a link of each shell's own on the PATH, and all of those lead to one folder.
  const env = { ...inheritedBy(server, source), PATH: foldersOnPath(source).map(realPathOrSame) };
  const entries = Object.entries(env).filter(([name]) => !isAmong(OF_THE_WINDOW, name));
  const key = digestOf(entries.sort(([a], [b]) => (a < b ? -1 : 1)));
  keys.set(source, (keys.get(source) ?? new WeakMap<ServerConfig, string>()).set(server, key));
  return key;
}

function isAmong(patterns: readonly string[], name: string): boolean {
  return patterns.some((pattern) => matchesGlob(pattern, name.toUpperCase()));
}
