// The PATH of a terminal is not the one that an agent gives workgate, so a server can start here and not there.
import path from "node:path";
import { AGENTS } from "../agents/index.js";
import { permanentPath } from "../agents/entry-spec.js";
import type { Config, ServerConfig } from "../config/config.js";
import { expand, textOf } from "../config/expand.js";
import { importConfig } from "../agents/import-config.js";
import type { ServerDraft } from "../agents/import/server-draft.js";
import { followedFile } from "../config/locate.js";
import { UsageError } from "../errors.js";
import { whichCommand } from "../platform/which.js";
import { usesConfig } from "./entry.js";

interface AgentPath {
  readonly value: string;
  /** Which PATH this is, for a message. */
  readonly description: string;
}

/** The PATH that `init` and `install` would write now, and the one in each agent's entry for this configuration. */
export function agentPaths(config: Config, project: string | undefined): AgentPath[] {
  const files = AGENTS.flatMap((agent) => [
    ...agent.userFiles(),
    ...(project === undefined ? [] : agent.projectFiles.map((name) => path.join(project, name))),
  ]);
  const fixed = [...new Set(files)].flatMap((file) =>
    gatewayEntriesIn(file)
      .filter((own) => usesConfig(own, followedFile(config.file)))
      .flatMap((own) => pathOf(own) ?? [])
      .map((value) => ({ value, description: `the PATH of the entry for workgate in ${file}` })),
  );
  const description = "an agent's PATH, which lacks the folders that npm or a virtual environment has added here";
  return [{ value: permanentPath(), description }, ...fixed];
}

/** Why a server that started here would not start for an agent, if that is so. */
export function missingFromPath({ launch }: ServerConfig, paths: readonly AgentPath[]): string | undefined {
  if (launch.kind !== "stdio" || "PATH" in launch.env) return undefined;
  const command = textOf(launch.command);
  const found = path.basename(command) === command ? whichCommand(command, process.env.PATH) : undefined;
  const lacking = found && paths.find(({ value }) => whichCommand(command, value) === undefined);
  return lacking ? `'${command}' is not on ${lacking.description}. Give its absolute path, ${found}.` : undefined;
}

function gatewayEntriesIn(file: string): ServerDraft[] {
  try {
    return importConfig(file).draft.ownEntries.filter((own) => own.gatewayFlags !== undefined);
  } catch (error) {
    // The file is absent, or its agent cannot read it either.
    if (error instanceof UsageError) return [];
    throw error;
  }
}

function pathOf({ entry: { env, args } }: ServerDraft): string | undefined {
  // Goose drops PATH from an extension's variables, so its entry can set it only with env(1).
  const own =
    env?.PATH ??
    args
      ?.map(String)
      .find((word) => word.startsWith("PATH="))
      ?.slice("PATH=".length);
  return own ? textOf(expand([own, env?.WORKGATE_FALLBACK_PATH ?? ""].join(path.delimiter)).template) : undefined;
}
