// Works out, in memory, all that `install` changes.
import { type Agent, type Context, hasBuiltin } from "../agents/agent.js";
import { AGENTS } from "../agents/index.js";
import { type EntrySpec, entrySpecOf } from "../agents/entry-spec.js";
import type { Config } from "../config/config.js";
import { globsAfter } from "../agents/import/server-draft.js";
import { parseConfig } from "../config/load.js";
import { STARTER } from "../config/starter.js";
import { UsageError } from "../errors.js";
import { type AgentFiles, assignedBy, flagOf, readAgent, requireFreeName, usesConfig, writeEntry } from "./entry.js";
import { moveServers, type Move, removeServers, withholdInputs } from "./move-servers.js";
import { type InstallRecord, Journal, readRecord, recordPath } from "./journal.js";
import type { SettingsFile } from "./settings-file.js";
import { Transaction } from "./transaction.js";

interface InstallOptions {
  readonly configFile: string;
  readonly exclusive?: boolean;
  readonly dir?: string | undefined;
  readonly profile?: string | undefined;
}

export interface Plan extends Move {
  readonly transaction: Transaction;
  readonly config: Config;
  readonly configFile: SettingsFile;
  /** The agent's files, with what they held before. */
  readonly before: AgentFiles;
  /** The entry's `--dir`, and whether workgate chose it. */
  readonly directory: { readonly path: string; readonly isChosen: boolean } | undefined;
  /** The installed agents that use this configuration, this one included. */
  readonly sharing: readonly Agent[];
  /** Variables whose value only one of those agents has. */
  readonly inputs: ReadonlyMap<string, Agent>;
  /** Sentences about the agent's own shell and edit tools, and what else the user should know of its settings. */
  readonly advice: readonly string[];
}

export async function planInstall(agent: Agent, options: InstallOptions): Promise<Plan> {
  const transaction = new Transaction();
  // It is opened first, and so written first: a server is in its new place before it leaves the old.
  const configFile = transaction.open(options.configFile, "json");
  if (!configFile.stats) configFile.text = STARTER;
  const { stateDir } = parseConfig(configFile.text, configFile.path);
  const earlier = readRecord(stateDir, agent);
  const before = readUsersOwn(agent, transaction, earlier);
  const { files, draft, own } = before;
  requireFreeName(agent, before, configFile.path);

  const journal = new Journal(transaction);
  const move = await moveServers(agent, before, configFile);
  const config = parseConfig(configFile.text, configFile.path);
  if (options.exclusive && !hasBuiltin(config, "developer")) {
    throw new UsageError(
      `--exclusive would leave ${agent.title} without a shell, since ${configFile.path} has no developer server. Add "developer": { "builtin": "developer" } to its mcpServers. Nothing was changed.`,
    );
  }
  const profile = options.profile ?? flagOf(own, "profile");
  if (options.profile !== undefined && !config.profiles.has(options.profile)) {
    throw new UsageError(`${configFile.path} has no profile '${options.profile}'. Nothing was changed.`);
  }

  const ownInputs = [...draft.inputs.keys()].filter((name) => config.variables.includes(name));
  const record: InstallRecord = {
    version: 1,
    files: earlier?.files ?? {},
    configFile: configFile.path,
    inputs: [...new Set([...(earlier?.inputs ?? []), ...ownInputs])],
  };
  const others = AGENTS.filter((other) => other !== agent).flatMap((other) => {
    const theirs = readRecord(stateDir, other);
    return theirs?.configFile === configFile.path ? [{ agent: other, record: theirs }] : [];
  });
  const inputs = new Map(
    [...others, { agent, record }].flatMap((each) => each.record.inputs.map((name) => [name, each.agent])),
  );
  withholdInputs(inputs.keys(), configFile);

  const chosen = agent.directory?.(config);
  const dir = options.dir ?? flagOf(own, "dir") ?? chosen;
  const flags = Object.entries({ config: configFile.path, dir, profile, session: flagOf(own, "session") });
  const spec = entrySpecOf(config, configFile.text, {
    args: ["connect", ...flags.flatMap(([flag, value]) => (value === undefined ? [] : [`--${flag}`, value]))],
    hasMinimalPath: agent.hasMinimalPath,
    inputs: draft.inputs,
  });
  writeEntry(agent, files[0], withAssigned(forAgent(spec, agent, inputs), assignedBy(own)), journal);
  removeServers(move.moved, files, journal);

  const context = (): Context => transaction.contextFor(config, files[0]);
  for (const setting of agent.settings?.(context()) ?? []) journal.apply(setting);
  if (options.exclusive) for (const setting of agent.exclusiveSettings?.(context()) ?? []) journal.apply(setting);
  transaction.openRecord(recordPath(stateDir, agent)).text = journal.addedTo(record, stateDir);

  const notes = [...move.notes, ...hiddenByPolicy(move, config)];
  for (const other of others) {
    const shared = { ...forAgent(spec, other.agent, inputs), env: {}, inputs: new Map() };
    notes.push(...updateEntryOf(other, shared, config, transaction));
  }
  return {
    ...move,
    notes,
    transaction,
    config,
    configFile,
    before,
    directory: dir === undefined ? undefined : { path: dir, isChosen: dir === chosen },
    sharing: [agent, ...others.map((other) => other.agent)],
    inputs,
    advice: [...ownToolsOf(agent, context(), journal), ...(agent.notes?.(context()) ?? [])],
  };
}

