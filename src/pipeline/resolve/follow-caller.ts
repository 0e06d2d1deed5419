// Puts a call where the worker that made it works, which need not be where its connection's session is.
import { Failure } from "../../errors.js";
import { loadModule } from "../../platform/headroom.js";
import { isInside } from "../../platform/paths.js";
import type { Location } from "../../policy/context.js";
import type { Caller } from "../../session/announcements.js";
import { notAllowed, realDirectory, spelledPath } from "../../session/directory.js";
import { locate } from "../../session/locate.js";
import type { ConnectionState } from "../../session/origin.js";
import type { Session } from "../../session/session.js";
import type { Services } from "../services.js";
import type { Claimant } from "./identify.js";
import type { Located } from "./make-context.js";

const SOURCE = "Claude Code's hook";

/** `found` is where the call would run if it had no caller. */
export async function followCaller(
  services: Pick<Services, "sessions" | "config">,
  { origin, connection }: Claimant["agent"],
  caller: Caller | "unknown",
  found: Located,
): Promise<Located> {
  const { session, location } = found;
  if (location.tentative || !location.reportIsGood || location.report === null) return found;
  const { linkedWorktreeOf, runningSubagent } = await loadModule(() => import("../../session/worktrees.js"));
  if (caller === "unknown") {
    const worktree = await runningSubagent(location.report, origin.launch?.pid);
    if (worktree !== undefined) throw unknownCaller(worktree);
    return found;
  }

  const directory = realDirectory(spelledPath(caller.directory));
  const home = session.state.host?.root ?? location.report;
  const top = linkedWorktreeOf(directory);
  const ownRoots = [home, ...location.otherRoots];
  const worktree = top !== undefined && !ownRoots.some((root) => isInside(top, root)) ? top : undefined;
  const isAtHome =
    ownRoots.some((root) => isInside(root, directory)) && (worktree === undefined || session.kind === "pinned");
  if (isAtHome) {
    const within = locationWithin(found, home, directory, caller);
    // A subagent must not take the session out of a root that its parent has moved to, which would end its terminals.
    if (!caller.isSubagent || within.root === location.root) return { session, location: within };
  }
  // A directory that the user or the host chose outranks the agent's own, unless a subagent was sent to a worktree.
  const isChosen = origin.dir !== undefined || session.kind === "pinned";
  if (isChosen && !isAtHome && !(worktree !== undefined && caller.isSubagent)) return found;
  if (session.kind === "pinned") throw notAllowed(directory, "this session's root", [home]);

  const root = isAtHome ? home : (worktree ?? directory);
  const own = await sessionFor(services, session, root, connection);
  const sources = { directory: root, origin: {}, roots: [], resolutions: () => new Map<string, string>() };
  const there = { session: own, location: locate(own.state, sources, services.config) };
  return {
    session: own,
    location: { ...locationWithin(there, root, directory, caller), otherRoots: location.otherRoots, isBorrowed: false },
  };
}

/** A move holds until the caller's own directory changes. Only the main agent's change ends it for good. */
function locationWithin(
  { session, location }: Located,
  root: string,
  directory: string,
  { isSubagent }: Caller,
): Location {
  const move = location.moveEnded ? undefined : session.state.move;
  const known = { ...location, callerDir: directory, isBorrowed: isSubagent };
  if (move && (move.callerDir ?? directory) === directory) return known;
  const moveEnded = location.moveEnded || (move !== undefined && !isSubagent);
  return {
    ...known,
    root,
    workingDir: directory,
    source: SOURCE,
    broken: move ? undefined : location.broken,
    moveEnded,
  };
}

/** Another checkout has terminals and servers of its own. What narrows its parent narrows it too. */
async function sessionFor(
  { sessions }: Pick<Services, "sessions">,
  parent: Session,
  root: string,
  connection: ConnectionState | undefined,
): Promise<Session> {
  const { id, createdAt, profile, blockedCommands } = parent.state;
  const child = await sessions.transient("named", `checkout\0${parent.address}\0${root}`, profile);
  const earlier = connection?.keepCheckout(`${id}\0${createdAt}\0${root}`, child);
  if (!parent.checkouts?.has(child)) {
    child.isLoose = connection === undefined;
    // The last one idled out or lost its gateway. Its move holds, and its terminals must be known to have gone.
    if (earlier) child.state = { ...earlier, id: child.id };
  }
  parent.addCheckout(child);
  if (blockedCommands?.some((pattern) => !child.state.blockedCommands?.includes(pattern))) {
    const all = [...new Set([...blockedCommands, ...(child.state.blockedCommands ?? [])])];
    await sessions.amend(child, (record) => ({ ...record, blockedCommands: all }));
  }
  return child;
}

function unknownCaller(worktree: string): Failure {
  return new Failure(
    "directory_not_set",
    `Nothing was run: a subagent is working in the worktree ${worktree}, and this call does not say whether it made it. ` +
      "Ask the user to run `workgate install claude`, which adds the hook that tells, and to restart Claude Code. " +
      "For a gateway at a URL, workgate's docs/directories.md has the hook to paste. " +
      "Until then, calls work again once that subagent has finished.",
  );
}
