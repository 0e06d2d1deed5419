// The first phase: which session a request belongs to, where it runs, and under which policy.
import { asFailure } from "../builtin/tool.js";
import type { NamedKind } from "../catalogue/tool-table.js";
import type { Config } from "../config/config.js";
import { Failure } from "../errors.js";
import { DiskView } from "../platform/remembered.js";
import type { CallContext, Location } from "../policy/context.js";
import { showsPages } from "../protocol/apps.js";
import type { Outcome } from "../protocol/message.js";
import { readParams } from "../protocol/params.js";
import { locate } from "../session/locate.js";
import { newRecord, type SessionRecord } from "../session/record.js";
import type { Session } from "../session/session.js";
import type { AgentRequest, Ending } from "./request.js";
import { followCaller } from "./resolve/follow-caller.js";
import { type Claimant, identify, statelessSession } from "./resolve/identify.js";
import { contextOf, type Located } from "./resolve/make-context.js";
import { noteLocation } from "./resolve/note-location.js";
import { askForRoots, canBeAskedForRoots, knownRoots, rememberRoots } from "./resolve/roots.js";
import { agentOfferOf } from "./resolve/offer.js";
import type { Services } from "./services.js";
import { moveSubscriptions } from "./subscriptions.js";

export type ResolveServices = Pick<
  Services,
  | "config"
  | "passthrough"
  | "sessions"
  | "policies"
  | "leases"
  | "calls"
  | "callers"
  | "ownership"
  | "catalogue"
  | "listeners"
  | "log"
>;

/** Whether it is worth asking the client for its roots, given where the request would run without them. */
export type NeedsRoots = (tentative: CallContext) => boolean | Promise<boolean>;

export interface Resolved {
  readonly session: Session;
  readonly context: CallContext;
  /** The session cannot take the request, as when it has too many in flight. */
  readonly refusal: Failure | undefined;
  /** The request counts among the session's calls until this is called, once. */
  leave(): void;
}

const NO_HISTORY = newRecord("", undefined);

/** `identified` is what `identify` gave. It is absent for a stateless request, whose session follows from its directory. */
export async function resolve(
  services: ResolveServices,
  request: AgentRequest,
  identified: Session | undefined,
  needsRoots: NeedsRoots,
): Promise<Resolved> {
  const { agent, params, cancellation } = request;
  const rootsOnArrival = knownRoots(request);
  identified?.touch();
  // Calls that arrive together share one look at their directory. They go on in the order in which they came.
  const disk = services.calls.count > 1 ? await DiskView.next() : undefined;
  const finding = find(services, request, identified, rootsOnArrival, disk);
  // With nothing to wait for, the call notes its directory before the next one on its connection looks for it.
  let found = finding instanceof Promise ? await finding : finding;
  if (found.location.tentative && canBeAskedForRoots(request) && !refusalOf(found.session, services.config)) {
    // A profile's `appliesTo` must never be judged by a directory that the roots would overrule.
    const roots = await rootsIfNeeded(
      request,
      found.session,
      () =>
        services.policies.variesByDirectory ||
        needsRoots(contextOf(services, agent.origin, found, agentOfferOf(request, found.session))),
    );
    // The session may have ended while the client was answering.
    if (roots) found = await find(services, request, await identify(services, request), roots);
    if (roots && rememberRoots(request, roots))
      services.listeners.listChanged("resources", new Set([found.session.key]));
  }
  let caller = services.callers.callerOf(request);
  if (caller === "unknown") caller = await services.callers.recall(request, services.sessions.store);
  if (caller) found = await followCaller(services, agent, caller, found);

  const { session, location } = found;
  const offer = agentOfferOf(request, session);
  const binding = services.policies.of(session, location);
  const refusal = refusalOf(session, services.config);
  if (refusal)
    return { session, context: contextOf(services, agent.origin, found, offer, binding), refusal, leave() {} };

  session.noteAgent(agent.clientInfo);
  const slot = session.calls.add(cancellation);
  // A directory that the roots may yet overrule must not end the lease of the real one.
  const lease = location.tentative ? undefined : services.leases.enter(session, location, binding.policy);
  const context = contextOf(services, agent.origin, found, offer, binding, lease?.leaseId);
  moveSubscriptions(session, context);
  const leave = (): void => {
    session.calls.remove(slot);
    session.touch();
    lease?.leave();
  };
  try {
    const saving = noteLocation(services, agent, found, params.directory !== undefined);
    if (saving) await saving;
    return { session, context, refusal: undefined, leave };
  } catch (error) {
    return { session, context, refusal: asFailure(error), leave };
  }
}

