import { Failure } from "../../errors.js";
import type { Tool } from "../../servers/tool.js";
import type { Call } from "../call.js";
import type { Gateway } from "../gateway.js";
import type { Seat } from "../seat.js";

export interface OwnContext {
  readonly gateway: Gateway;
  readonly call: Call;
  readonly seat: Seat;
}

export type OwnTool = Tool<OwnContext>;

/** A stateless session is shared by every request for its directory, so none of them may change it. */
export function requireSession({ session }: Seat): void {
  if (session.kind !== "stateless") return;
  throw new Failure(
    "session_required",
    'This request belongs to no session, so nothing can be kept for it. Ask the user to add ?session=NAME to the URL, or send _meta["agent-session-id"].',
  );
}
