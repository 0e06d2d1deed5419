import path from "node:path";
import { isRecord } from "../protocol/members.js";
import type { Config } from "./config.js";
import { Expander, type Resolution } from "./expander.js";
import { parseJsonc } from "./jsonc.js";
import { configPlace, locateConfig, unusedConfigWarning } from "./locate.js";
import { type KeyPath, Problems } from "./problems.js";
import { readSavedText } from "./saved-text.js";
import { configSchema } from "./schema.js";
import { checkPrefixes, resolveServer } from "./server.js";
import { resolveSettings } from "./settings.js";
import { validate } from "./validate.js";

export const BUILTIN_SERVERS = { developer: { builtin: "developer" }, memory: { builtin: "memory" } } as const;

/** Finds, reads and validates the user's configuration. A `UsageError` names all that is wrong with it. */
export function loadConfig(flag: string | undefined): Config {
  const file = locateConfig(flag);
  const config =
    file === undefined
      ? resolveConfig({}, { baseDir: path.dirname(configPlace(flag).file) })
      : parseConfig(readSavedText(file), file);
  const unused = unusedConfigWarning(flag, file);
  return unused === undefined ? config : { ...config, warnings: [...config.warnings, unused] };
}

/** Validates the text of a configuration file. */
export function parseConfig(text: string, file: string): Config {
  const document = parseJsonc(text, file);
  if (!document.wellFormed) throw document.problems.toError();
  const config = resolve(document.value, path.dirname(file), document.problems);
  const order = document.keysOf(["mcpServers"]);
  return { ...config, file, servers: config.servers.toSorted((a, b) => order.indexOf(a.name) - order.indexOf(b.name)) };
}

/** Validates a configuration that a program gave as an object. Its relative paths start at `baseDir`. */
export function resolveConfig(input: unknown, { baseDir }: { baseDir: string }): Config {
  return resolve(input, path.resolve(baseDir), new Problems(undefined));
}

function resolve(input: unknown, baseDir: string, problems: Problems): Config {
  if (!isRecord(input)) {
    problems.error([], "a configuration is one object in { }.");
    throw problems.toError();
  }
  refusePrototypeKeys(input, [], problems);
  const resolution: Resolution = { baseDir, problems, variables: new Set(), secrets: [] };
  const { mcpServers = BUILTIN_SERVERS, $schema: _forEditors, ...own } = input;

  // Each server is validated on its own, so that a fault in one part hides none in another.
  const expanded = new Expander(resolution, "gateway").everything(own, []);
  const validated = validate(configSchema, expanded, [], problems);
  const settings = validated && resolveSettings(validated, resolution);
  if (!isRecord(mcpServers)) validate(configSchema, { mcpServers }, [], problems);
  const entries = Object.entries(isRecord(mcpServers) ? mcpServers : {});
  const resolved = entries.flatMap(([name, entry]) => resolveServer(name, entry, resolution) ?? []);
  const servers = resolved.map(({ server }) => server);
  checkPrefixes(servers, problems);
  if (settings === undefined || problems.any) throw problems.toError();

  const { policy } = settings;
  const deny = resolved.flatMap((entry) => entry.deny);
  const tools = { ...policy.tools, deny: [...(policy.tools?.deny ?? []), ...deny] };
  return {
    ...settings,
    file: undefined,
    servers,
    policy: deny.length > 0 ? { ...policy, tools } : policy,
    secrets: [...new Set(resolution.secrets)],
    variables: [...resolution.variables].sort(),
    warnings: problems.warnings,
  };
}

/** zod would silently drop a key named `__proto__`. */
function refusePrototypeKeys(value: unknown, at: KeyPath, problems: Problems): void {
  if (typeof value !== "object" || value === null) return;
  for (const [key, member] of Object.entries(value)) {
    if (key === "__proto__") problems.error([...at, key], "this name cannot be used.");
    else refusePrototypeKeys(member, [...at, key], problems);
  }
}