/** Resolves a request that is not a tool call, and runs `work` as one of its session's calls. */
export async function inSession(
  services: ResolveServices,
  request: AgentRequest,
  needsRoots: NeedsRoots,
  work: (context: CallContext, session: Session) => Promise<Outcome>,
): Promise<Ending> {
  const resolved = await resolve(services, request, await identify(services, request), needsRoots);
  const { session, context, refusal } = resolved;
  try {
    return refusal ? { fault: refusal, session, context } : { outcome: await work(context, session), session, context };
  } catch (fault) {
    return { fault, session, context };
  } finally {
    resolved.leave();
  }
}

/** Where a request from this origin would run if it said nothing itself. Without `roots`, they may still overrule that. */
export async function resolveOrigin(
  services: ResolveServices,
  agent: Claimant["agent"],
  roots?: readonly string[],
): Promise<CallContext> {
  const claimant = { agent, params: readParams([]) };
  const found = await find(services, claimant, await identify(services, claimant), roots);
  await noteLocation(services, agent, found, false);
  return contextOf(services, agent.origin, found);
}

/** A legacy client is asked for its roots once for all calls. A modern one pays a round trip for each, so only for need. */
export function whenNeededFor(
  { catalogue }: Pick<Services, "catalogue">,
  { agent }: AgentRequest,
  kind: NamedKind,
  name: string,
): NeedsRoots {
  return (tentative) => {
    if (!agent.modern) return true;
    // A page calls a tool by its own name, which does not show the server.
    const mayBeOwnName = showsPages(agent.capabilities) && !catalogue.tableFor(tentative)[kind].has(name);
    return catalogue.anyWantsDirectory(
      mayBeOwnName ? catalogue.servers : catalogue.possibleOwners(kind, name),
      tentative,
    );
  };
}

/** The request counts among the session's calls meanwhile, so that it is bounded and ends with the session. */
async function rootsIfNeeded(
  request: AgentRequest,
  { calls }: Session,
  isNeeded: () => boolean | Promise<boolean>,
): Promise<readonly string[] | undefined> {
  const slot = calls.add(request.cancellation);
  try {
    return (await request.cancellation.race(Promise.resolve(isNeeded()))) ? await askForRoots(request) : undefined;
  } finally {
    calls.remove(slot);
  }
}

function find(
  services: ResolveServices,
  { agent: { origin, connection }, params: { directory } }: Claimant,
  session: Session | undefined,
  roots: readonly string[] | undefined,
  disk?: DiskView,
): Located | Promise<Located> {
  const resolutions = (): Map<string, string> =>
    connection?.resolutions ?? session?.resolutions ?? new Map<string, string>();
  const where = (state: SessionRecord, view?: DiskView): Location =>
    locate(state, { directory, origin, roots, resolutions, disk: view }, services.config);
  if (session) {
    const located = (view?: DiskView): Located => ({ session, location: where(session.state, view) });
    // A call that has had to wait needs a look of its own.
    return services.ownership?.hold(session)?.then(() => located()) ?? located(disk);
  }
  const location = where(NO_HISTORY, disk);
  const sharing = statelessSession(services, location, directory ?? origin.dir, origin.profile);
  return sharing.then((shared) => ({ session: shared, location }));
}

function refusalOf({ freed, calls, settings }: Session, { limits: { callsPerSession } }: Config): Failure | undefined {
  if (freed)
    return new Failure("session_required", "This session has been ended. The user must connect the agent again.");
  if (settings.isOutsideParent)
    return new Failure(
      "directory_not_allowed",
      "The host has moved this session's parent, whose root no longer holds this one. The host must move this session too.",
    );
  if (calls.size < callsPerSession) return undefined;
  return new Failure(
    "busy",
    `This session already has ${callsPerSession} calls in flight (limits.callsPerSession). Wait for some to finish.`,
  );
}
