import { Failure, StatusFailure } from "../errors.js";
import { lastMoveFrom, projectsOf } from "../session/notes.js";
import { isAllowed } from "../session/directory.js";
import type { Call } from "./call.js";
import type { Gateway } from "./gateway.js";
import type { Seat } from "./seat.js";
import { seatCall } from "./seating.js";

/** An agent may give up on a server that is not up in a second, so one that has never been listed is not waited for long. */
const GREETING_PATIENCE_MS = 500;
const MOST_PROJECTS_SHOWN = 20;

/** What an agent is told when it connects: where it works, and then what each server that it may use has to say. */
export async function instructionsFor(gateway: Gateway, call: Call): Promise<string | undefined> {
  let seat: Seat;
  try {
    seat = await seatCall(gateway, call, false);
  } catch (error) {
    // The agent can still connect, and its calls say what is wrong.
    if (error instanceof StatusFailure || !(error instanceof Failure)) throw error;
    return gateway.standsIn ? undefined : error.message;
  }
  // Roots cannot be asked for yet, and a wrapped server's instructions have no later chance.
  const view = await (gateway.standsIn
    ? gateway.catalogue.fullViewFor(seat, undefined, async () => seat)
    : gateway.catalogue.fullViewFor(seat, GREETING_PATIENCE_MS));
  const said = view.servers.flatMap((server, index) => {
    const text = view.listings[index]?.hello.instructions;
    return text && view.allowsServer(seat.policy, server)
      ? [{ heading: server.config.prefix || server.config.name, text }]
      : [];
  });
  if (gateway.standsIn) return said[0]?.text;
  return [await whereabouts(gateway, seat), ...said.map(({ heading, text }) => `## ${heading}\n\n${text}`)].join(
    "\n\n",
  );
}

async function whereabouts(gateway: Gateway, seat: Seat): Promise<string> {
  const { workingDir, root, place } = seat;
  if (workingDir === undefined || root === undefined || place.tentative) {
    const how = seat.hasOwnTool("get_current_directory") ? " Call get_current_directory to learn it." : "";
    return `Tools run in this session's working directory.${how}${place.tentative ? "" : await earlierMoveNote(gateway, seat)}`;
  }
  const projects = (await projectsOf(gateway.store, root).catch(() => [])).slice(-MOST_PROJECTS_SHOWN);
  const made =
    projects.length > 0
      ? ` Projects already made here: ${projects.map(({ name, path }) => `${name} (${path})`).join(", ")}.`
      : "";
  return `Tools run in this session's working directory, ${workingDir}.${made}${await earlierMoveNote(gateway, seat)}`;
}

/** Where the last unnamed session of this root had moved to, for one that has not moved itself. */
export async function earlierMove({ store, config }: Gateway, { session, place }: Seat): Promise<string | undefined> {
  if (session.kind !== "connection" || session.state.move) return undefined;
  const last = await lastMoveFrom(store, place.root ?? null).catch(() => undefined);
  return last !== undefined && isAllowed(config.workspace.allowedPaths, last) ? last : undefined;
}

export async function earlierMoveNote(gateway: Gateway, seat: Seat): Promise<string> {
  const last = await earlierMove(gateway, seat);
  return last === undefined
    ? ""
    : ` The last session here had moved to ${last}; set_current_directory goes back there.`;
}
