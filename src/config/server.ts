import path from "node:path";
import { isRecord } from "../protocol/members.js";
import type { ServerConfig, Template } from "./config.js";
import { textOf } from "./expand.js";
import { Expander, type Resolution } from "./expander.js";
import { type Entry, resolveLaunch } from "./launch.js";
import { readPasted } from "./pasted.js";
import type { KeyPath, Problems } from "./problems.js";
import { type ServerFactory, serverSchema, type ServerSettings } from "./server-schema.js";
import { realSetting } from "./settings.js";
import { validate } from "./validate.js";
import { recommendedSettings } from "./well-known.js";

const KINDS = ["builtin", "command", "url", "server"] as const;
type Kind = (typeof KINDS)[number];

const DEFAULT_SCOPES = { builtin: "shared", command: "directory", url: "session", server: "session" } as const;
export const DEFAULT_TIMEOUT_SECONDS = 300;
const DEFAULT_MAX_INSTANCES = 64;
/** These may hold placeholders, which can be judged only once the scope is known. */
const TEMPLATE_KEYS = ["command", "args", "env", "cwd", "headers"];
const PLACEHOLDER_KEY = /^\$\{(root|workingDir)\}([/\\].*)?$/s;
const APPLIES_TO: readonly (readonly [keyof ServerSettings, ...Kind[]])[] = [
  ["args", "command"],
  ["env", "command"],
  ["cwd", "command"],
  ["inheritEnv", "command", "builtin"],
  ["headers", "url"],
  ["oauth", "url"],
  ["pathMap", "command", "url", "server"],
  ["roots", "command", "url", "server"],
  ["extraPaths", "command", "url", "server"],
];

export interface ResolvedServer {
  readonly server: ServerConfig;
  /** Rules for `policy.tools.deny` that the entry gave with another tool's key. */
  readonly deny: readonly string[];
}

/** Resolves one entry of `mcpServers`. It gives undefined for one that is disabled or cannot be read. */
export function resolveServer(name: string, written: unknown, resolution: Resolution): ResolvedServer | undefined {
  const { problems } = resolution;
  const at = ["mcpServers", name];
  if (!/^[^\p{Cc}\ufffd]+$/u.test(name)) problems.error(at, "a server's name must be printable text.");
  if (!isRecord(written)) return void validate(serverSchema, written ?? null, at, problems);
  const { server: create, ...rest } = written;
  const { entry: pasted, onlyTools, deniedTools } = readPasted(rest, at, problems);
  const expander = new Expander(resolution, "server");
  const expanded = Object.entries(pasted).map(([key, value]) => [
    key,
    pasted.disabled === true || TEMPLATE_KEYS.includes(key) ? value : expander.everything(value, [...at, key]),
  ]);
  const settings = validate(serverSchema, Object.fromEntries(expanded), at, problems);
  if (settings === undefined || settings.disabled) return undefined;
  if (create !== undefined && !isFactory(create)) {
    const remedy = "this must be a function that makes a new server, as in () => new McpServer(…).";
    problems.error([...at, "server"], `${remedy} Only the library can be given one.`);
    return undefined;
  }
  const kind = kindOf({ ...settings, server: create }, at, problems);
  if (kind === undefined) return undefined;

  const entry: Entry = { settings, scope: settings.scope ?? DEFAULT_SCOPES[kind], at, expander, resolution };
  checkKeysForKind(entry, kind);
  const launch: ServerConfig["launch"] = create ? { kind: "host", create } : resolveLaunch(entry);
  const pathMap = kind === "builtin" ? [] : resolvePathMap(entry);
  const { prefix = name, protocol, startTimeoutSeconds, idleSeconds, maxInstances, concurrency } = settings;
  const server: ServerConfig = {
    name,
    launch,
    unavailable: [...expander.missing].join(" ") || undefined,
    inheritEnv: settings.inheritEnv ?? [],
    // A built-in server keeps every session's terminals in one instance, which costs nothing while it waits.
    scope: kind === "builtin" ? "shared" : entry.scope,
    prefix,
    findsTransport: (kind === "url" && settings.type === undefined) || undefined,
    protocol,
    timeoutSeconds: settings.timeoutSeconds ?? (kind === "builtin" ? undefined : DEFAULT_TIMEOUT_SECONDS),
    startTimeoutSeconds,
    idleSeconds: kind === "builtin" ? Infinity : idleSeconds,
    maxInstances: maxInstances ?? DEFAULT_MAX_INSTANCES,
    maxInstancesIsPerSession: maxInstances === undefined && entry.scope === "session",
    concurrency,
    roots: settings.roots,
    pathMap,
    ...resolvePaths(entry, launch),
    commandArguments: settings.commandArguments ?? [],
    sandbox: settings.sandbox,
    pin: settings.pin,
    onlyTools,
  };
  return { server, deny: deniedTools.map((tool) => (prefix === "" ? tool : `${prefix}__${tool}`)) };
}

const isFactory = (value: unknown): value is ServerFactory => typeof value === "function";

