// The first phase: which session a request belongs to, and where it works.
import path from "node:path";
import { Failure, messageOf, StatusFailure } from "../errors.js";
import { NAMED_BY } from "../protocol/headers.js";
import { isRecord } from "../protocol/members.js";
import { spelledPath, swapped } from "../session/directory.js";
import { locate, type Place } from "../session/locate.js";
import type { Credential } from "../session/origin.js";
import { newRecord, type SessionRecord, statelessAddress } from "../session/record.js";
import type { Session } from "../session/session.js";
import type { Call } from "./call.js";
import type { Gateway } from "./gateway.js";
import { UNREPORTED } from "./leases.js";
import { askForRoot, knownRoot } from "./roots.js";
import { Seat } from "./seat.js";

const CREDENTIAL_MS = 1000;
const NO_HISTORY = newRecord("", undefined);
const lastLogged = new WeakMap<object, string>();

/** Seats the call. A legacy client's roots are asked for if they would decide, unless `asks` is false. */
export async function seatCall(gateway: Gateway, call: Call, asks = true): Promise<Seat> {
  const { agent } = call;
  const root = isRecord(agent.capabilities.roots) && !agent.origin.forgetful ? knownRoot(agent) : null;
  const seat = await takeSeat(gateway, call, root);
  return seat.place.tentative && asks && !agent.modern ? settleSeat(gateway, call) : seat;
}

/** Seats a call before its agent has said what it offers. Roots may yet decide, so the place is tentative and ends no move. */
export function previewSeat(gateway: Gateway, call: Call): Promise<Seat> {
  return takeSeat(gateway, call, undefined);
}

/** For a call that cannot run without a directory: asks the client's roots if they would decide, and it can be asked. */
export async function settleSeat(gateway: Gateway, call: Call): Promise<Seat> {
  const canAsk = !call.agent.modern || NAMED_BY.has(call.method);
  if (call.seat && !(call.seat.place.tentative && canAsk)) return call.seat;
  return takeSeat(gateway, call, await askForRoot(call));
}

/** Every seated call ends with this. */
export function unseat(call: Call): void {
  call.seat?.leave();
}

async function takeSeat(gateway: Gateway, call: Call, root: string | null | undefined): Promise<Seat> {
  const { origin, line } = call.agent;
  const { directory } = call.params;
  let session = await identify(gateway, call);
  const holding = session && gateway.leases?.hold(session);
  if (holding) await holding;
  const own = session;
  const resolutions = (): Map<string, string> =>
    line?.resolutions ?? (own ? (own.resolutions ??= new Map<string, string>()) : new Map<string, string>());
  call.session = session;
  const place = locate(session?.state ?? NO_HISTORY, { directory, origin, root, resolutions }, gateway.config);
  session ??= await statelessSession(gateway, place, directory ?? origin.dir, origin.profile);
  call.cancellation.poll = gateway.leases?.checkClock;

  unseat(call);
  const seat = new Seat(gateway, session, place, origin);
  call.seat = seat;
  if (session.freed)
    throw new Failure("session_required", "This session has been ended. The user must connect the agent again.");
  const { callsPerSession } = gateway.config.limits;
  if (session.calls.size >= callsPerSession) {
    throw new Failure(
      "busy",
      `This session already has ${callsPerSession} calls in flight (limits.callsPerSession). Wait for some to finish.`,
    );
  }
  seat.take(call.cancellation);
  line?.serve(session);
  if (!place.tentative || !session.lastReport) noteReport(gateway, session, place);
  if (!place.tentative) gateway.tenures.endUnless(session, place.root, seat.policy);
  if (place.problem !== undefined) logProblem(gateway, line ?? session, place);
  const remembering = remember(gateway, seat, directory !== undefined, origin.forgetful);
  if (remembering) await remembering;
  return seat;
}

