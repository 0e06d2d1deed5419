// The entry named workgate in an agent's file.
import fs from "node:fs";
import path from "node:path";
import type { Agent } from "../agents/agent.js";
import type { EntrySpec } from "../agents/entry-spec.js";
import { Draft } from "../agents/import/draft.js";
import type { ServerDraft } from "../agents/import/server-draft.js";
import { configPlace } from "../config/locate.js";
import { UsageError } from "../errors.js";
import { foldersAbove, realPathOrSame } from "../platform/real-path.js";
import { isRecord } from "../protocol/members.js";
import type { Journal } from "./journal.js";
import type { SettingsFile } from "./settings-file.js";
import type { Transaction } from "./transaction.js";
import { isEmptyValue } from "./values.js";

const ENTRY_NAME = "workgate";
const LAUNCH_KEYS = ["command", "cmd", "args"];

export interface AgentFiles {
  /** The first gets the entry. */
  readonly files: readonly [SettingsFile, ...SettingsFile[]];
  readonly draft: Draft;
  /** The entry named workgate, if there is one. */
  readonly own: ServerDraft | undefined;
}

/** Reads an agent's user-level files as the transaction has them now. */
export function readAgent(agent: Agent, transaction: Transaction): AgentFiles {
  const [first, ...rest] = agent.userFiles();
  const main = transaction.open(first);
  const others = rest.map((file) => transaction.open(file));
  const draft = new Draft();
  if (agent.importUserFiles) agent.importUserFiles([main.source, ...others.map(({ source }) => source)], draft);
  else agent.importServers(main.source, draft);
  return { files: [main, ...others], draft, own: draft.ownEntries.find(({ sourceName }) => sourceName === ENTRY_NAME) };
}

/** The value of a flag in an entry that starts a gateway. */
export function flagOf(own: ServerDraft | undefined, flag: string): string | undefined {
  const words = own?.gatewayFlags ?? [];
  const joined = words.find((word) => word.startsWith(`--${flag}=`))?.slice(flag.length + 3);
  return joined ?? words[words.indexOf(`--${flag}`) + 1 || words.length];
}

/** The variables that an entry sets on its command line, with env(1). */
export function assignedBy(own: ServerDraft | undefined): Record<string, string> {
  const words = own?.sourceWords.slice(0, -(own.gatewayFlags?.length ?? 0) - 1) ?? [];
  const assignments = words.map((word) => /^(\w+)=(.*)$/s.exec(word)).filter((match) => match !== null);
  return Object.fromEntries(assignments.map(([, name = "", value = ""]) => [name, value]));
}

/** The configuration that an entry names, if it names one. */
export function configOf(own: ServerDraft | undefined): string | undefined {
  const named = flagOf(own, "config") ?? assignedBy(own).WORKGATE_CONFIG ?? own?.entry.env?.WORKGATE_CONFIG;
  return named ? configPlace(String(named)).file : undefined;
}

export function usesConfig(own: ServerDraft, file: string): boolean {
  if (flagOf(own, "url") !== undefined) return false;
  return realPathOrSame(configOf(own) ?? configPlace(undefined).file) === realPathOrSame(file);
}

/** An entry that is there already is taken over only if no server and no policy is lost by that. */
export function requireFreeName(agent: Agent, { files: [main], draft, own }: AgentFiles, configFile: string): void {
  const isUnreadable = draft.leftOut.some(({ sourceName }) => sourceName === ENTRY_NAME);
  if (isUnreadable || (own && own.gatewayFlags === undefined)) {
    throw new UsageError(
      `${agent.title} has another server named ${ENTRY_NAME}, in ${main.path}. Rename or remove it, and run this again. Nothing was changed.`,
    );
  }
  if (flagOf(own, "url") !== undefined) {
    throw new UsageError(
      `The entry for workgate in ${main.path} reaches another gateway, with --url. Rename or remove it, and run this again. Nothing was changed.`,
    );
  }
  const other = configOf(own) ?? configPlace(undefined).file;
  if (own && !usesConfig(own, configFile) && fs.existsSync(other)) {
    throw new UsageError(
      `The entry for workgate in ${main.path} uses the configuration ${other}. Name that with --config, or uninstall ${agent.id} first. Nothing was changed.`,
    );
  }
}

/**
 * Writes the entry. In one that exists, the user's own keys, variables and longer timeouts stay.
 * With `keepsLaunch`, so does its command line.
 */
export function writeEntry(
  agent: Agent,
  main: SettingsFile,
  spec: EntrySpec,
  journal: Journal,
  keepsLaunch = false,
): void {
  const at = [...agent.serversPath(main.source), ENTRY_NAME];
  const wanted = Object.entries(agent.entry(spec, main.source)).filter(([, value]) => !isEmptyValue(value));
  const existing = main.get(at);
  const set = (keys: readonly string[], value: unknown): void =>
    journal.apply({ file: main.path, path: [...at, ...keys], value });
  if (!isRecord(existing)) return set([], Object.fromEntries(wanted));

  const update = (keys: readonly string[], value: unknown): void => {
    const old = main.get([...at, ...keys]);
    const key = keys.at(-1) ?? "";
    if (old === undefined || LAUNCH_KEYS.includes(key) || Object.hasOwn(spec.env, key)) set(keys, value);
    else if (isRecord(value) && isRecord(old))
      for (const name of Object.keys(value)) update([...keys, name], value[name]);
    else if (Array.isArray(value) && Array.isArray(old)) set(keys, [...new Set<unknown>(old.concat(value))]);
    else if (typeof value === "number" && !(Number(old) >= value)) set(keys, value);
  };
  for (const [key, value] of wanted) if (!keepsLaunch || !LAUNCH_KEYS.includes(key)) update([key], value);
  if (keepsLaunch) return;
  // The servers that have just moved would be lost behind an entry that is off.
  if (existing.enabled === false) set(["enabled"], true);
  if (existing.disabled === true) set(["disabled"], false);
}

/** The files that exist among those that may hold a project's servers, here and in the folders above. */
export function projectFilesOf(agent: Agent, { files }: AgentFiles, here: string | undefined): string[] {
  const folders = here === undefined ? [] : [here, ...foldersAbove(here)];
  const nearby = folders.flatMap((folder) => agent.projectFiles.map((name) => path.join(folder, name)));
  return [...new Set([...nearby, ...(agent.otherFiles?.(files[0].source) ?? [])])].filter(
    (file) => fs.existsSync(file) && !files.some(({ realPath }) => realPath === realPathOrSame(file)),
  );
}
