import { Failure } from "../../errors.js";
import type { Session } from "../../session/session.js";

/** A stateless session is shared by every request for its directory, so none of them may change it. */
export function requireSession({ kind }: Session): void {
  if (kind !== "stateless") return;
  throw new Failure(
    "session_required",
    'This request belongs to no session, so nothing can be kept for it. Ask the user to add ?session=NAME to the URL, or send _meta["agent-session-id"].',
  );
}
