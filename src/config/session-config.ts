// A session's own `policy` and `mcpServers`, which are written as in a configuration. Relative paths start at its root.
import { Failure, UsageError } from "../errors.js";
import type { PolicySettings } from "../policy/policy.js";
import { isRecord } from "../protocol/members.js";
import type { Config, ServerConfig } from "./config.js";
import { expand, textOf } from "./expand.js";
import { resolveConfig } from "./load.js";
import { Problems } from "./problems.js";
import { checkPrefixes } from "./server.js";

const MAX_SERVERS = 32;

type Entries = Readonly<Record<string, unknown>>;

export function resolveSessionPolicy(policy: unknown, root: string): PolicySettings {
  return resolved({ mcpServers: {}, policy }, root).policy;
}

/** The servers, with the secrets in their entries. Each is read alone, since a parent may gain a prefix that its child has. */
export function resolveSessionServers(mcpServers: Entries, root: string): Pick<Config, "servers" | "secrets"> {
  const all = Object.entries(mcpServers).map(([name, entry]) => resolved({ mcpServers: { [name]: entry } }, root));
  // The logins on this machine are the owner's, and no session's server may use one.
  const withoutLogin = (server: ServerConfig): ServerConfig =>
    "oauth" in server.launch ? { ...server, launch: { ...server.launch, oauth: false } } : server;
  return {
    servers: all.flatMap(({ servers }) => servers.map(withoutLogin)),
    secrets: all.flatMap(({ secrets }) => secrets),
  };
}

/** What a session's server is given in `env` or `headers`. Any of it may be a secret, whatever its name. */
export function valuesGivenTo({ launch }: ServerConfig): string[] {
  const templates = "headers" in launch ? launch.headers : "env" in launch ? launch.env : {};
  return Object.values(templates).map(textOf);
}

/** Throws a failure that names the field, unless a session of this gateway can have these servers beside those it inherits. */
export function checkSessionServers(mcpServers: Entries, inherited: Entries, root: string, config: Config): void {
  const refuse = (at: string, why: string): never => {
    throw new Failure("invalid_arguments", `mcpServers${at}: ${why}`);
  };
  if (Object.keys(mcpServers).length > MAX_SERVERS) refuse("", `a session can have ${MAX_SERVERS} servers of its own.`);
  for (const [name, entry] of Object.entries(mcpServers)) {
    const unfit = ["server", "pin", "oauth"].find((key) => isRecord(entry) && entry[key]);
    if (unfit) refuse(`.${name}.${unfit}`, "only a server in the gateway's configuration can have this.");
    if (config.servers.some((server) => server.name === name))
      refuse(`.${name}`, "the gateway has a server of this name. Choose another.");
  }
  const { servers, policy } = resolved({ mcpServers }, root);
  if (policy.tools?.deny?.length) refuse("", "put the tools to leave out in the session's policy.tools.deny.");
  for (const { name, unavailable } of servers) if (unavailable !== undefined) refuse(`.${name}`, unavailable);
  const problems = new Problems(undefined);
  const kept = resolveSessionServers(inherited, root).servers.filter(({ name }) => !Object.hasOwn(mcpServers, name));
  checkPrefixes([...config.servers, ...kept, ...servers], problems);
  if (problems.any) throw new Failure("invalid_arguments", problems.texts.join(" "));
}

/** A host may pass on a customer's text, which must not draw the gateway's own variables into a header or a command. */
function resolved(input: object, baseDir: string): Config {
  for (const [field, value] of Object.entries(input)) {
    const [name] = textsIn(value).flatMap((text) => [...expand(text).variables.keys()]);
    if (name === undefined) continue;
    const remedy = "Give its value, use ${session:NAME}, or write $${ to keep it as text.";
    throw new Failure("invalid_arguments", `${field}: a session cannot use the gateway's variable ${name}. ${remedy}`);
  }
  try {
    return resolveConfig(input, { baseDir });
  } catch (error) {
    throw error instanceof UsageError ? new Failure("invalid_arguments", error.message) : error;
  }
}

function textsIn(value: unknown): string[] {
  if (typeof value === "string") return [value];
  return typeof value === "object" && value !== null ? Object.entries(value).flat().flatMap(textsIn) : [];
}
