import type { Config } from "../config/config.js";
import type { EntrySpec } from "./entry-spec.js";
import type { Draft } from "./import/draft.js";
import type { Source } from "./import/source.js";
import { SYSTEM } from "../platform/traits.js";

/** What workgate knows of one agent: its files, how workgate is written into them, and how it starts a server. */
export interface Agent {
  /** Its name on the command line. */
  readonly id: string;
  readonly title: string;
  /** The user-level files that may hold servers. The first gets workgate's entry, and is made if need be. */
  userFiles(): readonly [string, ...string[]];
  /** The files that may hold a project's servers, from the project's folder. */
  readonly projectFiles: readonly string[];
  /** Other files with servers that `install` does not move. */
  otherFiles?(main: Source): string[];
  /** Reads the servers of one of its files. */
  importServers(source: Source, draft: Draft): void;
  /** Reads all its user-level files for `install`. The default reads the first. */
  importUserFiles?(sources: readonly [Source, ...Source[]], draft: Draft): void;
  /** The keys that lead to the servers. */
  serversPath(main: Source): readonly string[];
  /** The entry for workgate, in the agent's format. */
  entry(spec: EntrySpec, main: Source): Record<string, unknown>;
  /** Whether a variable reaches a server only if the entry names it. */
  readonly filtersVariables?: true;
  /** The variables that its servers inherit beyond the basic ones. A server that moves keeps them. */
  readonly inheritEnv?: readonly string[];
  /** Whether its own PATH is too short to find the user's programs. */
  readonly hasMinimalPath?: true;
  /** The value of `--dir`, for an agent that does not always report a directory. */
  directory?(config: Config): string | undefined;
  /** What else must be set for workgate to work in it. */
  settings?(context: Context): Setting[];
  /** The settings that turn its own shell and edit tools off. Absent where it has none. */
  exclusiveSettings?(context: Context): Setting[];
  /** Replaces the usual sentence about what those settings would turn off. */
  ownTools?(context: Context): string | undefined;
  /** A sentence about its tools that no setting turns off. */
  readonly fixedTools?: string;
  /** What the user should know after the settings are made. */
  notes?(context: Context): string[];
  /** The variables that it gives every server, out of the user's. The default is all. */
  environment?(user: NodeJS.ProcessEnv, context: Pick<Context, "read">): NodeJS.ProcessEnv;
  /** Where it starts servers. The default is the project. */
  launchDirectory?(): string;
}

export interface Context {
  readonly config: Config;
  /** The first of its user-level files. */
  readonly main: Source;
  /** A file that does not exist reads as empty. */
  readonly read: (file: string) => Source;
}

/** A change to an agent's file: a key's new value (undefined removes the key), or an item to add to a list. */
export type Setting = { readonly file: string; readonly path: readonly string[] } & (
  | { readonly value: unknown }
  | { readonly item: unknown }
);

export function hasBuiltin({ servers }: Config, name: "developer" | "memory"): boolean {
  return servers.some(({ launch }) => launch.kind === "builtin" && launch.builtin === name);
}

/** For agents that pass on only a few variables. On Windows they pass on others, and no list of them is at hand. */
export function onlyVariables(env: NodeJS.ProcessEnv, names: string): NodeJS.ProcessEnv {
  if (!SYSTEM.hasPosixVariables) return env;
  return Object.fromEntries(names.split(" ").flatMap((name) => (name in env ? [[name, env[name]]] : [])));
}
