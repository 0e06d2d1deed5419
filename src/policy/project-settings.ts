// The files in a project from which agents and editors take programs to run, outside any sandbox.
import type { Dirent } from "node:fs";
import path from "node:path";
import { entriesIn } from "../platform/files.js";
import { foldName } from "../platform/names.js";
import { realPathOrSame } from "../platform/real-path.js";
import { DiskView, Remembered } from "../platform/remembered.js";

/** By the folder that holds them, as patterns for the rest of the path. */
const SETTINGS: Readonly<Record<string, RegExp>> = {
  ".claude": /^settings[^/]*\.json$/,
  ".vscode": /^(tasks|settings|mcp)\.json$/,
  ".cursor": /^(mcp|hooks|environment|worktrees)\.json$/,
  ".codex": /^(config\.toml|hooks\.json)$/,
  ".gemini": /^(settings\.json|\.env)$/,
  ".opencode": /^(opencode\.jsonc?|package\.json|(plugin|tool)s?\/[^/]+\.[cm]?[jt]s)$/,
  ".zed": /^(settings|tasks)\.json$/,
  ".devcontainer": /^([^/]+\/)?devcontainer\.json$/,
  ".github": /^hooks\/[^/]+\.json$/,
  ".windsurf": /^hooks\.json$/,
  ".roo": /^mcp\.json$/,
  ".kiro": /^settings\/mcp\.json$/,
  ".amazonq": /^mcp\.json$/,
};
const LOOSE_SETTINGS = /^(\.mcp\.json|opencode\.jsonc?|\.devcontainer\.json|.*\.code-workspace)$/;
/** A quick first test, which every path that is named here passes in any spelling. */
const MAY_BE_SETTINGS = /(?:^|[\\/])\.|code|[^ -~]/i;
/** Claude Code's prompts, below `.claude`. They are ordinary text unless their front matter names a program. */
const PROMPTS = /^((agents|commands)\/.+\.md|skills\/[^/]+\/skill\.md)$/;
/** A link in the place of one of these folders could lead to settings under any name. */
const INNER_FOLDERS = /^(agents|commands|skills|plugins?|tools?|hooks|settings)$/;
const MAX_DEPTH = 4;
const MAX_ENTRIES = 2000;
/** For each folder, the names of its settings files by their real paths. */
const realSettings = new Remembered<Map<string, string>>(2000);

/** `settings` are guarded whatever they hold, and a `prompt` only if it runs something. */
export type SettingsKind = "settings" | "prompt";

/** What a file or link at this path is to agents and editors. Letter case never matters, since the disk may ignore it. */
export function settingsKindOf(file: string): SettingsKind | undefined {
  if (!MAY_BE_SETTINGS.test(file)) return undefined;
  const names = file
    .split(path.sep)
    .slice(-MAX_DEPTH - 1)
    .map(foldName);
  if (LOOSE_SETTINGS.test(names.at(-1) ?? "")) return "settings";
  for (const [index, folder] of names.entries()) {
    if (!Object.hasOwn(SETTINGS, folder)) continue;
    const rest = names.slice(index + 1).join("/");
    if (rest === "" || INNER_FOLDERS.test(rest) || SETTINGS[folder]?.test(rest)) return "settings";
    if (folder === ".claude" && PROMPTS.test(rest)) return "prompt";
  }
  return undefined;
}

export function isProjectSettings(file: string): boolean {
  return settingsKindOf(file) !== undefined;
}

/** The settings that an agent or editor would find in `folder`, and the links on the way to them, which are followed. */
export function settingsIn(folder: string): string[] {
  const mayHoldSettings = ({ name }: Dirent): boolean =>
    Object.hasOwn(SETTINGS, foldName(name)) || LOOSE_SETTINGS.test(foldName(name));
  const pending = entriesIn(folder)
    .filter(mayHoldSettings)
    .map((entry) => ({ entry, file: path.join(folder, entry.name), depth: 0 }));
  const found: string[] = [];
  for (const { entry, file, depth } of pending) {
    if (!entry.isDirectory() && isProjectSettings(file)) found.push(file);
    // Whole checkouts lie in .claude/worktrees, and packages in .opencode/node_modules.
    if (entry.isFile() || depth === MAX_DEPTH || /^(worktrees|node_modules)$/.test(entry.name)) continue;
    for (const below of entriesIn(file).slice(0, Math.max(0, MAX_ENTRIES - pending.length)))
      pending.push({ entry: below, file: path.join(file, below.name), depth: depth + 1 });
  }
  return found;
}

/** The name under which `real` is a settings file of one of these folders, also by way of a link. */
export function settingsNameOf(real: string, folders: readonly string[], disk = new DiskView()): string | undefined {
  if (isProjectSettings(real)) return real;
  for (const folder of folders) {
    const read = (): Map<string, string> =>
      new Map(
        settingsIn(folder)
          .reverse()
          .map((file) => [realPathOrSame(file), file]),
      );
    const name = realSettings.get(folder, read, disk).get(real);
    if (name !== undefined) return name;
  }
  return undefined;
}