/** Reads an agent without what earlier runs added to its lists, so that `--exclusive` is not taken for a rule for a server. */
function readUsersOwn(agent: Agent, transaction: Transaction, record: InstallRecord | undefined): AgentFiles {
  const restorers = agent.userFiles().map((name) => {
    const file = transaction.open(name);
    const { text } = file;
    for (const { path, item } of record?.files[name]?.changes ?? [])
      if (item !== undefined) file.removeItem(path, item);
    return () => (file.text = text);
  });
  const read = readAgent(agent, transaction);
  for (const restore of restorers) restore();
  return read;
}

/** The command line is replaced, so the variables that it set move into the entry. The entry has a PATH of its own. */
function withAssigned(spec: EntrySpec, { PATH: _path, ...assigned }: Record<string, string>): EntrySpec {
  const variables = spec.variables.filter(({ name }) => !Object.hasOwn(assigned, name));
  return { ...spec, env: { ...spec.env, ...assigned }, variables };
}

function ownToolsOf(agent: Agent, context: Context, journal: Journal): string[] {
  const { id, title, fixedTools } = agent;
  const fixed = fixedTools === undefined ? [] : [fixedTools];
  const settings = agent.exclusiveSettings?.(context);
  if (settings === undefined) return fixed;
  if (settings.every((setting) => journal.holds(setting))) {
    return [`${title}'s own ${fixedTools ? "shell is" : "shell and edit tools are"} off.`, ...fixed];
  }
  const state =
    agent.ownTools?.(context) ??
    `${title}'s own shell is outside the policy${fixedTools ? "" : ", and so are its edit tools"}.`;
  return [`${state} To leave the model only workgate's shell, run \`workgate install ${id} --exclusive\`.`, ...fixed];
}

/** An entry names only the variables that would not reach workgate otherwise, and none that another agent alone has. */
function forAgent(spec: EntrySpec, agent: Agent, inputs: Plan["inputs"]): EntrySpec {
  const isNamed = (name: string): boolean =>
    (spec.inputs.has(name) && inputs.get(name) === agent) || (agent.filtersVariables === true && !inputs.has(name));
  return { ...spec, variables: spec.variables.filter(({ name }) => isNamed(name)) };
}

/** The other agents get the new servers too, so their entries need those servers' variables and timeouts. */
function updateEntryOf(
  { agent, record }: { agent: Agent; record: InstallRecord },
  spec: EntrySpec,
  { file = "", stateDir }: Config,
  transaction: Transaction,
): string[] {
  const journal = new Journal(transaction);
  try {
    const { files, own } = readAgent(agent, transaction);
    if (!own || !usesConfig(own, file)) return [];
    if (!files[0].isWritable) throw new UsageError(`${files[0].path} is read-only.`);
    writeEntry(agent, files[0], spec, journal, true);
    return [];
  } catch (error) {
    if (!(error instanceof UsageError)) throw error;
    return [`${agent.title}'s entry may lack a variable or a timeout, and was not checked. ${error.message}`];
  } finally {
    transaction.openRecord(recordPath(stateDir, agent)).text = journal.addedTo(record, stateDir);
  }
}

/** `install` never adds to `policy.tools.allow`, so it names the moved servers that this list hides. */
function hiddenByPolicy({ moved }: Move, { policy, servers }: Config): string[] {
  const { allow } = policy.tools ?? {};
  const mayMatch = (rule: string, prefix: string): boolean => globsAfter(`${prefix}__`, rule).length > 0;
  return servers
    .filter(({ name }) => moved.some((server) => server.name === name))
    .filter(({ name, prefix }) => allow?.some((rule) => mayMatch(rule, prefix || name)) === false)
    .map(
      ({ name, prefix }) =>
        `policy.tools.allow hides every tool of ${name}. Add "${prefix || name}__*" to it to use them.`,
    );
}
