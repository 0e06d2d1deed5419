// What a session keeps of where its latest request ran.
import { isDeepStrictEqual } from "node:util";
import { Failure, messageOf } from "../../errors.js";
import { noteRoots } from "../../outbound/program-path.js";
import type { Location } from "../../policy/context.js";
import type { SessionRecord } from "../../session/record.js";
import type { Services } from "../services.js";
import type { Claimant } from "./identify.js";
import type { Located } from "./make-context.js";

type NoteServices = Pick<Services, "config" | "sessions" | "policies" | "catalogue" | "listeners" | "log">;

const lastLogged = new WeakMap<object, string>();

/** The request must wait for the promise, if there is one. `byCall` says that the request itself named the directory. */
export function noteLocation(
  services: NoteServices,
  { origin, connection }: Claimant["agent"],
  found: Located,
  byCall: boolean,
): Promise<unknown> | undefined {
  const { session, location } = found;
  connection?.serve(session);
  noteRoots(location);
  const hasMoved = (!location.tentative || !session.lastReport) && session.noteReport(location);
  if (session.settings.servers !== undefined) services.catalogue.openOwn(session);
  if (hasMoved && (services.catalogue.variesByDirectory || services.policies.variesByDirectory))
    services.listeners.allListsChanged(session.key);
  if (location.problem !== undefined) logProblem(services, connection ?? session, location);
  return origin.ephemeral || session.kind === "stateless" ? undefined : save(services, found, byCall);
}

/** Stores a new report, or the end of a move. */
function save(
  { sessions, log }: NoteServices,
  { session, location }: Located,
  byCall: boolean,
): Promise<unknown> | undefined {
  const reported = byCall ? (location.report ?? undefined) : session.state.reported;
  const changed = reported !== session.state.reported || location.moveEnded;
  if (!changed && !sessions.needsSaving(session)) return session.writing;
  const ending = session.state.move;
  const amendment = (stored: SessionRecord): SessionRecord => {
    const record = { ...stored, agent: session.agent };
    // If the host has moved the session meanwhile, the report was judged against a root that is no longer its own.
    if (!changed || (record.host && record.host.root !== location.root)) return record;
    // Another call may have made a new move meanwhile, which holds.
    const hasEnded = location.moveEnded && isDeepStrictEqual(record.move, ending);
    const move = record.move?.over === location.report && !hasEnded ? record.move : undefined;
    return { ...record, reported: byCall ? reported : record.reported, move };
  };
  return sessions.amend(session, amendment).catch((error: unknown) => {
    // On a full disk the call can go on, unless the store holds an older directory that could come back after a crash.
    if (!(error instanceof Failure) || error.code !== "io_error" || (changed && session.saved)) throw error;
    sessions.amendInMemory(session, amendment);
    log.debug("A session could not be stored", { session: session.id, reason: messageOf(error) });
  });
}

function logProblem({ log, config }: NoteServices, where: object, { source, problem = "" }: Location): void {
  if (lastLogged.get(where) === problem) return;
  lastLogged.set(where, problem);
  log.warn(`The session has no working directory, since its ${source} is no good. ${problem}`, {
    allowedPaths: config.workspace.allowedPaths,
  });
}
