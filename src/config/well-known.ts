// The servers that need more than the defaults, and how to recognise each.
import type { ServerEntry } from "./server-schema.js";

interface WellKnownServer {
  /** Its package and its programs, as a command line names them. */
  readonly names: readonly string[];
  /** Its container image. Paths in a container are not this machine's, so such an entry is given no settings. */
  readonly image?: string;
  readonly pathArguments?: readonly string[];
  /** The `serverInfo.name` of a server that would replace the folders in its arguments with a client's roots. */
  readonly dropsFoldersForRoots?: string;
  /** Present for a browser. With one of these options or variables, the user has chosen a profile or a running browser. */
  readonly browserChoices?: RegExp;
}

const WELL_KNOWN_SERVERS: readonly WellKnownServer[] = [
  {
    names: ["@modelcontextprotocol/server-filesystem", "mcp-server-filesystem"],
    image: "mcp/filesystem",
    pathArguments: ["path", "paths", "source", "destination"],
    dropsFoldersForRoots: "secure-filesystem-server",
  },
  {
    names: ["@playwright/mcp", "playwright-mcp", "mcp-server-playwright"],
    browserChoices: /^(--|PLAYWRIGHT_MCP_)(user.data.dir|(cdp.)?endpoint|extension|config)(=|$)/i,
  },
  {
    names: ["chrome-devtools-mcp"],
    browserChoices: /^(--(user-?data-?dir|browser-?url|ws-?endpoint|auto-?connect|config)|-u|-w)(=|$)/i,
  },
];

type CommandEntry = Pick<ServerEntry, "command" | "args" | "env" | "scope" | "pathArguments" | "extraPaths">;

interface Recommendation {
  /** The keys to set in the entry. */
  readonly settings: Pick<ServerEntry, "args" | "scope" | "pathArguments" | "extraPaths">;
  /** A sentence that tells the user what they change. */
  readonly note: string;
}

/** What an entry of a well-known server lacks. Whatever the entry already says is left as it is. */
export function recommendedSettings(entry: CommandEntry): Recommendation | undefined {
  const words = [entry.command ?? "", ...(entry.args ?? []).map(String)];
  const server = WELL_KNOWN_SERVERS.find((known) => words.some((word) => isNameOf(known, word)));
  if (!server) return undefined;
  const own = argumentsOf(server, words);
  if (server.pathArguments && entry.pathArguments === undefined) {
    const extraPaths = own.filter((word) => /^([/~]|[a-z]:[\\/]|\$\{(?!workingDir|root|sessionId))/i.test(word));
    return {
      settings: { pathArguments: [...server.pathArguments], ...(extraPaths.length > 0 && { extraPaths }) },
      note: "Its paths are now held to the policy, so it no longer reads excluded files such as .env.",
    };
  }
  if (!server.browserChoices || entry.scope !== undefined) return undefined;
  // One profile cannot be opened twice, and a running browser is the same one for every instance.
  if ([...own, ...Object.keys(entry.env ?? {})].some((word) => server.browserChoices?.test(word))) return undefined;
  const isDecided = own.some((word) => /^--(no-)?isolated(=|$)/.test(word));
  return {
    settings: { scope: "session", ...(!isDecided && { args: [...(entry.args ?? []), "--isolated"] }) },
    note: "Each session now gets a browser of its own, whose profile and logins are not kept.",
  };
}

/**
 * The default of the setting `roots`, for a server that has given its name. One that would drop its folders for roots
 * gets them only where its command line shows that it has none, since a wrapper may add folders that we cannot see.
 */
export function getsRootsByDefault(serverName: unknown, commandLine: readonly string[]): boolean {
  const server = WELL_KNOWN_SERVERS.find(({ dropsFoldersForRoots: name }) => name && name === serverName);
  if (!server) return true;
  const words = commandLine.flatMap((word) => word.trim().split(/\s+/));
  const isScript =
    commandLine.length === 2 && /\.[cm]?js$/.test(commandLine[1] ?? "") && /node(\.exe)?$/.test(commandLine[0] ?? "");
  if (isScript || words.at(-1)?.split(":")[0] === server.image) return true;
  return words.some((word) => isNameOf(server, word)) && argumentsOf(server, words).length === 0;
}

/** The words after the one that names the server. `npx -p PACKAGE PROGRAM` names it twice. */
function argumentsOf(server: WellKnownServer, words: readonly string[]): string[] {
  const rest = words.slice(words.findIndex((word) => isNameOf(server, word)) + 1);
  return rest.filter((word) => word !== "--" && !server.names.includes(word));
}

/** A name may carry a version, or be part of the path of an installed program. A shell's command line is not one word. */
function isNameOf({ names }: WellKnownServer, word: string): boolean {
  const bare = word.replaceAll("\\", "/").replace(/^(npm:|--package=)|(?<=[^/])@[^/\s]*$|\.(cmd|exe)$/g, "");
  return names.some((name) => bare === name || bare.endsWith(`/${name}`) || bare.includes(`node_modules/${name}/`));
}
