import type { Agent } from "../agents/agent.js";
import { rulesFor } from "../agents/import/draft.js";
import type { ServerDraft } from "../agents/import/server-draft.js";
import { BUILTIN_SERVERS, parseConfig } from "../config/load.js";
import { listsVariable } from "../config/inherit-env.js";
import { readPasted } from "../config/pasted.js";
import { Problems } from "../config/problems.js";
import type { ServerEntry } from "../config/server-schema.js";
import { recommendedSettings } from "../config/well-known.js";
import { UsageError } from "../errors.js";
import { trackedAmong } from "../git/tracked.js";
import { isRecord } from "../protocol/members.js";
import type { AgentFiles } from "./entry.js";
import type { Journal } from "./journal.js";
import type { SettingsFile } from "./settings-file.js";
import { secretsInValue } from "./transaction.js";
import { isSameValue } from "./values.js";

/** Two entries that agree in these are one server. */
const DEFINITION = ["builtin", "command", "args", "env", "cwd", "url", "headers"];
/** An agent's server would sign in as another client without these. Its redirect differs from agent to agent. */
const OAUTH_CLIENT = ["clientId", "clientSecret", "scopes"];
const SERVERS = ["mcpServers"];

type Entry = Record<string, unknown>;

export interface Move {
  readonly moved: ServerDraft[];
  readonly left: { readonly sourceName: string; readonly reason: string }[];
  readonly notes: string[];
}

/** Gives workgate's configuration those of an agent's servers that it lacks. */
export async function moveServers(agent: Agent, { draft, files }: AgentFiles, config: SettingsFile): Promise<Move> {
  const move: Move = { moved: [], left: [...draft.leftOut], notes: [] };
  if (config.get(SERVERS) === undefined) config.set(SERVERS, BUILTIN_SERVERS);

  for (const server of draft.servers) {
    const { sourceName, entry } = server;
    if (entry.builtin && entry.disabled) continue;
    if (!config.stats && !entry.builtin && !server.reasonToStay) makeRoomFor(server.name, config, move);
    const name = (entry.builtin && nameOfBuiltin(entry.builtin, config)) || server.name;
    const existing = entryOf(name, config);
    const clash = existing && clashOf(server, existing);
    const reason = server.reasonToStay ?? ((entry.disabled || entry.builtin) && clash && `workgate's ${name} ${clash}`);
    if (reason) {
      move.left.push({ sourceName, reason: `${reason}.` });
      continue;
    }
    if (clash) {
      throw new UsageError(
        `${agent.title} has a server named ${sourceName}, and the ${name} in ${config.path} ${clash}. Rename one of them, or make them the same, and run this again. Nothing was changed.`,
      );
    }
    if (entry.command && agent.inheritEnv) entry.inheritEnv = [...agent.inheritEnv, ...(entry.inheritEnv ?? [])];
    if (!existing) await add(server, filesDefining(server, files), config);
    else if (entry.disabled && !existing.disabled)
      move.notes.push(`${sourceName} was off in ${agent.title}, and is on in workgate.`);
    else mergeInto(server, name, config);
    // One that is off needs its rules for when it is turned on, but must not narrow one that other agents use.
    if (!entry.disabled || !existing || existing.disabled) restrict(server, name, config, move);
    move.moved.push(server);
  }
  return move;
}

/** Takes servers out of the agent's files. Goose's own extensions stay, and are turned off instead. */
export function removeServers(servers: readonly ServerDraft[], files: AgentFiles["files"], journal: Journal): void {
  // Last first, since a YAML alias must go before its anchor does.
  for (const server of servers.toReversed().filter(({ entry }) => !entry.builtin)) {
    for (const { path: file } of filesDefining(server, files))
      journal.apply({ file, path: server.fields.path, value: undefined });
  }
}

function filesDefining({ fields }: ServerDraft, files: AgentFiles["files"]): SettingsFile[] {
  return files.filter((file) => file.get(fields.path) !== undefined);
}

/** An entry of the configuration, with other tools' keys translated to workgate's. */
function entryOf(name: string, config: SettingsFile): (Entry & { onlyTools: string[] | undefined }) | undefined {
  const written = config.get([...SERVERS, name]);
  if (!isRecord(written)) return undefined;
  const { entry, onlyTools } = readPasted(written, [], new Problems(undefined));
  return { ...entry, onlyTools };
}

function nameOfBuiltin(builtin: string, config: SettingsFile): string | undefined {
  return Object.keys(config.get(SERVERS) as Entry).find((name) => entryOf(name, config)?.builtin === builtin);
}

