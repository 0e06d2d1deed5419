// What `install` did to one agent's files, so that `uninstall` can undo it.
import fs from "node:fs";
import path from "node:path";
import { z } from "zod";
import type { Agent, Setting } from "../agents/agent.js";
import { digestOf } from "../digest.js";
import { UsageError } from "../errors.js";
import { readIfPresent } from "../store/files.js";
import type { SettingsFile } from "./settings-file.js";
import { installsFolder, type Transaction } from "./transaction.js";
import { isEmptyValue, isSameValue } from "./values.js";

const changeSchema = z.object({
  path: z.array(z.string()),
  /** How many of the path's first keys existed. Undoing removes the objects that were made for the rest. */
  depth: z.int(),
  before: z.unknown().optional(),
  /** How the file spelled `before`. */
  spelling: z.string().optional(),
  /** The keys that stood after a removed one. Their order counts in opencode's rules, where the last match decides. */
  followers: z.array(z.string()).optional(),
  after: z.unknown().optional(),
  /** What was added to the list at the path. */
  item: z.unknown().optional(),
});
type Change = z.infer<typeof changeSchema>;

const recordSchema = z.object({
  version: z.literal(1),
  configFile: z.string(),
  /** Variables whose value only this agent has. */
  inputs: z.array(z.string()),
  files: z.record(
    z.string(),
    z.object({
      changes: z.array(changeSchema),
      /** If the file still has this digest, `uninstall` restores the copy. Without a copy, `install` made the file. */
      untouched: z.object({ digest: z.string(), copy: z.string().optional() }).optional(),
    }),
  ),
});
export type InstallRecord = z.infer<typeof recordSchema>;

/** An agent may have several homes, as with CODEX_HOME, and each has a record. */
export function recordPath(stateDir: string, agent: Agent): string {
  return path.join(installsFolder(stateDir), `${agent.id}-${digestOf(path.dirname(agent.userFiles()[0]), 12)}.json`);
}

export function readRecord(stateDir: string, agent: Agent): InstallRecord | undefined {
  const file = recordPath(stateDir, agent);
  const text = readIfPresent(file);
  try {
    return text === undefined ? undefined : recordSchema.parse(JSON.parse(text));
  } catch {
    throw new UsageError(
      `${file} is damaged, or comes from a newer workgate. Move it away, and take ${agent.title}'s earlier files from the folder "copies" beside it.`,
    );
  }
}

/** Makes changes to an agent's files, and notes how to undo each. */
export class Journal {
  readonly #changes = new Map<SettingsFile, Change[]>();

  constructor(private readonly transaction: Transaction) {}

  holds(setting: Setting): boolean {
    const file = this.transaction.open(setting.file);
    return "item" in setting
      ? file.indexOf(setting.path, setting.item) >= 0
      : isSameValue(file.get(setting.path), setting.value);
  }

  apply(setting: Setting): void {
    const file = this.transaction.open(setting.file);
    const keys = [...setting.path];
    const before = file.get(keys);
    const isRemoval = "value" in setting && setting.value === undefined;
    if (isRemoval ? before === undefined : this.holds(setting)) return;
    const change: Change = { path: keys, depth: file.depthOf(keys) };
    if ("item" in setting) {
      change.item = setting.item;
      file.add(keys, setting.item);
    } else if (isRemoval) {
      const siblings = Object.keys(file.get(keys.slice(0, -1)) as object);
      const followers = siblings.slice(siblings.indexOf(keys.at(-1) ?? "") + 1);
      Object.assign(change, { before, spelling: file.excerpt(keys).text, followers });
      file.remove(keys);
    } else {
      Object.assign(change, { before, after: setting.value });
      file.set(keys, setting.value);
    }
    this.#changes.set(file, [...(this.#changes.get(file) ?? []), change]);
  }

  /** The text of the record, with these changes after those of earlier runs. */
  addedTo(record: InstallRecord, stateDir: string): string {
    const files = { ...record.files };
    for (const [file, changes] of this.#changes) {
      const earlier = files[file.path];
      const first = { copy: file.stats && this.transaction.copyOf(file, stateDir) };
      const origin = earlier ? earlier.untouched?.digest === digestOf(file.originalText) && earlier.untouched : first;
      files[file.path] = {
        changes: [...(earlier?.changes ?? []), ...changes],
        untouched: origin ? { digest: digestOf(file.text), copy: origin.copy } : undefined,
      };
    }
    const plain = (_key: string, value: unknown): unknown => (typeof value === "bigint" ? Number(value) : value);
    return `${JSON.stringify({ ...record, files }, plain, 2)}\n`;
  }
}

/** Undoes what a record holds, and keeps what the user has changed since. Gives a note for each such case. */
export function undo(record: InstallRecord, transaction: Transaction): string[] {
  return Object.entries(record.files).flatMap(([name, { changes, untouched }]) => {
    const file = transaction.open(name);
    const hasCopy = untouched?.copy === undefined || fs.existsSync(untouched.copy);
    if (hasCopy && untouched?.digest === digestOf(file.text)) {
      file.revert(untouched.copy);
      return [];
    }
    const kept = changes.toReversed().filter((change) => !undoChange(file, change));
    return kept
      .filter((change) => file.get(change.path) !== undefined)
      .map((change) => `${change.path.join(".")} in ${name} has changed since, and is left as it is.`);
  });
}

function undoChange(file: SettingsFile, change: Change): boolean {
  const { path: keys, depth, before, spelling, followers, after, item } = change;
  const now = file.get(keys);
  if (item !== undefined) file.removeItem(keys, item);
  else if (before === undefined && typeof after === "object") {
    // An entry that we made is ours, even after the agent has rewritten it in its own way.
    file.remove(keys);
  } else if (!isSameValue(now, after)) return isSameValue(now, before) || (after !== undefined && now === undefined);
  else if (before === undefined) file.remove(keys);
  else file.set(keys, before, { text: spelling, followers });
  for (let length = keys.length; length > depth && isEmptyValue(file.get(keys.slice(0, length))); length--) {
    file.remove(keys.slice(0, length));
  }
  return true;
}
