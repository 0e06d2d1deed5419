import path from "node:path";
import type { RemoteLaunch, ServerConfig, Template } from "../config/config.js";
import { digestOf } from "../digest.js";
import { type CallContext, usableDirectory } from "../policy/context.js";
import { ANY_AGENT, type Offer } from "../protocol/offer.js";
import { identityOf } from "../session/directory.js";
import { environmentKey } from "./environment.js";

export function isShared({ scope }: ServerConfig): boolean {
  return scope === "shared";
}

export function isRemote(launch: ServerConfig["launch"]): launch is RemoteLaunch {
  return launch.kind === "http" || launch.kind === "sse";
}

/** The directory in which a server's process runs, if that is known. */
export function startingDirectory({ launch, scope }: ServerConfig, context: CallContext): string | undefined {
  if (launch.kind !== "stdio") return undefined;
  if (launch.cwd) return path.resolve(fill(launch.cwd, context));
  return scope === "shared" ? undefined : usableDirectory(context);
}

export function needsDirectory(server: ServerConfig): boolean {
  return server.launch.kind === "stdio" && server.scope !== "shared";
}

/** The `${session:NAME}` variables that a server uses. */
export function variablesOf({ launch }: ServerConfig): string[] {
  const templates = Object.values(isRemote(launch) ? launch.headers : launch.kind === "stdio" ? launch.env : {});
  return templates
    .flat()
    .flatMap((part) => (typeof part === "object" && "sessionVariable" in part ? part.sessionVariable : []));
}

/** The directory that an instance is told. A remote server is never told one that only stands in for the client's roots. */
export function directoryOf({ launch }: ServerConfig, context: CallContext): string | undefined {
  return context.tentative && launch.kind !== "stdio" ? undefined : usableDirectory(context);
}

/** Whether the instance runs in one session's sandbox. On a loopback of the session's own, it can serve that session alone. */
export function sharesSandbox({ sandbox, scope }: ServerConfig, context: CallContext): boolean {
  return sandbox && (scope === "session" || typeof context.policy.network === "object");
}

/** What the instance that takes this context's calls is offered. Built-in servers go by each call instead. */
export function offerFor({ scope, launch }: ServerConfig, { offer, offerScopes }: CallContext): Offer {
  return launch.kind !== "builtin" && offerScopes.includes(scope) ? offer : ANY_AGENT;
}

/** Calls share an instance exactly when this is equal. */
export function instanceKey(server: ServerConfig, variables: readonly string[], context: CallContext): string {
  if (isShared(server)) return "";
  const directory = directoryOf(server, context);
  let where = directory === undefined ? "" : `${context.root}\0${directory}\0${identityOf(directory)}`;
  // An instance that knows of one workspace's further roots must not serve another workspace.
  const knowsOtherRoots = server.sandbox || (server.scope === "directory" && server.roots !== false);
  if (knowsOtherRoots && context.otherRoots.length > 0) where += JSON.stringify(context.otherRoots);
  if (server.scope === "directory" && server.launch.kind === "stdio")
    where += environmentKey(server, context.environment);
  // A legacy server hears only once what its client can do. A session keeps its instance whoever comes, for its state.
  if (server.scope === "directory" && !context.offerScopes.includes("shared"))
    where += offerFor(server, context).digest;
  if (server.scope === "session")
    return `${where}\0${context.sessionKey}\0${valuesKey(variables, context.vars)}\0${server.sandbox && context.leaseId}`;
  if (sharesSandbox(server, context)) return `${where}\0${context.leaseId}`;
  // Only the owner's sessions may use the owner's login, and one sandbox serves one policy.
  if (server.sandbox) return `${where}\0${context.pinned}\0${digestOf([context.policy, context.allowedPaths])}`;
  return server.launch.kind === "stdio" ? where : `${where}\0${context.pinned}`;
}

export function valuesKey(variables: readonly string[], vars: CallContext["vars"]): string {
  return variables.length === 0 ? "" : JSON.stringify(variables.map((name) => vars?.[name]));
}

export function fill(template: Template, context: CallContext | undefined): string {
  const textOf = (part: Template[number]): string => {
    if (typeof part === "string") return part;
    return ("placeholder" in part ? context?.[part.placeholder] : context?.vars?.[part.sessionVariable]) ?? "";
  };
  return template.map(textOf).join("");
}
