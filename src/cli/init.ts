import { homedir } from "node:os";
import path from "node:path";
import { stringify as toToml } from "smol-toml";
import { stringify as toYaml } from "yaml";
import { hasBuiltin } from "../agents/agent.js";
import { claudeCode } from "../agents/claude-code.js";
import { claudeDesktop } from "../agents/claude-desktop.js";
import { isPluginFile } from "../agents/claude-plugin.js";
import { codex } from "../agents/codex.js";
import { DEVELOPER_OFF, goose } from "../agents/goose.js";
import { entrySpecOf } from "../agents/entry-spec.js";
import type { Config } from "../config/config.js";
import { Fields } from "../agents/import/fields.js";
import { type Imported, importConfig } from "../agents/import-config.js";
import { parseConfig } from "../config/load.js";
import { configPlace } from "../config/locate.js";
import { SCHEMA_LINE, STARTER } from "../config/starter.js";
import { messageOf, UsageError } from "../errors.js";
import { nested } from "../install/formats/editor.js";
import { createPrivateFile } from "../install/transaction.js";
import { expandHome } from "../platform/paths.js";
import { entryAt, realPathOrSame } from "../platform/real-path.js";
import { fillListCache } from "./check.js";
import { printableLines } from "./output.js";
import type { Invocation } from "./usage.js";

/** Writes a configuration. Only the entry for the agent goes to stdout. */
export async function init(given: Invocation): Promise<number> {
  const [source, out] = [given.text("from"), given.text("out")];
  if (source === "" || out === "") throw new UsageError("--from and --out each take a file's path.");
  const { file } = configPlace(out ?? given.text("config"));
  const from = source && path.resolve(expandHome(source));
  const imported = from === undefined ? undefined : importConfig(from);
  const text = imported ? importedText(imported) : STARTER;
  const config = parseConfig(text, file);
  writeNew(file, text);

  const names = config.servers.map(({ name }) => name).join(", ") || "no enabled server";
  say(`Wrote ${file}, with ${names}.`, ...(imported?.draft.allNotes ?? []).map((note) => `  - ${note}`));
  const agent = imported?.agent;
  const place =
    imported?.agent && !isPluginFile(imported.source)
      ? `${from}, in place of the servers that were imported`
      : "your agent's settings";
  say("", `Put this in ${place}:`, "");
  process.stdout.write(entryText(config, text, imported));
  if (agent === claudeDesktop) say("", "Claude Desktop reports no directory, so set --dir to the one to work in.");
  if (agent === goose && Object.keys(ownExtensionsOff(config, imported)).length === 0) {
    say("", "Goose's own developer is on unless its entry says otherwise, and its shell is outside the policy.");
  }
  if (agent === undefined || agent === claudeCode) {
    say("", "In Claude Code, subagents that work in worktrees also need the hook that `workgate install claude` adds.");
  }
  // The file is written, so a server that does not start is no failure of this command.
  const unlisted = await fillListCache(config).catch(() => []);
  if (unlisted.length > 0) say("", `These did not start: ${unlisted.join(", ")}. \`workgate check\` says why.`);
  return 0;
}

function say(...lines: string[]): void {
  process.stderr.write(printableLines(lines));
}

function importedText({ agent, draft }: Imported): string {
  const config = draft.toConfig();
  const comments = [`Imported from ${agent?.title ?? "CTX"}.`, ...draft.allNotes].map((note) => `// ${note}`);
  return `${printableLines(comments)}{\n  ${SCHEMA_LINE}${JSON.stringify(config, null, 2).slice(1)}\n`;
}

function writeNew(file: string, text: string): void {
  try {
    createPrivateFile(file, text);
  } catch (error) {
    const reason = entryAt(file) ? "it exists, and init never overwrites" : messageOf(error);
    throw new UsageError(`Cannot write ${file}: ${reason}. Name another file with --out.`);
  }
}

/** The entry, with whatever else the agent's file needs beside it, in that file's syntax. */
function entryText(config: Config, text: string, imported: Imported | undefined): string {
  const agent = imported?.agent ?? claudeCode;
  const main = imported?.agent ? imported.source : { file: "", syntax: "json" as const, top: new Fields({}, "") };
  const directory = agent === claudeDesktop ? ["--dir", likelyProject()] : [];
  const spec = entrySpecOf(config, text, {
    args: ["stdio", "--config", config.file ?? "", ...directory],
    hasMinimalPath: agent.hasMinimalPath,
    inputs: imported?.draft.inputs ?? new Map(),
  });
  const servers = { workgate: agent.entry(spec, main), ...(agent === goose && ownExtensionsOff(config, imported)) };
  const value = nested(agent.serversPath(main), servers) as object;
  if (agent === goose) return toYaml(value, { lineWidth: 0 });
  return agent === codex ? toToml(value) : `${JSON.stringify(value, null, 2)}\n`;
}

/** Goose turns its own developer on again when the entry for it is merely removed. */
function ownExtensionsOff(config: Config, imported: Imported | undefined): object {
  const wasImported = imported?.draft.servers.some(({ entry }) => entry.builtin === "developer");
  return wasImported || hasBuiltin(config, "developer") ? { developer: DEVELOPER_OFF } : {};
}

function likelyProject(): string {
  const here = process.cwd();
  return here === realPathOrSame(homedir()) || here === path.dirname(here) ? "<the directory to work in>" : here;
}