/** Gives nothing for a stateless request, whose session follows from its directory. */
async function identify({ sessions, policies }: Gateway, { agent, params }: Call): Promise<Session | undefined> {
  const { pinned, session, profile, forgetful } = agent.origin;
  if (pinned)
    return isCurrent(pinned) ? pinned.session : ((await sessions.authenticate(pinned.token))?.session ?? revoked());
  policies.ofProfile(profile);
  const name = params.sessionId ?? session ?? params.threadId;
  if (name !== undefined)
    return forgetful ? sessions.transient("named", `named ${name}`, profile, name) : sessions.named(name, profile);
  const { line } = agent;
  if (!line) return undefined;
  if (line.session) return line.session;
  const own = await sessions.transient("connection", line.id, profile);
  if (!line.session && line.inherited) own.state = line.inherited;
  line.session = own;
  if (line.closed) await sessions.free(line.session, true);
  return line.session;
}

function noteReport(gateway: Gateway, session: Session, { report, reportIsGood }: Place): void {
  const before = session.lastReport;
  const now = reportIsGood ? report : null;
  // Even an equal text is a new one, which the session would carry into the old generation.
  if (now === before) return;
  session.lastReport = now;
  if (before !== undefined && gateway.catalogue.variesByDirectory) gateway.announceTo(session);
}

function isCurrent({ session, checkedAt }: Credential): boolean {
  return !session.freed && Date.now() - checkedAt < CREDENTIAL_MS;
}

function revoked(): never {
  throw new StatusFailure(401, "session_required", "This session has been deleted or has expired.");
}

async function statelessSession(
  { sessions, leases }: Gateway,
  place: Place,
  reported: unknown,
  profile: string | undefined,
): Promise<Session> {
  if (place.workingDir !== undefined && reported !== undefined && reported !== place.workingDir) {
    // A session lives under its real path. If that path now leads elsewhere, its directory was swapped for a link.
    const named = path.resolve(spelledPath(reported));
    if (named !== place.workingDir && sessions.live.has(statelessAddress(profile, named))) throw swapped(named);
  }
  const address = statelessAddress(profile, place.workingDir ?? "");
  // A cluster picks the node before the client's roots are known, so such a session is kept apart, under no lease of its own.
  const isApart = leases && (reported === undefined || place.workingDir === undefined);
  const session = await sessions.transient("stateless", isApart ? UNREPORTED + address : address, profile);
  if (leases) await leases.hold(session);
  return session;
}

/** Stores a new report, or the end of a move, before the call goes on. */
function remember(
  { sessions, log }: Gateway,
  { session, place }: Seat,
  byCall: boolean,
  forgetful = false,
): Promise<unknown> | undefined {
  if (forgetful || session.kind === "stateless") return undefined;
  const reported = byCall ? (place.report as string) : session.state.reported;
  const changed = reported !== session.state.reported || place.lapsed;
  if (!changed && !sessions.needsSaving(session)) return session.writing;
  const amendment = (record: SessionRecord): SessionRecord => {
    // If the host has moved the session meanwhile, the report was judged against a root that is no longer its own.
    if (!changed || (record.host && record.host.root !== place.root)) return record;
    const move = record.move?.over === place.report ? record.move : undefined;
    return { ...record, reported: byCall ? reported : record.reported, move };
  };
  return sessions.amend(session, amendment).catch((error: unknown) => {
    // On a full disk the call can go on, unless the store holds an older directory that could come back after a crash.
    if (!(error instanceof Failure) || error.code !== "io_error" || (changed && session.saved)) throw error;
    session.state = amendment(session.state);
    log.debug("A session could not be stored", { session: session.id, reason: messageOf(error) });
  });
}

function logProblem({ log, config }: Gateway, where: object, { source, problem = "" }: Place): void {
  if (lastLogged.get(where) === problem) return;
  lastLogged.set(where, problem);
  log.warn(`The session has no working directory, since its ${source} is no good. ${problem}`, {
    allowedPaths: config.workspace.allowedPaths,
  });
}
