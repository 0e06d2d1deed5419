import type { SessionActivity } from "./activity.js";
import type { Session } from "./session.js";

/** Begins the address of a stateless session whose requests do not say where they work. */
export const UNREPORTED = "unreported\0";

/** In a cluster, a session's live state is on the one node that has claimed it. */
export interface SessionOwnership {
  /** Claims the session for this node. It gives nothing if the node has it already, and fails with 503 if it cannot. */
  hold(session: Session): Promise<void> | undefined;
  /** If the node has lost its membership unnoticed, as after a pause, this cancels every call before it returns. */
  readonly checkClock: () => void;
  /** What those of these sessions that other nodes have are doing, by address. */
  activityElsewhere(addresses: readonly string[]): Promise<Map<string, SessionActivity>>;
  /** For deleted sessions: resolves once the other nodes have ended what they and their descendants ran there. */
  untilEnded(addresses: readonly string[], hadChildren: boolean): Promise<void>;
}