/** Many users have a server named memory. In a new configuration nothing refers to the built-in one yet, so that one is renamed. */
function makeRoomFor(name: string, config: SettingsFile, move: Move): void {
  const builtin = config.get([...SERVERS, name]);
  if (!isRecord(builtin) || builtin.builtin === undefined) return;
  config.set([...SERVERS, `builtin-${name}`], builtin);
  config.remove([...SERVERS, name]);
  move.notes.push(`The built-in ${name} server is named builtin-${name}, since you have one of that name.`);
}

/** Says how the configuration's entry conflicts with the agent's. No value is quoted, since it may be a credential. */
function clashOf({ entry }: ServerDraft, existing: Entry): string | undefined {
  const completed: Entry = { ...existing, ...recommendedSettings(existing)?.settings };
  const differences = (other: Entry): string[] =>
    DEFINITION.filter((key) => !isSameValue((entry as Entry)[key], other[key]));
  const keys = differences(existing);
  if (keys.length > 0 && differences(completed).length > 0) return `differs from it in ${keys.join(", ")}`;
  const [wanted, had] = [entry.oauth, existing.oauth].map((oauth): Entry => (isRecord(oauth) ? oauth : {}));
  if (OAUTH_CLIENT.some((key) => wanted?.[key] !== undefined && !isSameValue(wanted[key], had?.[key])))
    return "differs from it in oauth";
  return existing.disabled && !entry.disabled ? "is disabled" : undefined;
}

async function add(server: ServerDraft, holders: readonly SettingsFile[], config: SettingsFile): Promise<void> {
  const { written, fields } = server;
  const tracked = await trackedAmong([config, ...holders].map(({ realPath }) => realPath));
  if (secretsInValue(written).length > 0 && tracked.has(config.realPath) && tracked.size === 1) {
    throw new UsageError(
      `${server.sourceName} holds a credential, and git tracks ${config.path}. Put the credential into a variable first, or name another file with --config. Nothing was changed.`,
    );
  }
  const comments = holders.flatMap((file) => file.excerpt(fields.path).comments.map((comment) => comment.trim()));
  config.set([...SERVERS, server.name], written, { comments });
  // Any entry may hold a credential that is not recognised as one.
  config.becomesPrivate ||= !written.builtin;
}

/** A server that two agents had keeps the longer timeouts and every variable that either passed on. */
function mergeInto({ entry }: ServerDraft, name: string, config: SettingsFile): void {
  const at = [...SERVERS, name];
  const current = parseConfig(config.text, config.path).servers.find((server) => server.name === name);
  for (const key of ["timeoutSeconds", "startTimeoutSeconds"] as const) {
    if ((entry[key] ?? 0) > (current?.[key] ?? Infinity)) config.set([...at, key], entry[key]);
  }
  const advice = recommendedSettings(entryOf(name, config) as ServerEntry);
  for (const [key, value] of Object.entries(advice?.settings ?? {})) config.set([...at, key], value);
  const lists = [current?.inheritEnv ?? [], entry.inheritEnv ?? []];
  const isLifted = (item: string): boolean =>
    item.startsWith("!") && lists.some((list) => list.includes("*") && !list.includes(item));
  for (const item of lists.flat()) {
    if (isLifted(item)) config.removeItem([...at, "inheritEnv"], item);
    else config.add([...at, "inheritEnv"], item);
  }
}

/** A secret that an agent kept for one server now reaches workgate as a variable. No other server may inherit it. */
export function withholdInputs(inputs: Iterable<string>, config: SettingsFile): void {
  const { servers } = parseConfig(config.text, config.path);
  // Every server could already see a variable that is set in the user's shell.
  for (const input of [...inputs].filter((name) => !(name in process.env))) {
    for (const { name, launch, inheritEnv } of servers) {
      if (launch.kind !== "stdio" || input in launch.env || inheritEnv.includes(input)) continue;
      if (listsVariable(inheritEnv, input)) config.add([...SERVERS, name, "inheritEnv"], `!${input}`);
    }
  }
}

/** Carries over the agent's rules for a server's tools. They bind every agent, since all share the policy. */
function restrict(server: ServerDraft, name: string, config: SettingsFile, move: Move): void {
  const entry = entryOf(name, config);
  const onlyTools = entry?.onlyTools;
  for (const effect of ["deny", "ask"] as const) {
    const rules = rulesFor((entry?.prefix as string | undefined) || name, server[effect]);
    for (const rule of rules) config.add(["policy", "tools", effect], rule);
    if (rules.length > 0) move.notes.push(`${server.sourceName}: policy.tools.${effect} now has ${rules.join(", ")}.`);
  }
  // The entry's own list narrows this server alone, where policy.tools.allow would have to name every other.
  const only = server.only?.filter((tool) => onlyTools?.includes(tool) ?? true);
  if (only === undefined || only.length === onlyTools?.length) return;
  config.set([...SERVERS, name, "includeTools"], only);
  move.notes.push(`${server.sourceName}: it offers only these tools, to every agent: ${only.join(", ") || "none"}.`);
}
