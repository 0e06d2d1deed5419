// What the sessions of this process are doing now.
import { BOOTSTRAP } from "../builtin/developer/commands/shell.js";
import { listProcesses } from "../builtin/developer/processes/session-processes.js";
import { publishedPorts } from "../network/sessions.js";
import { cleanerFor, subjectOf } from "../pipeline/record.js";
import type { RunningCall } from "../pipeline/request.js";
import type { Services } from "../pipeline/services.js";
import type { SessionActivity } from "../session/activity.js";
import type { Session } from "../session/session.js";

const MAX_CALLS_SHOWN = 100;
/** Finding processes and ports reads the system's tables, so a list of sessions makes do with a recent reading. */
const SCAN_REUSE_MS = 2000;

type Scan = Pick<SessionActivity, "processes" | "ports">;

const scans = new WeakMap<Session, { readonly at: number; readonly result: Promise<Scan> }>();

/** By each session's address. A single session is always read afresh. */
export async function activityOf(
  services: Services,
  sessions: readonly Session[],
  isList: boolean,
): Promise<Map<string, SessionActivity>> {
  const calls = new Map(sessions.map((session): [Session, RunningCall[]] => [session, []]));
  for (const running of services.running) calls.get(running.session)?.push(running);
  const activity = new Map<string, SessionActivity>();
  for (const [session, own] of calls) {
    const clean = cleanerFor(services, session);
    const oldest = own.sort((a, b) => a.startedAt - b.startedAt).slice(0, MAX_CALLS_SHOWN);
    const recent = scans.get(session);
    const latest =
      isList && recent && Date.now() - recent.at < SCAN_REUSE_MS
        ? recent
        : { at: Date.now(), result: scan(services, session) };
    scans.set(session, latest);
    activity.set(session.address, {
      usedAt: session.usedAt,
      agent: session.agent ?? null,
      connected:
        session.calls.size > 0 || services.listeners.of(session.key).some((each) => each.attended().length > 0),
      calls: oldest.map(({ callId, tool, call, startedAt, cancellation }) => ({
        callId,
        tool: clean(tool),
        ...subjectOf(services, session, call),
        startedAt: new Date(startedAt).toISOString(),
        held: cancellation.isHeld,
      })),
      ...(await latest.result),
    });
  }
  return activity;
}

async function scan(services: Services, session: Session): Promise<Scan> {
  const leaseId = services.leases.currentIdOf(session);
  const found = leaseId === undefined ? [] : (await listProcesses(leaseId, true)).processes;
  const clean = cleanerFor(services, session);
  // A terminal's own shell is always there, and is nothing that the session left running.
  const shells = new Set(
    found.filter((each) => each.parentPid === null && each.command.includes(BOOTSTRAP)).map(({ pid }) => pid),
  );
  return {
    processes: found
      .filter(({ pid }) => !shells.has(pid))
      .map(({ pid, parentPid, command }) => ({
        pid,
        parentPid: shells.has(parentPid ?? 0) ? null : parentPid,
        command: clean(command),
      })),
    ports: await publishedPorts(
      session.tempDir,
      found.map(({ pid }) => pid),
    ),
  };
}
