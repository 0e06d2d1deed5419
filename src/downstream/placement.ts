import path from "node:path";
import { pathToFileURL } from "node:url";
import type { ServerConfig, Template } from "../config/config.js";
import { digestOf } from "../digest.js";
import { isInside } from "../platform/paths.js";
import type { Confinement } from "../policy/confinement.js";

/** For whom an instance runs, and where. Its scope decides how much of this it is told. */
export interface Placement {
  readonly sessionKey: string;
  readonly sessionId: string;
  readonly pinned: boolean;
  readonly vars: Readonly<Record<string, string>> | undefined;
  /** The environment of the process that connected, if that is not the gateway's own. */
  readonly environment: Readonly<NodeJS.ProcessEnv> | undefined;
  readonly root: string | undefined;
  readonly workingDir: string | undefined;
  /** Tells the directory from one that was deleted and made again. */
  identity(): string;
  /** Throws if the directory has been deleted or replaced by a link meanwhile. */
  checkAfterWait(): void;
  sandbox(): { readonly owner: string; readonly confinement: Confinement };
}

export function isShared({ scope, launch }: ServerConfig): boolean {
  return scope === "shared" || launch.kind === "builtin";
}

export function needsDirectory(server: ServerConfig): boolean {
  return server.launch.kind === "stdio" && server.scope !== "shared";
}

/** The `${session:NAME}` variables that a server uses. */
export function variablesOf({ launch }: ServerConfig): string[] {
  const templates =
    launch.kind === "builtin" ? [] : Object.values(launch.kind === "stdio" ? launch.env : launch.headers);
  return templates
    .flat()
    .flatMap((part) => (typeof part === "object" && "sessionVariable" in part ? part.sessionVariable : []));
}

/** Calls share an instance exactly when this is equal. */
export function instanceKey(server: ServerConfig, variables: readonly string[], placement: Placement): string {
  if (isShared(server)) return "";
  const where =
    placement.workingDir === undefined ? "" : `${placement.root}\0${placement.workingDir}\0${placement.identity()}`;
  const sandbox = server.sandbox ? placement.sandbox() : undefined;
  if (server.scope === "session")
    return `${where}\0${placement.sessionKey}\0${valuesKey(variables, placement.vars)}\0${sandbox?.owner}`;
  // Only the owner's sessions may use the owner's login, and one sandbox serves one policy.
  if (sandbox)
    return `${where}\0${placement.pinned}\0${digestOf([sandbox.confinement.policy, sandbox.confinement.allowedPaths])}`;
  return server.launch.kind === "stdio" ? where : `${where}\0${placement.pinned}`;
}

export function valuesKey(variables: readonly string[], vars: Placement["vars"]): string {
  return variables.length === 0 ? "" : JSON.stringify(variables.map((name) => vars?.[name]));
}

export function fill(template: Template, placement: Placement | undefined): string {
  const textOf = (part: Template[number]): string => {
    if (typeof part === "string") return part;
    return ("placeholder" in part ? placement?.[part.placeholder] : placement?.vars?.[part.sessionVariable]) ?? "";
  };
  return template.map(textOf).join("");
}

/** A directory as the server sees it. */
export function mappedPath({ pathMap }: ServerConfig, directory: string): string {
  for (const [host, seen] of pathMap) {
    if (!isInside(host, directory)) continue;
    const below = path.relative(host, directory).split(path.sep);
    return (seen.startsWith("/") ? path.posix : path.win32).join(seen, ...below);
  }
  return directory;
}

/** The answer to `roots/list`. */
export function rootsOf(server: ServerConfig, workingDir: string): object {
  const seen = mappedPath(server, workingDir);
  return {
    roots: [{ uri: pathToFileURL(seen, { windows: !seen.startsWith("/") }).href, name: path.basename(seen) || seen }],
  };
}
