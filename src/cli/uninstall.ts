import fs from "node:fs";
import { agentNamed } from "../agents/index.js";
import { configPlace, fingerprintConfig } from "../config/locate.js";
import { resolveConfig } from "../config/load.js";
import { configOf, readAgent } from "../install/entry.js";
import { readRecord, recordPath, undo } from "../install/journal.js";
import { Transaction } from "../install/transaction.js";
import { showChanges } from "./install.js";
import { printParagraph } from "./output.js";
import type { Invocation } from "./usage.js";

/** Leaves workgate's configuration alone, since other agents may use its servers. It need not be valid, or exist. */
export async function uninstall(given: Invocation): Promise<number> {
  const agent = agentNamed(given.operands[0] as string);
  const isDryRun = given.has("dry-run");
  const transaction = new Transaction();
  const { files, draft, own } = readAgent(agent, transaction);
  const { file: configFile } = configPlace(given.text("config") ?? configOf(own));
  const { stateDir } = fingerprintConfig(fs.existsSync(configFile) ? configFile : undefined);
  const record = readRecord(stateDir, agent);

  const notes: string[] = [];
  if (record) {
    notes.push(...undo(record, transaction));
    transaction.openRecord(recordPath(stateDir, agent)).revert(undefined);
  } else if (own?.gatewayFlags) {
    for (const file of files) file.remove(own.fields.path);
    // A hook that calls a server which has gone would fail at every call.
    const config = resolveConfig({ mcpServers: {} }, { baseDir: "." });
    for (const setting of agent.settings?.(transaction.contextFor(config, files[0])) ?? []) {
      if ("item" in setting) transaction.open(setting.file).removeItem(setting.path, setting.item);
    }
    notes.push(
      `${stateDir} has no record of an install, so no server could be given back, and no tool turned on again. Any servers that moved are in ${configFile}.`,
    );
  }
  const after = readAgent(agent, transaction);
  const isOn = ({ entry }: (typeof draft.servers)[number]): boolean => !entry.builtin || !entry.disabled;
  const had = draft.servers.filter(isOn).map(({ fields }) => fields.path.join());
  const returned = after.draft.servers.filter((server) => isOn(server) && !had.includes(server.fields.path.join()));

  if (!isDryRun) await transaction.commit(stateDir);
  showChanges(transaction, stateDir, isDryRun, `workgate is not installed in ${agent.title}, so nothing is changed.`);
  printParagraph([
    returned.length > 0 &&
      `${agent.title} gets these back, as it had them: ${returned.map(({ sourceName }) => sourceName).join(", ")}. They stay in ${configFile} too, for other agents.`,
    ...notes,
    record &&
      after.own &&
      "The entry for workgate that was there before the install stays. Run this again to remove it too.",
    !isDryRun && transaction.changed.length > 0 && `Restart ${agent.title} for this to take effect.`,
  ]);
  return 0;
}
