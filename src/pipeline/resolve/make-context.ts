// Puts a call's context together, from its session and its location.
import type { Config } from "../../config/config.js";
import { type CallContext, type Location, usableDirectory } from "../../policy/context.js";
import type { Policy } from "../../policy/policy.js";
import { allowsToolName } from "../../policy/tools.js";
import type { Origin } from "../../session/origin.js";
import { newRecord } from "../../session/record.js";
import { Session } from "../../session/session.js";
import type { Services } from "../services.js";
import { NO_AGENT } from "./offer.js";

export interface Located {
  readonly session: Session;
  readonly location: Location;
}

type ContextServices = Pick<Services, "config" | "policies" | "passthrough">;

/** Without `leaseId`, the context can list servers, and shares no terminal or sandbox with the session's calls. */
export function contextOf(
  services: ContextServices,
  origin: Origin,
  found: Located,
  { offer, offerScopes } = NO_AGENT,
  { policy, ancestors } = services.policies.of(found.session, found.location),
  leaseId = `${found.session.key}.none`,
): CallContext {
  const { config } = services;
  const { session, location } = found;
  // Every field is named, since spreading an object costs a measurable part of a call.
  return {
    workingDir: location.workingDir,
    root: location.root,
    otherRoots: location.otherRoots,
    source: location.source,
    report: location.report,
    reportIsGood: location.reportIsGood,
    tentative: location.tentative,
    problem: location.problem,
    broken: location.broken,
    moveEnded: location.moveEnded,
    callerDir: location.callerDir,
    isBorrowed: location.isBorrowed,
    sessionId: session.id,
    sessionKey: session.key,
    sessionAddress: session.address,
    leaseId,
    pinned: session.kind === "pinned",
    vars: session.settings.vars,
    env: session.settings.env,
    meta: session.settings.meta,
    ancestors,
    environment: origin.launch?.env ?? process.env,
    tempDir: session.tempDir,
    notSetRemedy: usableDirectory(location) === undefined ? notSetRemedy(services, origin, found, policy) : "",
    offer,
    offerScopes,
    policy,
    allowedPaths: config.workspace.allowedPaths,
    stateDir: config.stateDir,
    configFile: config.file,
  };
}

/** The context of an instance that is started in an empty directory, only to be asked for its lists. */
export function listingContext(services: ContextServices, directory: string | undefined): CallContext {
  const session = new Session("named", "listing", false, newRecord("workgate-listing", undefined));
  const location = { ...NOWHERE, workingDir: directory, root: directory };
  return { ...contextOf(services, {}, { session, location }), sessionKey: "listing", tempDir: directory ?? "" };
}

const NOWHERE = {
  otherRoots: [],
  source: undefined,
  report: null,
  reportIsGood: false,
  tentative: false,
  problem: undefined,
  broken: undefined,
  moveEnded: false,
};

export function offersDirectoryTool(
  config: Config,
  policy: Policy,
  name: "get_current_directory" | "set_current_directory",
): boolean {
  return config.gateway.toolsets.includes("directory") && allowsToolName(policy, name);
}

function notSetRemedy(
  services: ContextServices,
  origin: Origin,
  { session, location }: Located,
  policy: Policy,
): string {
  const { problem, source, root } = location;
  const cause = problem === undefined ? "" : `Its ${source} was no good: ${problem} `;
  const open = root === undefined ? services.config.workspace.allowedPaths : [root];
  const canMove = session.kind !== "stateless" && offersDirectoryTool(services.config, policy, "set_current_directory");
  if (open?.length && canMove) return `${cause}Call set_current_directory with a directory in: ${open.join(", ")}.`;
  const remedy = usersRemedy(location, origin, services.passthrough);
  return `${cause}Ask the user to ${remedy}, or to have the agent send _meta["agent-working-dir"].`;
}

function usersRemedy({ problem, source }: Location, { launch }: Origin, passthrough: boolean): string {
  // A bad value hides every later source, so starting somewhere else would not help.
  if (problem !== undefined && source !== "launch directory") return "correct that";
  if (!launch) return "add ?dir= with the project's folder to the gateway's URL";
  const setting = passthrough ? "set MCP_WORKSPACE to it" : "add --dir to workgate's arguments";
  return `start the agent in the project's folder, or ${setting}`;
}
