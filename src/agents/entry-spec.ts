// How an agent is to start workgate, whatever the format of its file.
import path from "node:path";
import type { Config } from "../config/config.js";
import { MAIN_SCRIPT } from "./import/server-draft.js";
import { expandHome, isInside } from "../platform/paths.js";
import { foldersOnPath } from "../platform/programs.js";
import { realPathOrSame } from "../platform/real-path.js";

/** Agents pass on few variables, and without these workgate would look for its state in another place. */
const LOCATION_VARIABLES = ["WORKGATE_STATE_DIR", "XDG_STATE_HOME", "XDG_CONFIG_HOME"];
/** A command's own timeout is chosen by the model, so the agent must leave room for a long one. */
const MIN_TIMEOUT_SECONDS = 3600;
/** A timer of more than 2^31 ms fires at once. */
const MAX_TIMEOUT_SECONDS = 2_000_000;

export interface EntrySpec {
  readonly command: string;
  readonly args: readonly string[];
  /** Variables with their values. None is a secret. */
  readonly env: Readonly<Record<string, string>>;
  /** Variables for the agent to pass on. */
  readonly variables: readonly { readonly name: string; readonly hasDefault: boolean }[];
  /** The agent's own placeholders for those of them whose value only it has. */
  readonly inputs: ReadonlyMap<string, string>;
  /** How long the agent should wait for a call. workgate's own timeouts pass first, since their errors say more. */
  readonly timeoutSeconds: number;
}

/** `text` is the configuration file's text. `args` follow `workgate`. */
export function entrySpecOf(
  config: Config,
  text: string,
  { args, inputs, hasMinimalPath }: Pick<EntrySpec, "args" | "inputs"> & { hasMinimalPath: boolean | undefined },
): EntrySpec {
  const places = LOCATION_VARIABLES.flatMap((name) => {
    const value = process.env[name];
    return value ? [[name, path.resolve(expandHome(value))] as const] : [];
  });
  // An agent's own PATH comes first, since it may have a project's virtual environment.
  const values = {
    [hasMinimalPath ? "PATH" : "WORKGATE_FALLBACK_PATH"]: permanentPath(),
    ...Object.fromEntries(places),
  };
  const names = new Set([...config.variables, ...config.servers.flatMap(({ inheritEnv }) => inheritEnv)]);
  const variables = [...names]
    .filter((name) => !Object.hasOwn(values, name) && !/[*?!]/.test(name))
    .map((name) => ({ name, hasDefault: !text.includes(`\${${name}}`) }));
  const waits = config.servers.map(
    ({ timeoutSeconds = 0, startTimeoutSeconds }) =>
      config.limits.approvalSeconds + startTimeoutSeconds + timeoutSeconds,
  );
  const timeoutSeconds = Math.ceil(Math.min(Math.max(MIN_TIMEOUT_SECONDS, ...waits), MAX_TIMEOUT_SECONDS));
  return { command: permanentNodePath(), args: [MAIN_SCRIPT, ...args], env: values, variables, inputs, timeoutSeconds };
}

/** The keys that most agents' entries have. `spell` writes the agent's placeholder for a variable that it passes on. */
export function commandEntry(
  { command, args, env, variables }: EntrySpec,
  spell: (name: string, hasDefault: boolean) => string,
): Pick<EntrySpec, "command" | "args" | "env"> {
  const placeholders = variables.map(({ name, hasDefault }) => [name, spell(name, hasDefault)] as const);
  return { command, args, env: { ...env, ...Object.fromEntries(placeholders) } };
}

export function shellPlaceholder(name: string, hasDefault: boolean): string {
  return `\${${name}${hasDefault ? ":-" : ""}}`;
}

/** The PATH, less the folders that npm, npx and a project's virtual environment have added for the moment. */
export function permanentPath(): string {
  const { VIRTUAL_ENV: virtual } = process.env;
  return foldersOnPath(process.env)
    .filter((folder) => !/node_modules[/\\]\.bin|node-gyp-bin/.test(folder) && !(virtual && isInside(virtual, folder)))
    .join(path.delimiter);
}

/** Homebrew deletes a version's folder when it upgrades, and keeps the link on the PATH. */
function permanentNodePath(): string {
  const folders = process.execPath.includes("/Cellar/") ? foldersOnPath(process.env) : [];
  const links = folders.map((folder) => path.join(folder, "node"));
  return links.find((link) => realPathOrSame(link) === process.execPath) ?? process.execPath;
}