function kindOf(settings: Partial<Record<Kind, unknown>>, at: KeyPath, problems: Problems): Kind | undefined {
  const given = KINDS.filter((key) => settings[key] !== undefined);
  if (given.length === 1) return given[0];
  const found = given.length === 0 ? "none" : given.join(" and ");
  problems.error(at, `a server has exactly one of builtin, command and url, and this has ${found}.`);
  return undefined;
}

function checkKeysForKind({ settings, scope, at, resolution: { problems } }: Entry, kind: Kind): void {
  for (const [key, ...kinds] of APPLIES_TO) {
    const value = settings[key];
    const isEmpty = !value || (typeof value === "object" && Object.keys(value).length === 0);
    if (isEmpty || kinds.includes(kind)) continue;
    const message = `this has an effect only on a server with ${kinds.join(" or ")}.`;
    // Other tools leave such keys in the entries that people paste, but no other tool has `builtin`.
    if (kind === "builtin") problems.error([...at, key], `${message} Remove it.`);
    else problems.warn([...at, key], message);
  }
  const refuse = (key: string, message: string): void => problems.error([...at, key], message);
  const typeNeeds = settings.type === "stdio" ? "command" : "url";
  if (settings.type !== undefined && kind !== typeNeeds) refuse("type", `this type goes with ${typeNeeds}. Remove it.`);
  if (settings.toolsets !== undefined && settings.builtin !== "developer") {
    refuse("toolsets", "only the developer server has toolsets. To choose among tools, use policy.tools.");
  }
  if (settings.sandbox && kind !== "command") {
    refuse("sandbox", "only a server with command runs in the sandbox. For shell commands, see policy.sandbox.");
  } else if (settings.sandbox && scope === "shared") {
    refuse("sandbox", 'a shared instance belongs to no session\'s sandbox. Set "scope": "directory" or "session".');
  }
  if (settings.roots && scope === "shared" && kind !== "builtin") {
    refuse("roots", 'one instance that all share has no roots. Set "scope": "directory" or "session".');
  }
  if (settings.inheritEnv?.some((name) => name.startsWith("WORKGATE_"))) {
    problems.warn([...at, "inheritEnv"], "WORKGATE_* is never passed on.");
  }
}

/** The official filesystem server is held to the path policy unless its entry says otherwise, and keeps its own folders. */
function resolvePaths(
  { settings, at, expander, resolution }: Entry,
  launch: ServerConfig["launch"],
): Pick<ServerConfig, "pathArguments" | "extraPaths"> {
  const isKnown = launch.kind === "stdio" && expander.missing.size === 0;
  const usual = isKnown
    ? recommendedSettings({ ...settings, command: textOf(launch.command), args: launch.args.map(textOf) })?.settings
    : undefined;
  return {
    pathArguments: settings.pathArguments ?? usual?.pathArguments ?? [],
    extraPaths: (settings.extraPaths ?? usual?.extraPaths ?? []).map((folder, index) =>
      realSetting(folder, [...at, "extraPaths", index], resolution),
    ),
  };
}

function resolvePathMap({ settings, at, expander, resolution }: Entry): ServerConfig["pathMap"] {
  const pairs = new Map<string, ServerConfig["pathMap"][number]>();
  for (const [written, seen] of Object.entries(settings.pathMap ?? {})) {
    const key = [...at, "pathMap", written];
    const [placeholder, below = ""] = PLACEHOLDER_KEY.exec(written)?.slice(1) ?? [];
    const host: string | Template =
      placeholder === "root" || placeholder === "workingDir"
        ? [{ placeholder }, expander.text(below, key)]
        : realSetting(expander.text(written, key), key, resolution);
    const spelling = typeof host === "string" ? host : path.join(textOf(host), ".");
    if (pairs.has(spelling)) resolution.problems.error(key, "another key here names the same directory.");
    if (!path.win32.isAbsolute(seen) && expander.missing.size === 0) {
      resolution.problems.error(key, "the path that the server sees must be absolute.");
    }
    pairs.set(spelling, [host, seen.replace(/(?<=[^:/\\])[/\\]+$/, "")]);
  }
  return [...pairs].sort(([a], [b]) => b.length - a.length).map(([, pair]) => pair);
}

/** No two servers' prefixes may overlap, or a rule such as `a__*` would cover both. Several may have no prefix. */
export function checkPrefixes(servers: readonly ServerConfig[], problems: Problems): void {
  const prefixed = servers.filter(({ prefix }) => prefix !== "");
  const covers = (a: ServerConfig, b: ServerConfig): boolean => `${b.prefix}__`.startsWith(`${a.prefix}__`);
  prefixed.forEach((server, index) => {
    const other = prefixed.slice(0, index).find((earlier) => covers(earlier, server) || covers(server, earlier));
    if (other === undefined) return;
    const message = `its tools' names could be taken for those of "${other.name}". Give one of them another "prefix".`;
    problems.error(["mcpServers", server.name, "prefix"], message);
  });
}
